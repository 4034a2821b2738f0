/** A real HTTP app with the console and one handler, `Billing.charge`, which fails as a message tells it to. */
import { Inject, Injectable, Module, ValidationPipe, VersioningType } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { AmqpConnection, AmqpDeadLetters, AmqpModule, AmqpPublisher, AmqpSubscribe } from 'nestjs-amqp-kit';
import { AmqpConsoleModule } from 'nestjs-amqp-kit/console';
import { map } from 'rxjs';
import { brokerOptions, closedAfterTest, recordingLogger } from './app.js';
import { uniqueName } from './broker.js';
import { until } from './wait.js';

export const PLATFORMS = ['Express', 'Fastify'] as const;
export const SESSION = { name: 'session', value: 'on-call' };

@Module({ providers: [{ provide: 'sessions', useValue: [SESSION.value] }], exports: ['sessions'] })
class SessionsModule {}

@Injectable()
class SessionGuard {
  constructor(@Inject('sessions') private readonly sessions: string[]) {}

  canActivate(context: any) {
    const request = context.switchToHttp().getRequest();
    request.user = { username: /session=([\w-]+)/.exec(request.headers.cookie)?.[1] };
    return this.sessions.includes(request.user.username);
  }
}

interface Setting {
  platform?: (typeof PLATFORMS)[number];
  prefix?: string;
  readOnly?: boolean;
  root?: object;
  handler?: object;
  imports?: any[];
  bodyParser?: boolean;
}

export async function startConsole(setting: Setting = {}) {
  const { platform = 'Express', prefix, readOnly, root, handler, imports = [], bodyParser = true } = setting;
  const queue = uniqueName('billing');
  const bank = { isUp: false };
  const handled: any[] = [];

  @Injectable()
  class Billing {
    @AmqpSubscribe({ exchange: queue, routingKey: 'order.#', queue, retry: false, ...handler })
    charge(payload: any, context: any) {
      if (payload?.amount < 0) throw new Error(`Order ${payload.id} has a negative amount`);
      if (payload?.error) throw new Error(payload.error, { cause: new Error(payload.error) });
      const cause = Object.assign(new Error('connect failed'), { code: 'ECONNREFUSED' });
      if (!bank.isUp) throw new Error(`The bank is down for order ${payload?.id}`, { cause });
      handled.push({ payload, body: context.body, headers: context.headers, routingKey: context.routingKey });
    }
  }

  @Module({
    imports: [
      AmqpModule.forRoot(brokerOptions({ sideQueues: { type: 'classic' }, ...root })),
      AmqpConsoleModule.forRoot({ guards: [SessionGuard], imports: [SessionsModule], readOnly }),
      ...imports,
    ],
    providers: handler === null ? [] : [Billing],
  })
  class AppModule {}

  const { logs, logger } = recordingLogger();
  const adapter = platform === 'Express' ? new ExpressAdapter() : new FastifyAdapter({ forceCloseConnections: true });
  const options = { logger, abortOnError: false, forceCloseConnections: true, bodyParser };
  const app = closedAfterTest(await NestFactory.create(AppModule, adapter, options));
  // What apps commonly set up for their own routes.
  if (prefix) app.setGlobalPrefix(prefix);
  app.enableVersioning({ type: VersioningType.URI, defaultVersion: '1' });
  app.enableCors({ origin: true, credentials: true });
  app.useGlobalPipes(new ValidationPipe({ whitelist: true, forbidNonWhitelisted: true }));
  app.useGlobalInterceptors({ intercept: (_, next) => next.handle().pipe(map((data) => ({ data }))) });
  await app.listen(0, '127.0.0.1');

  const origin = await app.getUrl();
  const connection = app.get(AmqpConnection);
  const publisher = app.get(AmqpPublisher);
  const parked = async () => (await connection.depth(queue)).parked;
  return {
    app,
    origin,
    url: `${origin}${prefix ? `/${prefix}` : ''}/amqp`,
    queue,
    bank,
    handled,
    connection,
    publisher,
    deadLetters: app.get(AmqpDeadLetters),
    parked,
    /** The console's own lines. */
    audit: () => logs.filter(({ rest }) => rest.includes('AmqpConsole')).map(({ message }) => message),
    async park(payloads: unknown[], options?: object, key = 'order.eu') {
      const wanted = connection.stats().subscriptions['Billing.charge'].parked + payloads.length;
      await Promise.all(payloads.map((payload) => publisher.publish(queue, key, payload, options)));
      await until(() => connection.stats().subscriptions['Billing.charge'].parked === wanted, 'them to be parked');
    },
  };
}

export function orders(count: number, fields = {}, from = 1) {
  return Array.from({ length: count }, (_, index) => ({ id: from + index, amount: 10, ...fields }));
}

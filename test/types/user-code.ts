/** Compiled as a user's strict code would be, and never run. */
import { Injectable, type INestApplication } from '@nestjs/common';
import { ClientsModule, type ClientProxy, type MicroserviceOptions, type RmqOptions } from '@nestjs/microservices';
import {
  AmqpClientProxy,
  AmqpContext,
  AmqpModule,
  AmqpPublisher,
  AmqpServer,
  AmqpSubscribe,
  type AmqpConnection,
  type PublishConfirm,
  type PublishRequest,
} from 'nestjs-amqp-kit';
import { concatMap, defer, firstValueFrom, forkJoin, from, map, of, retry, timeout, type Observable } from 'rxjs';
import { typeOf } from './same.js';

declare class ConfigService {
  getOrThrow<T = string>(key: string): T;
}

interface Order {
  id: number;
}

AmqpModule.forRootAsync({
  inject: [ConfigService],
  useFactory: (config: ConfigService) => ({ url: config.getOrThrow('AMQP_URL'), topology: { mode: 'check' } }),
});
AmqpModule.forRootAsync({
  inject: [ConfigService],
  useFactory: async (config) => ({ url: config.getOrThrow('AMQP_URL'), globalEnhancers: ['pipes', 'guards'] }),
});
declare const TenantGuard: new (config: ConfigService) => { canActivate(): boolean };
AmqpModule.forRoot({ url: 'amqp://a', globalEnhancers: ['pipes', TenantGuard] });
// @ts-expect-error: not an enhancer
AmqpModule.forRoot({ url: 'amqp://a', globalEnhancers: [Date] });
AmqpModule.forRoot({
  url: ['amqp://a', 'amqp://b'],
  codecs: { 'text/csv': { encode: (row: string[]) => row.join(), decode: (body) => body.toString().split(',') } },
  transformers: [{ queue: 'orders', inbound: (envelope: { data: Order }) => envelope.data }],
});
// @ts-expect-error: there is no such mode
AmqpModule.forRoot({ url: 'amqp://a', topology: { mode: 'assert' } });

@Injectable()
export class Orders {
  constructor(private readonly publisher: AmqpPublisher) {}

  @AmqpSubscribe({ queue: { name: 'orders', type: 'quorum' }, orderBy: (context) => context.params.id })
  forward(order: Order, context: AmqpContext): Observable<PublishConfirm> {
    return this.publisher.publish('copies', context.routingKey, order, { headers: context.headers });
  }

  @AmqpSubscribe({ queue: 'relay' })
  relay(_order: Order, context: AmqpContext): Promise<PublishConfirm> {
    return this.publisher.sendToQueue('next', context.body, context.properties);
  }

  async confirmations(orders: PublishRequest[]) {
    const publish = () => this.publisher.publish('orders', 'created', { id: 1 });
    typeOf(await publish()).is<PublishConfirm>();
    typeOf(await publish().pipe(timeout(500))).is<PublishConfirm>();
    typeOf(
      await publish().pipe(
        timeout(500),
        map(({ messageId }) => messageId),
      ),
    ).is<string>();
    typeOf(await firstValueFrom(publish())).is<PublishConfirm>();
    typeOf(await Promise.all([publish(), publish()])).is<[PublishConfirm, PublishConfirm]>();
    typeOf(await firstValueFrom(forkJoin([publish(), publish()]))).is<[PublishConfirm, PublishConfirm]>();
    typeOf(await firstValueFrom(forkJoin({ one: publish() }))).is<{ one: PublishConfirm }>();
    typeOf(defer(publish).pipe(retry(3))).is<Observable<PublishConfirm>>();
    typeOf(of(1).pipe(concatMap(publish))).is<Observable<PublishConfirm>>();
    typeOf(from(publish())).is<Observable<PublishConfirm>>();

    typeOf((await this.publisher.publishAll(orders)).confirmed).is<number>();
    this.publisher.publishAll(orders).subscribe((outcome) => {
      if (outcome.error) typeOf(outcome.message).is<PublishRequest>();
      else typeOf(outcome.messageId).is<string>();
    });
  }

  async subscriptions(connection: AmqpConnection) {
    await connection.subscribe({ queue: 'one' }, (order: Order, context) => typeOf(context).is<AmqpContext>());
    await connection.subscribe<Order>({ queue: 'many', batch: { size: 9, waitMs: 9 } }, (orders, contexts) => {
      typeOf(orders).is<Order[]>();
      typeOf(contexts).is<AmqpContext[]>();
    });
  }
}

export async function migrated(app: INestApplication, { options }: RmqOptions) {
  app.connectMicroservice<MicroserviceOptions>({ strategy: new AmqpServer(options) });
  ClientsModule.register([{ name: 'JOBS', customClass: AmqpClientProxy, options }]);
  ClientsModule.registerAsync([{ name: 'JOBS', useFactory: () => ({ customClass: AmqpClientProxy, options }) }]);
  const client: ClientProxy = new AmqpClientProxy(options);
  typeOf(await firstValueFrom(client.send<number>('sum', [1, 2]))).is<number>();
  new AmqpServer({ queueOptions: { own: 1 }, socketOptions: { own: 1, connectionOptions: { port: 1, family: 4 } } });
  // @ts-expect-error -- a misspelt option
  new AmqpServer({ url: 'amqp://localhost', queu: 'jobs' });
}

/** A consumer in a process of its own. Each event is written to a file at once, so the record survives SIGKILL. */
import 'reflect-metadata';
import { Injectable, Module, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { openSync, writeSync } from 'node:fs';
import { setImmediate, setTimeout } from 'node:timers/promises';
import {
  AmqpConnection,
  AmqpModule,
  AmqpPublisher,
  AmqpSubscribe,
  RetryAfterError,
  type AmqpContext,
  type AmqpModuleOptions,
  type Driver,
  type SubscribeOptions,
} from 'nestjs-amqp-kit';
import { driver } from '../../support/driver.js';

export interface ChildSettings {
  module: AmqpModuleOptions;
  subscription: SubscribeOptions;
  /** The longest that a handler takes. */
  workMs?: number;
  /** Every message whose number is a multiple of this fails its first attempt. */
  failEvery?: number;
  /** Dies when it has made this many retry copies, instead of acking the last one's original. */
  dieAtCopy?: number;
  /** The message that kills the process. */
  poison?: number;
  /** The message whose handler never ends. */
  stuck?: number;
  /** Every call fails, with an ordinary error or with one that asks for a long pause. */
  fails?: 'outage' | 'pause';
  /** No handler ever ends. */
  hangs?: boolean;
  /** Dies as soon as its boot has ended, as when its port is taken, or this many ms after it has begun to consume. */
  dies?: 'afterInit' | number;
  /** Where each handler publishes before it ends. */
  receipts?: string;
}

const settings: ChildSettings = JSON.parse(process.argv[2]);
const journal = openSync(process.argv[3], 'a');
const failed = new Set<number>();

function note(event: string, detail: unknown = ''): void {
  writeSync(journal, `${event} ${detail}\n`);
}

function die(event: string, n: number): void {
  note(event, n);
  process.kill(process.pid, 'SIGKILL');
}

/** A failed message is acked right after its copy is confirmed, and only the driver sees that moment. */
const dyingDriver: Driver = {
  ...driver,
  async connect(options, events) {
    const connection = await driver.connect(options, events);
    const openReceiver = connection.openReceiver.bind(connection);
    let copies = 0;
    connection.openReceiver = (receiver) =>
      openReceiver({
        ...receiver,
        onDelivery(delivery) {
          const { n } = JSON.parse(delivery.body.toString());
          const settle = delivery.settle.bind(delivery);
          delivery.settle = (verdict) => {
            if (failed.delete(n) && ++copies === settings.dieAtCopy) die('copied', n);
            return settle(verdict);
          };
          receiver.onDelivery(delivery);
        },
      });
    return connection;
  },
};

@Injectable()
class Database implements OnModuleDestroy {
  #open = true;

  use(n: number): void {
    if (!this.#open) note('met-closed-dependency', n);
  }

  onModuleDestroy(): void {
    this.#open = false;
  }
}

@Module({ providers: [Database], exports: [Database] })
class DatabaseModule {}

@Injectable()
class Consumer {
  constructor(
    private readonly database: Database,
    private readonly publisher: AmqpPublisher,
  ) {}

  @AmqpSubscribe(settings.subscription)
  async handle({ n }: { n: number }, { attempt }: AmqpContext) {
    note('started', n);
    if (settings.fails)
      throw settings.fails === 'pause' ? new RetryAfterError(300_000, { pause: true }) : new Error('down');
    if (n === settings.poison) die('poisoned', n);
    if (n === settings.stuck || settings.hangs) await new Promise(() => undefined);
    await setTimeout(n % (settings.workMs ?? 3));
    if (settings.failEvery && n % settings.failEvery === 0 && attempt === 1) {
      failed.add(n);
      throw new Error('the first attempt fails');
    }
    if (settings.receipts) await this.publisher.sendToQueue(settings.receipts, { n });
    this.database.use(n);
    note('handled', n);
  }
}

@Module({
  imports: [
    AmqpModule.forRoot({ ...settings.module, driver: settings.dieAtCopy ? dyingDriver : driver }),
    DatabaseModule,
  ],
  providers: [Consumer],
})
class AppModule implements OnApplicationBootstrap {
  /** The last hook before consuming begins. */
  onApplicationBootstrap(): void {
    const { dies } = settings;
    if (typeof dies === 'number') void setTimeout(dies).then(() => die('died', dies));
  }
}

async function main(): Promise<void> {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false });
  if (settings.dies === 'afterInit') die('died', 0);
  process.once('SIGTERM', () => note('terminated'));
  app.enableShutdownHooks(['SIGTERM']);
  app.get(AmqpConnection).status$.subscribe((status) => note('status', status));

  const publisher = app.get(AmqpPublisher);
  const publish = () =>
    publisher.publish('amq.fanout', '', {}, { mandatory: false }).then(
      () => note('published', 'confirmed'),
      (error) => note('published', error.code),
    );
  process.on('message', () => {
    void publish();
    note('publishing');
  });
  // Also when the parent dies. Nothing calls `exit`: the process must end by itself.
  process.once('disconnect', async () => {
    await app.close();
    // A closed socket is released at the end of a turn of the event loop.
    await setImmediate();
    await setImmediate();
    const resources = process.getActiveResourcesInfo().filter((kind) => /Timeout|TCP|Connect/.test(kind));
    note('closed', resources.join() || 'clean');
  });
  note('booted');
}

void main();

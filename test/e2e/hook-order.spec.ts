import { Global, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Server } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import { AmqpConnection, AmqpModule, AmqpPublisher, AmqpSubscribe } from 'nestjs-amqp-kit';
import { brokerOptions, closedAfterTest, NO_RETRIES } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { latch } from '../support/handlers.js';
import { inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

class IdleTransport extends Server {
  listen(ready: () => void) {
    ready();
  }
  close() {}
  on() {}
  unwrap(): never {
    throw new Error('There is nothing to unwrap');
  }
}

const quiet = { logger: false, abortOnError: false } as const;
const microservice = (root) => NestFactory.createMicroservice(root, { ...quiet, strategy: new IdleTransport() });
const testing = (root) => Test.createTestingModule({ imports: [root] }).compile();
const started = async (making: Promise<any>, start = 'init') => {
  const app = closedAfterTest(await making);
  await app[start]();
  return app;
};

describeBroker('the order of hooks', () => {
  const observer = useObserver();

  it.each([
    ['an HTTP app', (root) => started(NestFactory.create(root, quiet))],
    ['an application context', (root) => started(NestFactory.createApplicationContext(root, quiet))],
    ['a microservice', (root) => started(microservice(root), 'listen')],
    ['a microservice that is only initialised', (root) => started(microservice(root))],
    ['a testing module', (root) => started(testing(root))],
    ['a testing app', (root) => started(testing(root).then((module) => module.createNestApplication(quiet)))],
  ])('lets every hook of %s publish, and runs handlers only between them', async (_, start) => {
    const [work, log] = ['work', 'log'].map(uniqueName);
    const events = inbox();
    const finish = latch();

    const withHooks = (name: string) => {
      @Injectable()
      class Hooks {
        private readonly seen = new Set<string>();
        constructor(private readonly publisher: AmqpPublisher) {}
        onModuleInit = () => this.note('init');
        onApplicationBootstrap = () => this.note('bootstrap');
        onModuleDestroy = () => this.note('destroy');
        onApplicationShutdown = () => this.note('shutdown');
        async note(hook: string) {
          if (this.seen.has(hook)) return;
          this.seen.add(hook);
          if (hook === 'init' && name === 'global') await this.publisher.sendToQueue(work, 1);
          await this.publisher.sendToQueue(log, hook);
          events.add(`${hook} with ${await observer.consumers(work)} consumers`);
        }
      }
      return Hooks;
    };
    class Worker {
      @AmqpSubscribe({ queue: work })
      async run() {
        events.add('handler starts');
        await finish.opened;
        events.add('handler ends');
      }
    }
    @Global()
    @Module({ providers: [withHooks('global')] })
    class Database {}
    @Module({ providers: [withHooks('feature'), Worker] })
    class Feature {}
    const amqp = AmqpModule.forRoot(brokerOptions({ ...NO_RETRIES, topology: { queues: [log] } }));
    @Module({ imports: [Database, amqp, Feature], providers: [withHooks('root')] })
    class Root {}

    const app = await start(Root);
    const connection = app.get(AmqpConnection);
    expect(Object.keys(connection.stats().subscriptions)).toEqual(['Worker.run']);
    await events.received(7);
    const closing = app.close();
    // A 1.0 link stays attached, without credit, for as long as it holds a message, so only the app can tell.
    const stopped = () => connection.subscription('Worker.run').state === 'stopped';
    await until(OVER_AMQP10 ? stopped : async () => (await observer.consumers(work)) === 0, 'the drain');
    finish.open();
    await closing;

    const thrice = (hook) => Array(3).fill(`${hook} with 0 consumers`);
    expect(events.items).toEqual([
      ...thrice('init'),
      ...thrice('bootstrap'),
      'handler starts',
      'handler ends',
      ...thrice('destroy'),
      ...thrice('shutdown'),
    ]);
    expect([await observer.waiting(work), await observer.waiting(log)]).toEqual([0, 12]);
  });
});

import { Socket } from 'node:net';
import { Controller, Injectable, type ModuleMetadata } from '@nestjs/common';
import { ClientsModule, EventPattern, MessagePattern } from '@nestjs/microservices';
import { Test } from '@nestjs/testing';
import {
  AmqpClientProxy,
  AmqpModule,
  AmqpPublisher,
  AmqpServer,
  AmqpSubscribe,
  getAmqpToken,
  type AmqpModuleOptions,
} from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { rabbitStream } from 'nestjs-amqp-kit/stream';
import { AmqpTestingModule, InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { firstValueFrom } from 'rxjs';
import { closedAfterTest, recordingLogger } from '../support/app.js';
import { jobsProvider, range } from '../support/handlers.js';
import { closedClient, listen, moduleOf } from '../support/microservice.js';

const URL = 'amqp://127.0.0.1:1';

let dial: jest.SpyInstance;
beforeEach(() => {
  dial = jest.spyOn(Socket.prototype, 'connect').mockImplementation(() => {
    throw new Error('A socket was opened');
  });
});
afterEach(() => {
  const { length } = dial.mock.calls;
  dial.mockRestore();
  // Nest runs no hook of an app that failed to compile.
  delete globalThis[Symbol.for('nestjs-amqp-kit.transport-stand-ins')];
  expect(length).toBe(0);
});

async function boot(...imports: NonNullable<ModuleMetadata['imports']>) {
  const builder = Test.createTestingModule({ imports }).setLogger(recordingLogger().logger);
  return closedAfterTest(await builder.compile()).init();
}

describe('AmqpTestingModule', () => {
  const forRoot = (options: object) => AmqpModule.forRoot(options as AmqpModuleOptions);
  class Settings {
    createAmqpOptions = () => ({ url: URL });
  }
  const roots = {
    forRoot: () => forRoot({ url: URL }),
    'an async factory': () => AmqpModule.forRootAsync({ useFactory: async () => ({ url: URL }) }),
    'a class': () => AmqpModule.forRootAsync({ useClass: Settings }),
    'no URL': () => forRoot({ url: undefined }),
    'a URL that is none': () => forRoot({ url: 'kafka:' }),
    'TLS and credentials': () => forRoot({ url: 'amqps://127.0.0.1:1', tls: {}, credentials: () => Promise.reject() }),
    "the mode 'check'": () => forRoot({ url: URL, topology: { mode: 'check' } }),
    "the mode 'skip'": () => forRoot({ url: URL, topology: { mode: 'skip' } }),
    'another driver': () => forRoot({ url: URL, driver: amqp10() }),
  };

  describe.each(['before', 'after'])('imported %s the app', (order) => {
    it.each(Object.keys(roots))('takes over a connection made with %s', async (title) => {
      const handle = jest.fn();
      const root = moduleOf({ imports: [roots[title]()], providers: [jobsProvider({ queue: 'jobs' }, handle)] });
      const imports = [root, AmqpTestingModule.forRoot()];
      const app = await boot(...(order === 'after' ? imports : imports.reverse()));

      await app.get(AmqpPublisher).sendToQueue('jobs', 1);
      await app.get(InMemoryBroker).idle();

      expect(handle.mock.calls).toEqual([[1, expect.anything()]]);
    });
  });

  it("keeps the URL's user, and the checks on all other options", async () => {
    const topology = { queues: [{ name: 'jobs' }] };
    const app = await boot(
      forRoot({ url: 'amqp://billing:secret@127.0.0.1:1', topology }),
      AmqpTestingModule.forRoot(),
    );
    const send = (userId: string) => app.get(AmqpPublisher).sendToQueue('jobs', 1, { userId });

    await send('billing');
    await expect(send('guest')).rejects.toThrow("authenticated user was 'billing'");
    await expect(boot(forRoot({ prefetch: 1 }), AmqpTestingModule.forRoot())).rejects.toThrow('defaults.prefetch');
    expect(() => AmqpTestingModule.forRoot({ broker: {} as any })).toThrow('an InMemoryBroker');
  });

  it('keeps the topology mode on a broker that it is given', async () => {
    const root = forRoot({ topology: { mode: 'check', queues: ['jobs'] } });

    await expect(boot(root, AmqpTestingModule.forRoot(new InMemoryBroker()))).rejects.toThrow("mode is 'check'");
  });

  it('gives each app a broker of its own, unless it is given one', async () => {
    const [fresh, broker] = [AmqpTestingModule.forRoot(), new InMemoryBroker()];
    const brokers: InMemoryBroker[] = [];

    for (const testing of [fresh, fresh, AmqpTestingModule.forRoot(broker), AmqpTestingModule.forRoot({ broker })]) {
      brokers.push((await boot(forRoot({}), testing)).get(InMemoryBroker));
    }

    expect(brokers.map((each) => brokers.indexOf(each))).toEqual([0, 1, 2, 2]);
    expect(brokers[2]).toBe(broker);
  });

  it('puts named connections on the one broker, or on those given for them', async () => {
    const names = ['default', 'shared', 'apart'];
    const apart = new InMemoryBroker();
    const app = await boot(
      ...names.map((name) => forRoot({ name, url: URL, topology: { queues: [{ name }] } })),
      AmqpTestingModule.forRoot({ connections: { apart } }),
    );

    await app.get<AmqpPublisher>(getAmqpToken(AmqpPublisher, 'shared')).sendToQueue('default', 1);

    expect([app.get(InMemoryBroker).queueNames.sort(), apart.queueNames]).toEqual([['default', 'shared'], ['apart']]);
  });

  it('stands in for the stream protocol: partitions, deduplication, stored offsets and turns', async () => {
    const broker = new InMemoryBroker();
    async function reader() {
      const read: number[] = [];
      @Injectable()
      class Reader {
        @AmqpSubscribe({
          queue: { name: 'log', type: 'stream', partitions: 2 },
          stream: { from: 'first', offsets: 'broker', consumer: 'reader', singleActive: true },
        })
        read(id: number) {
          read.push(id);
        }
      }
      const root = forRoot({ url: 'rabbitmq-stream://127.0.0.1:1', driver: rabbitStream() });
      const app = await boot(moduleOf({ imports: [root], providers: [Reader] }), AmqpTestingModule.forRoot(broker));
      const send = (id: number) =>
        app.get(AmqpPublisher).sendToQueue('log', id, { producer: 'p', publishingId: BigInt(id + 1) });
      return { app, read, send };
    }
    const [first, second] = [await reader(), await reader()];

    for (const id of range(6)) await first.send(id);
    await broker.idle();
    await first.app.close();
    for (const id of range(8)) await second.send(id);
    await broker.idle();

    expect([first.read.sort(), second.read.sort()]).toEqual([range(6), [6, 7]]);
    expect(['log-0', 'log-1'].map((name) => broker.queue(name).messages.length)).not.toContain(0);
  });
});

describe('the transport', () => {
  const events: unknown[] = [];
  beforeEach(() => void events.splice(0));

  @Controller()
  class Maths {
    @MessagePattern('double')
    double(value: number) {
      return value * 2;
    }

    @EventPattern('note')
    async note(value: unknown) {
      await new Promise((resolve) => setTimeout(resolve, 20));
      events.push(value);
    }
  }

  async function expectItToWork(client: AmqpClientProxy, broker: InMemoryBroker) {
    void client.emit('note', 'hello');
    await broker.idle();
    expect(events).toEqual(['hello']);
    expect(await firstValueFrom(client.send('double', 21))).toBe(42);
    expect(broker.published()[0].payload).toEqual({ pattern: 'note', data: 'hello' });
  }

  it('runs on a broker that it is given as its driver', async () => {
    const options = { url: URL, queue: 'maths', driver: new InMemoryBroker() };
    await boot(AmqpTestingModule.forRoot());

    await listen({ strategy: new AmqpServer(options) }, { controllers: [Maths] });

    await expectItToWork(closedClient(new AmqpClientProxy(options)), options.driver);
  });

  it('is taken over by AmqpTestingModule, in one app after another', async () => {
    const options = { url: URL, queue: 'maths' };
    const clients = ClientsModule.register([{ name: 'maths', customClass: AmqpClientProxy, options }]);

    for (let round = 0; round < 2; round++) {
      const metadata = { imports: [clients, AmqpTestingModule.forRoot()], controllers: [Maths] };
      const { app } = await listen({ strategy: new AmqpServer(options) }, metadata);
      await expectItToWork(app.get('maths'), app.get(InMemoryBroker));
      await app.close();
      events.length = 0;
    }
  });

  it("is taken over when a provider's factory connects it", async () => {
    async function useFactory() {
      const client = closedClient(new AmqpClientProxy({ url: URL, queue: 'maths', reconnect: false }));
      await client.connect();
      return client;
    }

    const app = await boot(moduleOf({ providers: [{ provide: 'maths', useFactory }] }), AmqpTestingModule.forRoot());

    expect(app.get(InMemoryBroker).queueNames).toEqual(['maths']);
  });

  it('goes back to its own driver once that app has closed', async () => {
    await (await boot(AmqpTestingModule.forRoot())).close();
    const driver = { name: 'own', schemes: ['amqp'], connect: () => Promise.reject(new Error('its own driver')) };

    const client = closedClient(new AmqpClientProxy({ url: URL, queue: 'maths', driver, reconnect: false }));

    await expect(client.connect()).rejects.toThrow('its own driver');
  });
});

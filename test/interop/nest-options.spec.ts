/** Options and bodies that work on Nest's own transport, each run on that and on ours. */
import { Controller } from '@nestjs/common';
import {
  ClientRMQ,
  Ctx,
  EventPattern,
  MessagePattern,
  Payload,
  RmqContext,
  RmqRecordBuilder,
  Transport,
} from '@nestjs/microservices';
import amqplib from 'amqplib';
import { AmqpClientProxy, AmqpServer } from 'nestjs-amqp-kit';
import { firstValueFrom } from 'rxjs';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { driver } from '../support/driver.js';
import { latch, range } from '../support/handlers.js';
import { closedClient, listen, useBuiltInServers } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

const builtIn = {
  server: (options) => ({ transport: Transport.RMQ, options }),
  client: (options) => new ClientRMQ(options),
};
const ours = {
  server: (options) => ({
    strategy: new AmqpServer({ ...options, driver, retry: false, sideQueues: { type: 'classic' } }),
  }),
  client: (options) => new AmqpClientProxy({ ...options, driver }),
};

function login() {
  const url = new URL(brokerUrl);
  const [username, password] = [url.username, url.password].map((part) => decodeURIComponent(part) || 'guest');
  url.password = 'wr0ng';
  url.username = 'nobody';
  return { username, password, wrongUrl: url.href };
}

describeBroker(`Nest's RMQ options`, () => {
  const witness = useWitness();
  const proxy = useProxy();
  const started = useBuiltInServers();

  describe.each([
    ['on the built-in transport', builtIn],
    ['on ours', ours],
  ])('%s', (_, transport) => {
    async function start(extra = {}, answer = (data: any, _context: RmqContext): unknown => data) {
      const bare: unknown[] = [];
      @Controller()
      class Service {
        @MessagePattern('ask')
        ask(@Payload() data: unknown, @Ctx() context: RmqContext) {
          return answer(data, context);
        }

        @EventPattern()
        rest(@Payload() data: unknown) {
          bare.push(data);
        }
      }
      const options = { urls: [brokerUrl], queue: uniqueName('service'), ...extra };
      if (options.queue === undefined) delete (options as any).queue;
      const { app } = await listen(transport.server(options), { controllers: [Service] });
      if (transport === builtIn) await started(app);
      const clientWith = (more = {}) => closedClient(transport.client({ ...options, ...more }));
      const client = clientWith();
      const ask = (data: unknown, by = client) => firstValueFrom(by.send('ask', data));
      return { queue: options.queue, bare, client, clientWith, ask };
    }

    it.each([
      { socketOptions: { noDelay: true }, queueOptions: { durable: false } },
      { socketOptions: { clientProperties: { connectionName: 'shop' }, reconnectTimeInSeconds: 0.5, own: 1 } },
      { socketOptions: { connectionOptions: { port: 1, family: 0, timeout: 0, rejectUnauthorized: false } } },
      { queueOptions: { 'x-queue-type': 'quorum', maxPriority: 0, arguments: null } },
      { queueOptions: { messageTtl: 60_000, arguments: { 'x-message-ttl': 1 } } },
      { maxConnectionAttempts: 1, maxMessageSize: NaN, prefetchCount: NaN, exchange: '', routingKey: 'unused' },
      { maxMessageSize: Infinity, persistent: true, isGlobalPrefetchCount: false, noAssert: false },
    ])('answers with %j, on a queue that amqplib declares alike', async (options: any) => {
      const { ask, queue } = await start(options);
      expect(await ask(1)).toBe(1);
      await witness.channel.assertQueue(queue, options.queueOptions);
    });

    it('takes a replyQueue', async () => {
      const replyQueue = uniqueName('replies');
      await witness.channel.assertQueue(replyQueue);
      expect(await (await start({ replyQueue })).ask(1)).toBe(1);
    });

    it.each(['an amqplib object', 'a response alone'])('logs in with credentials that are %s', async (form) => {
      const { username, password, wrongUrl } = login();
      const plain = amqplib.credentials.plain(username, password);
      const credentials = form === 'a response alone' ? { mechanism: 'PLAIN', response: plain.response } : plain;
      const { ask } = await start({ urls: [wrongUrl], socketOptions: { connectionOptions: { credentials } } });
      expect(await ask(1)).toBe(1);
    });

    it('goes on to the next URL when the first is down', async () => {
      const { ask, clientWith } = await start();
      proxy().refuse();
      const client = clientWith({ urls: [proxy().url, brokerUrl], socketOptions: { reconnectTimeInSeconds: 0.01 } });
      expect([await ask(1, client), proxy().refused > 0]).toEqual([1, true]);
    });

    it('has a client ask findServers in place of urls, and again after an outage', async () => {
      const { ask, clientWith } = await start();
      let found = proxy().url;
      const socketOptions = { findServers: () => found, reconnectTimeInSeconds: 0.01 };
      const client = clientWith({ urls: [login().wrongUrl], socketOptions });
      const statuses: string[] = [];
      client.status.subscribe((status) => statuses.push(status));
      expect([await ask(1, client), proxy().connections.length]).toEqual([1, 1]);
      found = brokerUrl;
      proxy().refuse();
      proxy().cut();
      await until(() => statuses.includes('disconnected') && statuses.at(-1) === 'connected', 'the other server');
      expect(await ask(2, client)).toBe(2);
    });

    it('fails to listen after maxConnectionAttempts', async () => {
      proxy().refuse();
      await expect(start({ urls: [proxy().url], maxConnectionAttempts: 1 })).rejects.toThrow(
        /ECONNRESET|hung up|EPIPE/,
      );
    });

    it('runs 40 requests that each call the same server, with prefetchCount: 0', async () => {
      const all = latch();
      let running = 0;
      const { ask } = await start({ prefetchCount: 0 }, async ({ n, inner }) => {
        if (inner) return n;
        if (++running === 40) all.open();
        await all.opened;
        return ask({ n, inner: true });
      });
      expect(await Promise.all(range(40).map((n) => ask({ n })))).toEqual(range(40));
    });

    it.each(['', undefined])('answers from a fanout exchange with the queue %j', async (queue) => {
      const fanout = { exchange: uniqueName('all'), exchangeType: 'fanout' };
      const { ask } = await start({ ...fanout, queue, queueOptions: { exclusive: true } });
      expect(await ask(1)).toBe(1);
    });

    it.each([{ routingKey: 'any' }, { wildcards: true }])('takes all of a headers exchange with %j', async (extra) => {
      const exchange = uniqueName('tagged');
      const { ask, bare } = await start({ exchange, exchangeType: 'headers', ...extra });
      await witness.send(exchange, 'other', [7]);
      expect([await ask(1), await until(() => bare[0], 'the message')]).toEqual([1, 7]);
    });

    it('gives a body without a pattern to the handler without one', async () => {
      const { queue, bare } = await start();
      const cases = [
        ['{"id":1,"name":"a"}', undefined, { id: 1, name: 'a' }],
        ['{"n":1}', 'text/plain', { n: 1 }],
        ['[1]', 'application/octet-stream', [1]],
        ['{"type":"made","data":2}', 'application/json', 2],
        ['null', 'application/json', null],
        ['hello', undefined, 'hello'],
        ['<a/>', 'application/xml', '<a/>'],
        ['', undefined, ''],
      ] as const;
      for (const [body, contentType] of cases) witness.channel.sendToQueue(queue, Buffer.from(body), { contentType });
      await until(() => bare.length === cases.length, 'every body');
      expect(bare).toEqual(cases.map(([, , payload]) => payload));
    });

    it(`shows a record's headers and priority, and no header of its own`, async () => {
      const { ask } = await start({}, (data, context) => {
        const { headers, priority } = context.getMessage().properties;
        return { data, headers, priority };
      });
      const options = { headers: { version: '1' }, priority: 3 };
      expect(await ask(new RmqRecordBuilder([1]).setOptions(options).build())).toEqual({ data: [1], ...options });
    });

    const itOnNest12 = 'getMetadata' in RmqContext.prototype ? it : it.skip;
    itOnNest12('carries the metadata of a dispatch hook as headers, below those of a record', async () => {
      const { ask, client } = await start({}, (_, context: any) => ({
        metadata: context.getMetadata(),
        keys: Object.keys(JSON.parse(context.getMessage().content.toString())),
      }));
      const keys = ['pattern', 'data', 'id'];
      expect(await ask(1)).toEqual({ keys });
      (client as any).setOnDispatchHook((packet) => (packet.metadata = { trace: 'hook', tenant: 'acme' }));
      const record = new RmqRecordBuilder(1).setOptions({ headers: { trace: 'record' } }).build();
      expect(await ask(record)).toEqual({ keys, metadata: { trace: 'record', tenant: 'acme' } });
    });
  });

  it('are warned of at the start where they have no effect', async () => {
    const options = { urls: [brokerUrl], queue: uniqueName('service'), queueOptions: { durabel: false } };
    const { logs } = await listen(ours.server(options), {});
    await closedClient(ours.client(options)).connect();
    expect(logs.filter(({ level, message }) => level === 'warn' && message.includes('durabel'))).toHaveLength(2);
  });

  it('keep a server trying for as long as its attempts would take, and reconnecting after that', async () => {
    proxy().refuse();
    const options = { urls: [proxy().url], queue: uniqueName('service'), maxConnectionAttempts: 2 };
    const patient = listen(ours.server({ ...options, socketOptions: { reconnectTimeInSeconds: 60 } }), {});
    await until(() => proxy().refused > 6, 'several attempts');
    proxy().accept();
    await patient;

    const { app } = await listen(ours.server({ ...options, maxConnectionAttempts: 1 }), {});
    const errors: any[] = [];
    app.on('error', (error) => errors.push(error));
    proxy().refuse();
    proxy().cut();
    await until(() => errors.some(({ code }) => code === 'CONNECT_FAILED'), 'a failed attempt');
    expect(errors.filter(({ retryable }) => !retryable)).toEqual([]);
    proxy().accept();
  });

  it('name findServers as the cause when it fails', async () => {
    const socketOptions = { findServers: () => [] };
    const client = closedClient(ours.client({ queue: 'unused', socketOptions, startup: { timeoutMs: 100 } }));
    await expect(client.connect()).rejects.toThrow('socketOptions.findServers failed: it found none');
  });

  it('give their TLS options to the encrypted one of mixed URLs', async () => {
    const targets: any[] = [];
    const connect = (target) => (targets.push(target), Promise.reject(new Error('down')));
    const client = new AmqpClientProxy({
      urls: ['amqps://a.invalid', 'amqp://b.invalid'],
      queue: 'unused',
      socketOptions: { connectionOptions: { ca: 'PEM' } },
      driver: { name: 'scripted', schemes: driver.schemes, connect },
      reconnect: false,
    });
    await expect(closedClient(client).connect()).rejects.toThrow('down');
    expect(targets).toMatchObject([
      { endpoint: { secure: true }, tls: { ca: 'PEM' } },
      { endpoint: { secure: false } },
    ]);
  });
});

import { Controller } from '@nestjs/common';
import { MessagePattern } from '@nestjs/microservices';
import { AmqpRpc, type AmqpContext, type PublishOptions } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { interval, range as count, finalize } from 'rxjs';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { cleanedUp, describeAmqp10, describeBroker, uniqueName } from '../support/broker.js';
import { range, startJobs } from '../support/handlers.js';
import { startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';

type Answer = (data: any) => unknown;

/** Each starts a server on `queue`, and says how a request for it is written and a reply read. */
const SERVERS = {
  async '@AmqpRpc'(queue: string, answer: Answer, root: object) {
    class Server {
      @AmqpRpc({ queue })
      answer(data: unknown) {
        return answer(data);
      }
    }
    const { logs } = await startApp(root, { providers: [Server] });
    return { logs, wrap: (data: unknown) => data, unwrap: (reply: any) => reply };
  },

  async AmqpServer(queue: string, answer: Answer, root: object) {
    @Controller()
    class Server {
      @MessagePattern('ask')
      answer(data: unknown) {
        return answer(data);
      }
    }
    const { logs } = await startServer({ ...root, queue, retry: false }, { controllers: [Server] });
    return {
      logs,
      wrap: (data: unknown) => ({ pattern: 'ask', data, id: 'a' }),
      unwrap: (reply: any) => reply.response,
    };
  },
};

/** A publish's own `headers` can't hold one of ours. */
const middleware = [
  { publish: ({ properties, headers }) => void (headers['amqp-kit-rpc-stream'] = properties.type && true) },
];

function suite(rootOf: () => object) {
  describe.each(Object.entries(SERVERS))('from %s', (_, start) => {
    /** The caller speaks 0-9-1, as Spring does, whatever the server speaks. */
    async function scene(answer: Answer = (data) => data) {
      const root = rootOf();
      const [queue, exchange] = [uniqueName('rpc'), uniqueName('replies')];
      const caller = await startApp({ driver: amqp091(), ...root, topology: { exchanges: [exchange] }, middleware });
      const { logs, wrap, unwrap } = await start(queue, answer, root);
      return {
        exchange,
        logs,
        ask: (data: unknown, replyTo: string, options: PublishOptions = {}) =>
          caller.publisher.sendToQueue(queue, wrap(data), { replyTo, correlationId: 'c-1', ...options }),
        async inbox(name: string, routingKey?: string) {
          const replies: { value: unknown; correlationId: unknown }[] = [];
          const binding = routingKey === undefined ? {} : { exchange, routingKey };
          const options = { queue: name, ...binding, retry: false, deadLetter: false };
          await caller.connection.subscribe(options, (reply: unknown, { properties }: AmqpContext) => {
            replies.push({ value: unwrap(reply), correlationId: properties.correlationId });
          });
          return (wanted: number) => until(() => replies.length >= wanted && replies, `${wanted} replies`);
        },
      };
    }

    it('goes to an exchange and a key, or to a queue, in the form of each kind of client', async () => {
      const { ask, inbox, exchange } = await scene();
      const [bound, plain] = [uniqueName('bound'), uniqueName('plain')];
      const [atBound, atEmptyKey, atPlain] = [
        await inbox(bound, 'a/b c'),
        await inbox(uniqueName('empty'), ''),
        await inbox(plain),
      ];
      const forms = [
        [atBound, [`${exchange}/a/b c`, `topic://${exchange}/a/b c`, `/exchanges/${exchange}/a%2Fb%20c`]],
        [atEmptyKey, [`${exchange}/`, `/exchanges/${exchange}`]],
        [atPlain, [plain, `/${plain}`, `direct:///${plain}`, `/queues/${plain}`]],
      ] as const;
      for (const [received, addresses] of forms) {
        for (const address of addresses) await ask(address, address);
        const replies = await received(addresses.length);
        expect(new Set(replies)).toEqual(new Set(addresses.map((value) => ({ value, correlationId: 'c-1' }))));
      }
    });

    it('goes to a queue whose name holds a slash, from the moment that it exists', async () => {
      const { ask, inbox, exchange } = await scene();
      const address = cleanedUp(`${exchange}/key`);
      const byExchange = await inbox(uniqueName('bound'), 'key');
      await ask(1, address);
      await byExchange(1);
      const byName = await inbox(address);
      await ask(2, address);
      expect([await byName(1), await byExchange(1)]).toMatchObject([[{ value: 2 }], [{ value: 1 }]]);
    });

    it('keeps the order of a stream on its way through an exchange', async () => {
      const { ask, inbox, exchange } = await scene((n) => count(0, n));
      const received = await inbox(uniqueName('bound'), 'key');
      await ask(200, `${exchange}/key`, { type: 'stream' });
      expect((await received(201)).slice(0, 200).map(({ value }) => value)).toEqual(range(200));
    });

    it('is logged if it leads nowhere, and harms no other reply', async () => {
      const { ask, inbox, exchange, logs } = await scene();
      const plain = uniqueName('plain');
      const [byExchange, byName] = [await inbox(uniqueName('bound'), 'key'), await inbox(plain)];
      const missing = uniqueName('missing');
      const bad = [missing, `${missing}/key`, `${exchange}/unbound`, '/exchanges/%/key', '/', 'amq.rabbitmq.trace/key'];
      await Promise.all(bad.flatMap((address, n) => [ask(n, address), ask(n, `${exchange}/key`), ask(n, plain)]));
      const unsent = () => logs.map(({ message }) => message).filter((line) => line.includes(`couldn't reply`));
      await until(() => unsent().length === bad.length, 'a line for each');
      for (const address of bad.slice(0, -1))
        expect(unsent()).toContainEqual(expect.stringContaining(`replyTo, '${address}', leads to no queue`));
      for (const received of [byExchange, byName])
        expect((await received(bad.length)).map(({ value }) => value).sort()).toEqual(range(bad.length));
    });

    it('ends an endless stream whose queue is gone', async () => {
      let ended = false;
      const { ask } = await scene(() => interval(1).pipe(finalize(() => (ended = true))));
      await ask(1, uniqueName('gone'), { type: 'stream' });
      await until(() => ended, 'the end of the stream');
    });
  });
}

describeBroker('a reply', () => suite(() => ({})));

describeAmqp10('a reply to an AMQP 1.0 caller', () => {
  it('goes to the exchange in its address', async () => {
    const [queue, exchange] = [uniqueName('rpc'), uniqueName('replies')];
    await SERVERS['@AmqpRpc'](queue, (n) => n + 1, {});
    const options = { queue: uniqueName('bound'), exchange, routingKey: 'a/b' };
    const { publisher, calls, reaches } = await startJobs(options, undefined, { ...NO_RETRIES, driver: amqp10() });
    await publisher.sendToQueue(queue, 1, { replyTo: `/exchanges/${exchange}/a%2Fb` });
    await reaches('handled', 1);
    expect(calls).toMatchObject([{ payload: 2 }]);
  });
});

describe('a reply on the in-memory broker', () => {
  const rootOf = () => ({ url: 'amqp://in-memory', driver: new InMemoryBroker() });
  suite(rootOf);

  /** A server whose senders are watched. */
  async function watched(exchanges: string[] = []) {
    const { url, driver: broker } = rootOf();
    const senders = { open: 0, most: 0 };
    const sent: { exchange: string; routingKey: string; mandatory: boolean }[] = [];
    const connect = async (target, events) => {
      const connection = await broker.connect(target, events);
      const open = connection.openSender.bind(connection);
      connection.openSender = async (options) => {
        const sender = await open(options);
        senders.most = Math.max(senders.most, ++senders.open);
        void sender.closed.then(() => senders.open--);
        const send = sender.send.bind(sender);
        sender.send = (routingKey, message, sink) => {
          sent.push({ exchange: options.exchange, routingKey, mandatory: message.mandatory });
          send(routingKey, message, sink);
        };
        return sender;
      };
      return connection;
    };
    class Server {
      @AmqpRpc({ queue: 'rpc' })
      answer() {}
    }
    const driver = { name: broker.name, schemes: broker.schemes, connect };
    const { connection } = await startApp({ url, driver, topology: { exchanges } }, { providers: [Server] });
    const { publisher, rpc } = await startApp({ url, driver: broker });
    async function askAll(addresses: string[]) {
      await Promise.all(addresses.map((replyTo) => publisher.sendToQueue('rpc', 1, { replyTo })));
      await until(() => connection.stats().subscriptions['Server.answer'].handled === addresses.length, 'the acks');
    }
    return { senders, sent, askAll, rpc };
  }

  it('goes to a direct reply-to name as it is, though that holds a slash', async () => {
    const { sent, askAll } = await watched();
    const names = ['amq.rabbitmq.reply-to.g1h2/AA+b.c/d==', 'amq.direct.reply-to.a/b'];
    await askAll(names);
    expect(sent).toEqual(names.map((routingKey) => ({ exchange: '', routingKey, mandatory: false })));
  });

  it('keeps a bounded number of senders, however many exchanges its callers name', async () => {
    const existing = range(400).map((n) => `existing-${n}`);
    const { senders, askAll, rpc } = await watched(existing);
    await askAll([...existing, ...range(400).map((n) => `missing-${n}`)].map((exchange) => `${exchange}/key`));
    expect(senders.most).toBeLessThanOrEqual(256);
    expect(await rpc.request('', 'rpc', 1)).toBeUndefined();
  });
});

import { RpcException } from '@nestjs/microservices';
import { typed } from 'nestjs-amqp-kit';
import { NO_RETRIES, startApp } from '../../support/app.js';
import { brokerUrl, describeBroker, retryDelays, uniqueName } from '../../support/broker.js';
import { alwaysFails, startJobs } from '../../support/handlers.js';
import { useWitness } from '../../support/witness.js';
import { usePeer } from './peer.js';

const ORDER = { id: 'grüße 🚚', cents: 500 };

describeBroker('Spring AMQP', () => {
  const witness = useWitness();
  const spring = usePeer('spring', brokerUrl);
  const [orders, quotes, mixed] = ['orders', 'quotes', 'mixed'].map(uniqueName);

  beforeAll(async () => {
    for (const queue of [orders, quotes, mixed]) await witness.channel.assertQueue(queue);
    await spring.ask('listen', { orders, quotes, mixed });
  });

  describe('sends', () => {
    it('JSON, gzip and text, with its type header and headers of each type', async () => {
      const queue = uniqueName('spring');
      const app = await startJobs({ queue }, undefined, NO_RETRIES);

      for (const as of ['json', 'gzip', 'text']) await spring.ask('send', { queue, as });

      await app.reaches('handled', 3);
      expect(app.calls.map(({ payload }) => payload)).toEqual([ORDER, ORDER, ORDER.id]);
      expect(app.calls[0].context.headers).toEqual({
        __TypeId__: 'order',
        small: 12,
        large: 2n ** 63n - 1n,
        ratio: 0.5,
        price: typed('decimal', { scale: 2, value: 1234 }),
        at: new Date(1_900_000_000_000),
        tags: ['a', 1],
      });
    });

    it('a message that it can still read after we have retried, parked and replayed it', async () => {
      const queue = uniqueName('spring');
      const app = await startJobs({ queue, retry: { delaysMs: retryDelays(10) } }, alwaysFails);
      await spring.ask('send', { queue, as: 'gzip' });
      await app.reaches('parked', 1);
      await app.connection.subscription('Jobs.run').cancel();
      await app.deadLetters.replay(queue);

      const { content, properties } = await witness.take(queue);

      expect(properties.headers.__TypeId__).toBe('order');
      witness.channel.sendToQueue(mixed, content, properties);
      expect(await spring.events(1)).toEqual([`Order Order[id=${ORDER.id}, cents=500]`]);
    });

    it.each(['json batch', 'text batch'])('a %s, which is parked with the cause', async (as) => {
      const queue = uniqueName('spring');
      const app = await startJobs({ queue }, undefined, NO_RETRIES);

      await spring.ask('send', { queue, as });

      await app.logged(`a batch from Spring's BatchingRabbitTemplate`);
      expect(app.calls).toEqual([]);
      await witness.holds(`${queue}.dead`, 1);
    });

    it('a batch that a codec can split', async () => {
      const queue = uniqueName('spring');
      function decode(body: Buffer) {
        const items: unknown[] = [];
        for (let at = 0; at < body.length; at += 4 + body.readUInt32BE(at))
          items.push(JSON.parse(body.toString('utf8', at + 4, at + 4 + body.readUInt32BE(at))));
        return items;
      }
      const codecs = { 'application/json': { encode: (payload) => JSON.stringify(payload), decode } };
      const app = await startJobs({ queue }, undefined, { ...NO_RETRIES, codecs });

      await spring.ask('send', { queue, as: 'json batch' });

      await app.reaches('handled', 1);
      expect(app.calls[0].payload).toEqual([ORDER, ORDER]);
    });
  });

  describe('listens', () => {
    it.each([undefined, 'gzip'])(`by its method's type, with the encoding %s`, async (contentEncoding) => {
      const { publisher } = await startApp();
      const headers = { count: 12, version: typed('int64', 12), ratio: 0.5, tenant: 'north' };
      const timestamp = new Date('2030-01-02T03:04:05Z');

      await publisher.sendToQueue(orders, ORDER, { messageId: 'm-1', timestamp, headers, contentEncoding });

      expect(await spring.events(1)).toMatchObject([
        {
          order: ORDER,
          messageId: 'm-1',
          deliveryMode: 'PERSISTENT',
          timestamp: timestamp.getTime(),
          headers: { count: 'Integer 12', version: 'Long 12', ratio: 'Double 0.5', tenant: 'String north' },
        },
      ]);
    });

    it('by the type header', async () => {
      const { publisher } = await startApp();

      await publisher.sendToQueue(mixed, { id: 'a' }, { headers: { __TypeId__: 'refund' } });
      await publisher.sendToQueue(mixed, { id: 'b', cents: 1 }, { headers: { __TypeId__: 'order' } });

      expect(await spring.events(2)).toEqual(['Refund Refund[id=a]', 'Order Order[id=b, cents=1]']);
    });
  });

  describe('answers', () => {
    it('a request', async () => {
      const { rpc } = await startApp();

      expect(await rpc.request('', quotes, ORDER)).toEqual({ id: ORDER.id, total: 1000 });
    });

    it('with its exception, which fails the request', async () => {
      const { rpc } = await startApp();

      await expect(rpc.request('', quotes, { id: 'a', cents: -1 })).rejects.toMatchObject({
        code: 'RPC_REMOTE',
        message: expect.stringContaining('no such price'),
      });
    });
  });

  describe('calls', () => {
    async function serve(root = (_queue: string) => ({})) {
      const queue = uniqueName('quotes');
      const { connection } = await startApp(root(queue));
      await connection.respond({ queue }, ({ id, cents }) => {
        if (cents < 0) throw new RpcException('no such price');
        return { id, total: 3 * cents };
      });
      return queue;
    }

    it.each([false, true])('for a type, with a temporary queue: %s', async (temporaryQueue) => {
      const call = { queue: await serve(), cents: 5, as: 'type', temporaryQueue };

      expect(await spring.ask('call', call)).toBe('Quote Quote[id=o-1, total=15]');
    });

    it('for any object, which is a map unless a transformer adds the type header', async () => {
      const outbound = (quote, { headers }) => ((headers.__TypeId__ = 'quote'), quote);
      const [plain, labelled] = [await serve(), await serve((queue) => ({ transformers: [{ queue, outbound }] }))];

      expect(await spring.ask('call', { queue: plain, cents: 5, as: 'object' })).toBe(
        'LinkedHashMap {id=o-1, total=15}',
      );
      expect(await spring.ask('call', { queue: labelled, cents: 5, as: 'object' })).toBe(
        'Quote Quote[id=o-1, total=15]',
      );
    });

    it('and finds an error in a header', async () => {
      const headers = await spring.ask('call', { queue: await serve(), cents: -1, as: 'message' });

      expect(headers).toMatchObject({ 'amqp-kit-rpc-error': 'no such price' });
    });
  });
});

import fc from 'fast-check';
import { AmqpContext, AmqpSubscribe, typed } from 'nestjs-amqp-kit';
import { PatternTrie } from '../../libs/runtime/routing/pattern-trie.js';
import { align, parsePattern, wordsOf } from '../../libs/runtime/routing/pattern.js';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { handlers, inbox } from '../support/inbox.js';
import { useObserver } from '../support/observer.js';

describeBroker('routing', () => {
  const observer = useObserver();

  /** Handlers on one queue, and a way to ask which of them a message reaches. */
  async function share(bindings: Record<string, object>, options = {}) {
    const queue = uniqueName('shared');
    const got = inbox();
    const methods = Object.entries(bindings).map(([name, binding]) => [
      name,
      [{ ...binding, queue }, () => got.add(name)],
    ]);
    const { publisher } = await startApp(
      { ...NO_RETRIES, ...options },
      { providers: [handlers(Object.fromEntries(methods))] },
    );
    const reached = async (exchange: string, routingKey: string, headers?: any) => {
      const before = got.items.length;
      await publisher.publish(exchange, routingKey, {}, { headers });
      return (await got.received(before + 1)).slice(before).join();
    };
    return { queue, reached, publisher };
  }

  it('runs the one handler with the narrowest topic binding', async () => {
    const exchange = uniqueName('topic');
    const { queue, reached } = await share({
      all: { exchange },
      created: { exchange, routingKey: 'user.created' },
      user: { exchange, routingKey: ['user.*', 'account.*'] },
      rest: {},
    });
    expect(await observer.consumers(queue)).toBe(1);
    expect(await reached(exchange, 'user.created')).toBe('created');
    expect(await reached(exchange, 'user.deleted')).toBe('user');
    expect(await reached(exchange, 'account.closed')).toBe('user');
    expect(await reached(exchange, 'user.created.twice')).toBe('all');
    expect(await reached(exchange, '')).toBe('all');
    expect(await reached('', queue)).toBe('rest');
  });

  it('tells direct keys, the empty key, CC keys and fanout exchanges apart', async () => {
    const direct = { name: uniqueName('direct'), type: 'direct' };
    const fanout = { name: uniqueName('fanout'), type: 'fanout' };
    const { reached } = await share({
      star: { exchange: direct, routingKey: '*' },
      word: { exchange: direct, routingKey: 'a' },
      empty: { exchange: direct, routingKey: '' },
      fanout: { exchange: fanout },
    });
    expect(await reached(direct.name, '*')).toBe('star');
    expect(await reached(direct.name, 'a')).toBe('word');
    expect(await reached(direct.name, '')).toBe('empty');
    expect(await reached(direct.name, 'unbound', { CC: ['a'] })).toBe('word');
    expect(await reached(fanout.name, 'a')).toBe('fanout');
  });

  it('matches headers as the broker does', async () => {
    const exchange = uniqueName('headers');
    const { reached } = await share({
      pdf: { exchange, match: { format: 'pdf' } },
      large: { exchange, match: { format: 'pdf', size: 3 } },
      zip: { exchange, match: { format: 'zip', signed: null } },
    });
    expect(await reached(exchange, '', { format: 'pdf', size: 1 })).toBe('pdf');
    expect(await reached(exchange, 'key', { format: 'pdf', size: typed('int64', 3) })).toBe('large');
    expect(await reached(exchange, '', { format: 'zip', signed: false })).toBe('zip');

    const either = uniqueName('headers');
    const any = await share({ any: { exchange: either, match: { 'x-match': 'any', a: 1, b: 2 } }, rest: {} });
    expect(await any.reached(either, '', { b: 2 })).toBe('any');
  });

  it('follows declared exchange-to-exchange bindings and alternate exchanges', async () => {
    const [front, eu, us, spill] = ['front', 'eu', 'us', 'spill'].map(uniqueName);
    const topology = {
      exchanges: [
        { name: front, alternateExchange: spill },
        ...[eu, us, spill].map((name) => ({ name, type: 'fanout' })),
      ],
      bindings: [
        { exchange: front, toExchange: eu, routingKey: 'eu.#' },
        { exchange: front, toExchange: us, routingKey: 'us.#' },
      ],
    };
    const { reached } = await share(
      { eu: { exchange: eu }, us: { exchange: us }, spill: { exchange: spill } },
      { topology },
    );
    expect(await reached(front, 'eu.order')).toBe('eu');
    expect(await reached(front, 'us.order')).toBe('us');
    expect(await reached(front, 'asia.order')).toBe('spill');
  });

  it("gives a queue's only handler what came straight, or through another exchange with a matching key", async () => {
    const [exchange, other] = ['own', 'other'].map(uniqueName);
    const { queue, reached, publisher } = await share({ only: { exchange, routingKey: 'a.*' } });
    await observer.channel.assertExchange(other, 'fanout');
    await observer.channel.bindQueue(queue, other, '');

    expect(await reached('', queue)).toBe('only');
    expect(await reached(other, 'a.b')).toBe('only');
    await publisher.publish(other, 'b.b', 1);
    expect((await observer.take(`${queue}.dead`)).properties.headers).toMatchObject({ 'amqp-kit-reason': 'unmatched' });
  });

  it('retries and then parks an unmatched message, without stalling a prefetch of 1', async () => {
    const exchange = uniqueName('topic');
    const options = { exchange, prefetch: 1, retry: { delaysMs: retryDelays(10) } };
    const { queue, reached } = await share({ a: { ...options, routingKey: 'a' }, b: { ...options, routingKey: 'b' } });
    await observer.send('', queue, 1);
    expect(await reached(exchange, 'b')).toBe('b');
    expect((await observer.take(`${queue}.dead`)).properties.headers).toMatchObject({
      'amqp-kit-reason': 'unmatched',
      'amqp-kit-attempt': 2,
    });
  });

  it('brings a retry back to its own handler, with its exchange, key and params', async () => {
    const [exchange, queue] = ['topic', 'retried'].map(uniqueName);
    const got = inbox();
    const retry = { delaysMs: retryDelays(10) };
    const flaky = (_, context) =>
      context.attempt === 1 ? context.retry() : got.add({ ...context, params: context.params });
    const Handlers = handlers({
      rest: [{ queue, retry }, got.add],
      gps: [{ exchange, routingKey: 'truck.{id}.#.{region}', queue, retry }, flaky],
    });
    await startApp(NO_RETRIES, { providers: [Handlers] });
    await observer.send(exchange, 'truck.7.gps.raw.eu', { id: 1 }, { appId: 'device' });

    expect(await got.received(1)).toMatchObject([
      {
        exchange,
        queue,
        routingKey: 'truck.7.gps.raw.eu',
        params: { id: '7', region: 'eu' },
        attempt: 2,
        // Over 1.0, RabbitMQ doesn't tell a dead-lettered message from a redelivered one.
        redelivered: OVER_AMQP10,
        body: Buffer.from('{"id":1}'),
        properties: { appId: 'device' },
      },
    ]);
  });

  it('lets a decorator be repeated, and runs the method once where its bindings overlap', async () => {
    const [exchange, first, second] = ['topic', 'first', 'second'].map(uniqueName);
    const got = inbox();
    class Audit {
      @AmqpSubscribe({ exchange, routingKey: 'a.*', queue: first })
      @AmqpSubscribe({ exchange, routingKey: '*.b', queue: first })
      @AmqpSubscribe({ exchange, routingKey: 'a.b', queue: second })
      record(_payload, context: AmqpContext) {
        got.add(context.queue);
      }
    }
    const { app, publisher, connection } = await startApp(NO_RETRIES, { providers: [Audit] });
    await publisher.publish(exchange, 'a.b', 1);
    await got.received(2);
    expect(Object.keys(connection.stats().subscriptions)).toEqual(['Audit.record', 'Audit.record#2', 'Audit.record#3']);
    await app.close();
    expect(got.items.sort()).toEqual([first, second]);
  });

  it('agrees with the broker on which keys a topic pattern takes', async () => {
    const dotted = (words: string[], seed: number) => [
      ...new Set(
        fc
          .sample(fc.array(fc.constantFrom(...words), { maxLength: 4 }), { seed, numRuns: 70 })
          .map((key) => key.join('.')),
      ),
    ];
    const patterns = ['', '*', '#', '*.#', '#.#', ...dotted(['a', 'b', '', '*', '#'], 1)];
    const keys = [...new Set(['', '.', 'a', ...dotted(['a', 'b', '', '*'], 2)])];
    const exchange = uniqueName('topic');
    const { channel } = observer;
    await channel.assertExchange(exchange, 'topic', { durable: false });
    const got = inbox();
    const queues = [];
    for (const pattern of patterns) {
      const { queue } = await channel.assertQueue('', { exclusive: true, durable: false });
      await channel.bindQueue(queue, exchange, pattern);
      await channel.consume(queue, (message) => got.add([pattern, message.fields.routingKey]), { noAck: true });
      queues.push(queue);
    }
    for (const key of keys) channel.publish(exchange, key, Buffer.alloc(0));
    for (const queue of queues) channel.publish('', queue, Buffer.alloc(0));
    const isLast = ([, key]) => queues.includes(key);
    while (got.items.filter(isLast).length < queues.length) await got.received(got.items.length + 1);

    const routed = got.items.filter((pair) => !isLast(pair));
    const trie = new PatternTrie<string>();
    for (const pattern of patterns) trie.add(parsePattern(pattern), pattern);
    for (const key of keys) {
      const expected = [key, new Set(routed.filter((pair) => pair[1] === key).map(([pattern]) => pattern))];
      const found: string[] = [];
      trie.collect(key, found);
      expect([key, new Set(found)]).toEqual(expected);
      expect([key, new Set(patterns.filter((pattern) => align(parsePattern(pattern), wordsOf(key))))]).toEqual(
        expected,
      );
    }
  });
});

import fc from 'fast-check';
import { typed } from '../../libs/core/field-value.js';
import { bindingSpec, exchangeSpec, queueSpec } from '../conformance/scene.js';
import { until } from '../support/wait.js';
import { describeRabbitMq4, seen, send, useTwins, type Side } from './twins.js';

/** Fixed, so that every run is the same. `TEST_SEED` and `TEST_RUNS` explore further. */
const sampling = (numRuns: number) => ({
  seed: Number(process.env.TEST_SEED ?? 2026),
  numRuns: Number(process.env.TEST_RUNS ?? numRuns),
  // A run on a real broker is too slow to shrink.
  endOnFailure: true,
});
const TIMEOUT_MS = process.env.TEST_RUNS ? 3_600_000 : 120_000;

const [EXCHANGES, QUEUES] = [4, 4];
const sometimes = <T>(value: fc.Arbitrary<T>) => fc.oneof(fc.constant(undefined), fc.constant(undefined), value);
const index = (count: number) => fc.noBias(fc.nat(count - 1));
const keyOf = (...words: string[]) => fc.array(fc.constantFrom(...words), { maxLength: 3 }).map((key) => key.join('.'));
const routingKey = keyOf('a', 'a', 'b', 'b', '', '*');
const value = fc.constantFrom('1', 1, 1, typed('int8', 1), typed('double', 1), 2, true, null, Buffer.from('1'));
const headers = fc.dictionary(fc.constantFrom('p', 'q', 'x-r'), value, { noNullPrototype: true });

const topologies = fc.record({
  exchanges: fc.array(
    fc.record({
      type: fc.constantFrom('direct', 'topic', 'topic', 'fanout', 'headers'),
      // One past the end is an exchange that doesn't exist.
      alternate: sometimes(index(EXCHANGES + 1)),
    }),
    { minLength: EXCHANGES, maxLength: EXCHANGES },
  ),
  // A funnel keeps nothing, and dead-letters all that it gets.
  funnels: fc.array(
    fc.record({
      by: fc.constantFrom('x-max-length', 'x-message-ttl'),
      to: index(EXCHANGES + 1),
      key: sometimes(routingKey),
    }),
    { maxLength: 2 },
  ),
  bindings: fc.array(
    fc.record({
      source: index(EXCHANGES),
      toExchange: fc.constantFrom(false, false, true),
      destination: index(QUEUES),
      key: keyOf('a', 'b', '', '*', '#', '#'),
      headers,
      match: fc.constantFrom(undefined, 'all', 'any', 'all-with-x', 'any-with-x'),
    }),
    { minLength: 5, maxLength: 14, size: 'max' },
  ),
  messages: fc.array(
    fc.record({
      exchange: index(EXCHANGES),
      key: routingKey,
      headers,
      CC: sometimes(fc.array(routingKey, { maxLength: 2 })),
      BCC: sometimes(fc.array(routingKey, { maxLength: 2 })),
      expiration: sometimes(fc.constant('600000')),
    }),
    { minLength: 25, maxLength: 25 },
  ),
});

const queues = fc.record({
  args: fc.oneof(
    fc.record({
      'x-max-priority': sometimes(fc.constantFrom(1, 3, 9)),
      'x-max-length': sometimes(fc.nat(8)),
      'x-max-length-bytes': sometimes(fc.nat(30)),
      'x-overflow': fc.constantFrom(undefined, 'drop-head', 'reject-publish', 'reject-publish-dlx'),
    }),
    // With reject-publish, how far a quorum queue overshoots depends on timing.
    fc.record({ 'x-queue-type': fc.constant('quorum'), 'x-max-length': sometimes(fc.nat(8)) }),
  ),
  messages: fc.array(fc.record({ priority: sometimes(fc.nat(10)), padding: fc.nat(4) }), {
    minLength: 12,
    maxLength: 12,
  }),
});

describeRabbitMq4('the in-memory broker, beside RabbitMQ', () => {
  const { broker, rabbit, double, scratchName, cleanUp } = useTwins();

  /** Dead letters take a moment, so RabbitMQ gets the time to have as many as the double. */
  async function expectSameContents(names: string[], inOrder: boolean): Promise<number> {
    await broker.idle();
    let total = 0;
    for (const name of names) {
      const count = broker.queue(name).messages.length;
      const arrived = async () => (await rabbit.admin.findQueue(name))!.messages >= count;
      await until(arrived, `${count} messages`).catch(() => undefined);
      const contents = async (side: Side) => {
        const messages = (await side.drain(name)).map(seen);
        const identity = (message: any) => `${message.body} ${message['x-death']?.map(({ queue }) => queue)}`;
        return inOrder ? messages : messages.sort((a, b) => identity(a).localeCompare(identity(b)));
      };
      expect(await contents(double)).toEqual(await contents(rabbit));
      total += count;
    }
    return total;
  }

  it(
    'routes and dead-letters through random topologies alike',
    async () => {
      const tally = { stored: 0, unroutable: 0 };
      const property = fc.asyncProperty(topologies, async ({ exchanges, funnels, bindings, messages }) => {
        const exchange = Array.from({ length: EXCHANGES + 1 }, () => scratchName('Exchange'));
        const queue = Array.from({ length: QUEUES }, () => scratchName('Queue'));
        async function play(side: Side) {
          for (const [at, { type, alternate }] of exchanges.entries()) {
            const args = { 'alternate-exchange': exchange[alternate!] };
            await side.admin.declareExchange(exchangeSpec({ name: exchange[at], type, arguments: args }));
          }
          for (const [at, name] of queue.entries()) {
            const { by, to, key } = funnels[at] ?? {};
            const args = by && { [by]: 0, 'x-dead-letter-exchange': exchange[to], 'x-dead-letter-routing-key': key };
            await side.admin.declareQueue(queueSpec({ name, arguments: args ?? {} }));
          }
          for (const { source, toExchange, destination, key, headers, match } of bindings) {
            await side.admin.bind(
              bindingSpec(exchange[source], (toExchange ? exchange : queue)[destination], {
                destinationType: toExchange ? 'exchange' : 'queue',
                routingKey: key,
                arguments: { ...headers, 'x-match': match },
              }),
            );
          }
          const senders = await Promise.all(exchanges.map((_, at) => side.sender(exchange[at])));
          const outcomes = await Promise.all(
            messages.map(({ exchange, key, headers, CC, BCC, expiration }, at) =>
              send(senders[exchange], key, {
                body: `${at}`,
                properties: { expiration, headers: { ...headers, CC, BCC } },
              }),
            ),
          );
          await Promise.all(senders.map((sender) => sender.close()));
          return outcomes;
        }

        const [expected, actual] = await Promise.all([play(rabbit), play(double)]);

        expect(actual).toEqual(expected);
        tally.unroutable += expected.filter((outcome) => outcome === 'unroutable').length;
        tally.stored += await expectSameContents(queue.slice(funnels.length), false);
      });

      await fc.assert(property.afterEach(cleanUp), sampling(25));

      expect(Math.min(tally.stored, tally.unroutable)).toBeGreaterThan(100);
    },
    TIMEOUT_MS,
  );

  it(
    'orders, drops and refuses alike under random priorities and limits',
    async () => {
      const property = fc.asyncProperty(queues, async ({ args, messages }) => {
        const [name, dead] = [scratchName('Queue'), scratchName('Queue')];
        async function play(side: Side) {
          await side.admin.declareQueue(queueSpec({ name: dead }));
          const deadLetters = { 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
          await side.admin.declareQueue(queueSpec({ name, arguments: { ...args, ...deadLetters } }));
          const sender = await side.sender();
          const outcomes: string[] = [];
          for (const [at, { priority, padding }] of messages.entries()) {
            outcomes.push(await send(sender, name, { body: at + ' '.repeat(padding), properties: { priority } }));
          }
          await sender.close();
          return outcomes;
        }

        const [expected, actual] = await Promise.all([play(rabbit), play(double)]);

        expect(actual).toEqual(expected);
        await expectSameContents([name], true);
        await expectSameContents([dead], false);
      });

      await fc.assert(property.afterEach(cleanUp), sampling(15));
    },
    TIMEOUT_MS,
  );
});

import type { ReceiverOptions } from '../../libs/core/driver.js';
import { AmqpError } from '../../libs/core/errors.js';
import { typed, type FieldTable } from '../../libs/core/field-value.js';
import type { QueueSpec } from '../../libs/core/topology.js';
import { bindingSpec, exchangeSpec, queueSpec, QUORUM } from '../conformance/scene.js';
import { cleanedUp, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { describeRabbitMq4, seen, send, useTwins, type Side } from './twins.js';

type Attempt = (side: Side, name: string) => Promise<unknown>;

const STREAM = { 'x-queue-type': 'stream' };
const TEN_YEARS_MS = 315_360_000_000;
const LONG = 'é'.repeat(128);

/** For each argument a good value, then doubtful ones. */
const ARGUMENTS = {
  'x-expires': [600_000, 0, '1', TEN_YEARS_MS + 1],
  'x-message-ttl': [600_000, -1, 1.5, typed('double', 1), typed('uint8', 1), TEN_YEARS_MS + 1, null],
  'x-dead-letter-exchange': ['dead', 1],
  'x-dead-letter-routing-key': ['key'],
  'x-dead-letter-strategy': ['at-most-once', 'never'],
  'x-max-length': [5, -1, '5'],
  'x-max-length-bytes': [5_000_000, -1],
  'x-max-in-memory-length': [5, -1],
  'x-max-in-memory-bytes': [5, -1],
  'x-max-priority': [5, 256, -1],
  'x-overflow': ['reject-publish', 'reject-publish-dlx', 'explode', 1],
  'x-queue-mode': ['lazy', 'eager'],
  'x-queue-version': [2, 3],
  'x-single-active-consumer': [true, 'true'],
  'x-quorum-initial-group-size': [1, 0],
  'x-delivery-limit': [5, -1],
  'x-max-age': ['1h', '1d', '0s', 5],
  'x-stream-max-segment-size-bytes': [5_000_000, -1],
  'x-stream-filter-size-bytes': [32],
  'x-initial-cluster-size': [1, 0],
  'x-queue-leader-locator': ['balanced', 'nearest'],
  'x-unknown': [1],
};

const queue = (side: Side, name: string, args: FieldTable = {}, flags: Partial<QueueSpec> = {}) =>
  side.admin.declareQueue(queueSpec({ name, arguments: args, ...flags }));
const exchange = (side: Side, name: string, changes = {}) =>
  side.admin.declareExchange(exchangeSpec({ name, ...changes }));
const consume = (side: Side, name: string, options: Partial<ReceiverOptions> = {}) =>
  side.connection
    .openReceiver({ queue: name, prefetch: 1, onDelivery: () => undefined, ...options })
    .then(() => 'open');
const redeclared =
  (first: Partial<QueueSpec>, second: Partial<QueueSpec>): Attempt =>
  (side, name) =>
    queue(side, name, {}, first).then(() => queue(side, name, {}, second));
const otherExchange =
  (changes: object): Attempt =>
  (side, name) =>
    exchange(side, name).then(() => exchange(side, name, changes));
const consumers =
  (args: FieldTable, ...all: Partial<ReceiverOptions>[]): Attempt =>
  async (side, name) => {
    await queue(side, name, args);
    for (const options of all) await consume(side, name, options);
  };
const published =
  (message: object): Attempt =>
  async (side, name) =>
    send(await side.sender(), name, message);
const fromElsewhere =
  (attempt: (other: any, name: string) => Promise<unknown>): Attempt =>
  async (side, name) => {
    await queue(side, name, {}, { exclusive: true });
    return attempt((await side.connect()).topology, name);
  };

const ATTEMPTS: Record<string, Attempt> = {
  'a queue under amq.': (side, name) => queue(side, `amq.${name}`),
  'a queue with an over-long name': (side) => queue(side, LONG),
  'a queue with a newline in its name': (side, name) => queue(side, `${name}\r\n`),
  'a queue of an unknown type': (side, name) => queue(side, name, { 'x-queue-type': 'heap' }),
  'an argument that the wire lacks': (side, name) => queue(side, name, { ratio: NaN }),
  'a transient quorum queue': (side, name) => queue(side, name, QUORUM, { durable: false }),
  'an exclusive quorum queue': (side, name) => queue(side, name, QUORUM, { exclusive: true }),
  'an auto-delete stream': (side, name) => queue(side, name, STREAM, { autoDelete: true }),
  'a quorum queue with no name': (side) => queue(side, '', QUORUM),
  'a queue again, transient': redeclared({}, { durable: false }),
  'a queue again, auto-delete': redeclared({}, { autoDelete: true }),
  'a queue again, exclusive': redeclared({}, { exclusive: true }),
  'an exclusive queue again, shared': redeclared({ exclusive: true }, {}),
  'an exclusive queue again, transient': redeclared({ exclusive: true }, { exclusive: true, durable: false }),
  'a queue again, as a quorum queue': redeclared({}, { arguments: QUORUM }),
  'a queue again, naming its type': redeclared({}, { arguments: { 'x-queue-type': 'classic' } }),
  'a quorum queue again, naming no type': redeclared({ arguments: QUORUM }, {}),
  'a queue again, with a wider integer': redeclared(
    { arguments: { 'x-max-length': typed('int8', 5) } },
    { arguments: { 'x-max-length': 5n } },
  ),
  "looking at another's exclusive queue": fromElsewhere((other, name) => other.findQueue(name)),
  "deleting another's exclusive queue": fromElsewhere((other, name) => other.deleteQueue(name)),
  "purging another's exclusive queue": fromElsewhere((other, name) => other.purgeQueue(name)),
  "binding another's exclusive queue": fromElsewhere((other, name) => other.bind(bindingSpec('amq.topic', name))),
  'deleting a missing queue': (side, name) => side.admin.deleteQueue(name),
  'purging a stream': (side, name) => queue(side, name, STREAM).then(() => side.admin.purgeQueue(name)),
  'browsing a stream': (side, name) => queue(side, name, STREAM).then(() => side.drain(name)),

  'an exchange under amq.': (side, name) => exchange(side, `amq.${name}`),
  'an exchange with an over-long name': (side) => exchange(side, LONG),
  'an exchange of an unknown type': (side, name) => exchange(side, name, { type: 'constructor' }),
  'the default exchange': (side) => exchange(side, '', { type: 'direct' }),
  'a built-in exchange as it is': (side) => exchange(side, 'amq.topic'),
  'a built-in exchange as another type': (side) => exchange(side, 'amq.fanout'),
  'the types of the built-in exchanges': (side) =>
    Promise.all(
      ['direct', 'fanout', 'topic', 'headers', 'match', 'rabbitmq.trace'].map((name) =>
        side.admin.findExchange(`amq.${name}`),
      ),
    ),
  'an alternate exchange that is no name': (side, name) =>
    exchange(side, name, { arguments: { 'alternate-exchange': 1 } }),
  'an exchange again, of another type': otherExchange({ type: 'direct' }),
  'an exchange again, transient': otherExchange({ durable: false }),
  'an exchange again, auto-delete': otherExchange({ autoDelete: true }),
  'an exchange again, internal': otherExchange({ internal: true }),
  'an exchange again, with an alternate': otherExchange({ arguments: { 'alternate-exchange': 'other' } }),
  'an exchange again, with an unknown argument': otherExchange({ arguments: { colour: 'red' } }),

  'a binding from the default exchange': (side, name) =>
    queue(side, name).then(() => side.admin.bind(bindingSpec('', name))),
  'a binding to the default exchange': (side) =>
    side.admin.bind(bindingSpec('amq.topic', '', { destinationType: 'exchange' })),
  'a binding to a missing exchange': (side, name) =>
    side.admin.bind(bindingSpec('amq.topic', name, { destinationType: 'exchange' })),
  'a binding with an over-long key': (side, name) =>
    side.admin.bind(bindingSpec('amq.topic', name, { routingKey: LONG })),
  'a binding with an unknown x-match': async (side, name) => {
    await Promise.all([queue(side, name), exchange(side, name, { type: 'headers' })]);
    await side.admin.bind(bindingSpec(name, name, { arguments: { 'x-match': 'some' } }));
  },

  'a consumer behind an exclusive one': consumers({}, { exclusive: true }, {}),
  'an exclusive consumer behind another': consumers({}, {}, { exclusive: true }),
  'two exclusive consumers of a quorum queue': consumers(QUORUM, { exclusive: true }, { exclusive: true }),
  'an exclusive single active consumer': consumers({ 'x-single-active-consumer': true }, { exclusive: true }),
  'an offset in a classic queue': consumers({}, { stream: { from: 'first' } }),
  'an offset in a quorum queue': consumers(QUORUM, { stream: { from: 'first' } }),
  'a stream without a prefetch': consumers(STREAM, { prefetch: 0, stream: { from: 'first' } }),
  'a stream with a consumer priority': consumers(STREAM, { priority: 1, stream: { from: 'first' } }),

  "a message with another user's id": published({ properties: { userId: 'someone else' } }),
  'a message with a function as a header': published({ properties: { headers: { call: () => 1 } } }),
  'a message with an over-long header name': published({ properties: { headers: { [LONG]: 1 } } }),
  'a message with numbers in CC': published({ properties: { headers: { CC: [1] } } }),
  'a message to an internal exchange': async (side, name) => {
    await exchange(side, name, { internal: true });
    return send(await side.sender(name), 'key');
  },
  'a reply to a caller that has gone': async (side) =>
    send(await side.sender(), 'amq.rabbitmq.reply-to.gone', { mandatory: false }),
};

describeRabbitMq4('the in-memory broker, beside RabbitMQ', () => {
  const { rabbit, double, scratchName } = useTwins();

  async function outcomes(attempt: Attempt, name = uniqueName('subject')) {
    const on = async (side: Side) =>
      attempt(await side.open(), name).then(
        (result) => ({ result }),
        (error) => {
          if (!(error instanceof AmqpError)) throw error;
          return { code: error.code, replyCode: error.replyCode };
        },
      );
    const [expected, actual] = await Promise.all([on(rabbit), on(double)]);
    return { expected, actual };
  }

  it.each(Object.keys(ATTEMPTS))('answers alike to %s', async (title) => {
    const { expected, actual } = await outcomes(ATTEMPTS[title]);

    expect(actual).toEqual(expected);
  });

  it.each(['classic', 'quorum', 'stream'])(
    'takes, refuses and compares the same arguments on a %s queue',
    async (type) => {
      const existing = scratchName('Queue');
      await outcomes((side) => queue(side, existing, { 'x-queue-type': type }), existing);
      const differences: unknown[] = [];

      for (const [argument, values] of Object.entries(ARGUMENTS)) {
        for (const [name, value] of [[existing, values[0]], ...values.map((value) => [undefined, value])] as any) {
          const declare: Attempt = (side, chosen) => queue(side, chosen, { 'x-queue-type': type, [argument]: value });
          const { expected, actual } = await outcomes(declare, name ?? scratchName('Queue'));
          if (JSON.stringify(actual) !== JSON.stringify(expected))
            differences.push(JSON.stringify({ argument, value, again: name === existing, expected, actual }));
        }
      }

      expect(differences).toEqual([]);
    },
    120_000,
  );

  it('counts deliveries alike, and dead-letters at the limit with the same history', async () => {
    const { expected, actual } = await outcomes(async (side, name) => {
      const dead = await queue(side, cleanedUp(`${name}.dead`));
      const args = { 'x-delivery-limit': 2, 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': dead };
      await queue(side, name, { ...QUORUM, ...args });
      const deliveries: unknown[] = [];
      await consume(side, name, {
        onDelivery: (delivery) => deliveries.push(seen(delivery)) && delivery.settle('release'),
      });
      await send(await side.sender(), name);
      await until(async () => (await side.admin.findQueue(dead))!.messages, 'the dead letter');
      return [...deliveries, ...(await side.drain(dead)).map(seen)];
    });

    expect(actual).toEqual(expected);
    expect(actual).toHaveProperty('result.length', 4);
  });

  it('lets a rejected message go round alike, and counts its deaths', async () => {
    const { expected, actual } = await outcomes(async (side, name) => {
      const to = (key: string) => ({ 'x-dead-letter-exchange': '', 'x-dead-letter-routing-key': key });
      await queue(side, name, to(await queue(side, cleanedUp(`${name}.wait`), { ...to(name), 'x-message-ttl': 1 })));
      const deliveries: unknown[] = [];
      await consume(side, name, {
        onDelivery: (delivery) => delivery.settle(deliveries.push(seen(delivery)) < 3 ? 'reject' : 'accept'),
      });
      await send(await side.sender(), name, { properties: { expiration: '600000' } });
      return until(() => deliveries.length === 3 && deliveries, 'three deliveries');
    });

    expect(actual).toEqual(expected);
  });

  it('reads a stream alike from an offset, less the headers that a stream loses', async () => {
    const { expected, actual } = await outcomes(async (side, name) => {
      await queue(side, name, STREAM);
      const sender = await side.sender();
      const headers = { kept: 1, list: [1], table: { a: 1 }, 'x-list': ['a'] };
      for (const body of 'abc') await send(sender, name, { body, properties: { headers, deliveryMode: 2 } });
      const deliveries: unknown[] = [];
      await consume(side, name, {
        stream: { from: 1n },
        onDelivery: (delivery) => deliveries.push(seen(delivery)) && delivery.settle('accept'),
      });
      return until(() => deliveries.length === 2 && deliveries, 'two deliveries');
    });

    expect(actual).toEqual(expected);
  });
});

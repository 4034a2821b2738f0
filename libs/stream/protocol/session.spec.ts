import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { answer, chunk, frame, listOf, message, text, u16, u32, u64, u8 } from '../../../test/stream/frames.js';
import { resolveConnectOptions } from '../../core/connection-settings.js';
import type { Delivery } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import { FILTER_HEADER } from '../../core/stream.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import type { Transport } from '../../wire/transport.js';
import { BUILT_IN_CODECS } from '../codec/compression.js';
import { FrameParser } from '../codec/frame-parser.js';
import { Publisher, type PublisherOptions } from './publisher.js';
import { Session } from './session.js';
import { Subscription, type SubscriptionOptions } from './subscription.js';

const [options] = resolveConnectOptions('rabbitmq-stream://broker.invalid', {}, ['rabbitmq-stream']);

/** A session with no socket. `turn()` is one turn of the event loop, with a node that agrees to everything. */
function rig(version?: string) {
  const writer = new ByteWriter();
  const deadlines = new Set<() => void>();
  const transport = {
    congested: false,
    writer: () => writer,
    deadline: (_: number, expire: () => void) => (deadlines.add(expire), () => deadlines.delete(expire)),
    ...Object.fromEntries(['commit', 'requestFlush', 'startHeartbeats', 'shutDown'].map((name) => [name, () => {}])),
  };
  const session = new Session(transport as unknown as Transport, options);
  const sent: Buffer[] = [];
  const receive = (...frames: Buffer[]) => frames.forEach((bytes) => session.onData(bytes, bytes.length));
  const parser = new FrameParser((buffer, start, end) => {
    sent.push(buffer.subarray(start, end));
    receive(answer(sent.at(-1)!, { host: 'node', port: 1, version }));
  }, 8192 - 4);
  async function turn() {
    await nextTurn();
    session.onFlush();
    const written = Buffer.from(writer.written());
    writer.length = 0;
    parser.push(written, written.length);
  }
  async function complete<T>(work: Promise<T>): Promise<T> {
    let done = false;
    void Promise.allSettled([work]).then(() => (done = true));
    for (let turns = 0; turns < 20 && !done; turns++) await turn();
    return work;
  }
  const sentWith = (key: number) => sent.filter((one) => one.readUInt16BE(0) === key);
  return { session, receive, turn, complete, sentWith, deadlines };
}

async function opened() {
  const made = rig();
  await made.complete(made.session.opened);
  return made;
}

async function subscribed(changes: Partial<SubscriptionOptions> = {}) {
  const made = await opened();
  const deliveries: Delivery[] = [];
  const subscription = new Subscription(made.session, {
    ...{ stream: 's', from: 'first', isPartition: false, prefetch: 100, codecs: BUILT_IN_CODECS },
    onDelivery: (delivery) => deliveries.push(delivery),
    ...changes,
  });
  await made.complete(subscription.start());
  const credit = () => made.sentWith(0x09).reduce((sum, one) => sum + one.readUInt16BE(5), 0);
  return { ...made, subscription, deliveries, credit, offsets: () => deliveries.map(({ offset }) => Number(offset)) };
}

async function publishing(changes: Partial<PublisherOptions> = {}) {
  const made = await opened();
  const publisher = new Publisher(made.session, {
    stream: 's',
    producer: undefined,
    subEntries: undefined,
    onWritable() {},
    ...changes,
  });
  await made.complete(publisher.start());
  const outcomes: string[] = [];
  const send = (body: string, headers = {}) =>
    publisher.send(
      's',
      { body, properties: { headers }, mandatory: true },
      { onOutcome: (outcome) => outcomes.push(`${body} ${outcome}`) },
    );
  return { ...made, publisher, outcomes, send };
}

const deliver = (offset: number, count: number, body = 'm') =>
  frame(0x08, u8(0), chunk(offset, Array(count).fill(message(body))));
const confirm = (...ids: number[]) => frame(0x03, u8(0), listOf(ids.map(u64)));
const publishError = (id: number, code: number) => frame(0x04, u8(0), u32(1), u64(id), u16(code));
const consumerUpdate = (active: number) => frame(0x1a, u32(77), u8(0), u8(active));

describe('a session', () => {
  it('refuses a broker that would ignore filters', async () => {
    const { session, complete } = rig('3.12.14');

    await expect(complete(session.opened)).rejects.toThrow(/needs 3.13 or later/);
  });

  it('suspects the port when an AMQP listener answers', async () => {
    const { session, receive } = rig();

    receive(Buffer.from('AMQP\0\0\x09\x01'));

    await expect(session.opened).rejects.toThrow(/port of the stream plugin/);
  });

  it("answers the broker's close, and passes on its reason", async () => {
    const { session, receive, turn, sentWith } = await opened();

    receive(frame(0x16, u32(5), u16(1), text('maintenance')));
    await turn();

    expect(await session.closed).toMatchObject({ code: 'CONNECTION_LOST', replyText: 'maintenance' });
    expect(sentWith(0x8016)).toHaveLength(1);
  });

  it('ends when a request goes unanswered, and leaves no deadline behind', async () => {
    const { session, deadlines } = await opened();
    const calls = ['a', 'b'].map((stream) => session.calls.make('delete', { stream }, 'delete'));

    [...deadlines][0]();

    for (const call of calls) await expect(call).rejects.toMatchObject({ code: 'CONNECTION_LOST' });
    expect(deadlines.size).toBe(0);
  });

  it('goes on or ends with a typed error, whatever is changed in what it receives', async () => {
    const changes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
    const frames = [
      deliver(0, 2),
      confirm(1),
      publishError(2, 0x11),
      consumerUpdate(1),
      frame(0x10, u16(6), text('x')),
    ];
    await fc.assert(
      fc.asyncProperty(changes, async (given) => {
        const { session, subscription, receive, turn, complete } = await subscribed();
        const publisher = new Publisher(session, {
          stream: 's',
          producer: undefined,
          subEntries: undefined,
          onWritable() {},
        });
        await complete(publisher.start());
        const input = Buffer.concat(frames);
        for (const [at, value] of given) input[at % input.length] = value;

        receive(input);
        await turn();
        session.end(undefined);

        for (const error of await Promise.all([session, subscription, publisher].map(({ closed }) => closed))) {
          expect(error === undefined || error instanceof AmqpError).toBe(true);
          // A slip of the parser's would be passed on as the cause.
          expect(error?.cause === undefined || error.cause instanceof AmqpError).toBe(true);
        }
      }),
      { numRuns: 200 },
    );
  });
});

describe('a subscription', () => {
  it('drops the records of the first chunk that lie below the offset asked for', async () => {
    const { receive, turn, offsets } = await subscribed({ from: 45n });

    receive(deliver(32, 16));
    await turn();

    expect(offsets()).toEqual([45, 46, 47]);
  });

  it('grants credit as handlers finish, not as chunks arrive', async () => {
    const { receive, turn, deliveries, credit } = await subscribed({ prefetch: 2 });
    const large = 'x'.repeat(400_000);

    receive(deliver(0, 3, large), deliver(3, 3, large));
    await turn();
    await turn();
    expect([deliveries.length, credit()]).toEqual([2, 0]);

    deliveries[0].settle('accept');
    await turn();
    expect([deliveries.length, credit()]).toEqual([3, 1]);
  });

  it('asks for more chunks at a time when they are small', async () => {
    const { receive, turn, credit } = await subscribed();

    receive(deliver(0, 1));
    await turn();

    expect(credit()).toBe(15);
  });

  it('hands a large chunk to a handler that settles at once, without recursion', async () => {
    let count = 0;
    const onDelivery = (delivery: Delivery) => void (count++, delivery.settle('accept'));
    const { receive, turn } = await subscribed({ prefetch: 1, onDelivery });

    receive(deliver(0, 20_000));
    await turn();

    expect(count).toBe(20_000);
  });

  it.each([
    ['a chunk that fails its CRC check', [deliver(0, 1).fill(0, 60)]],
    ['chunks beyond its credit', [deliver(0, 1), deliver(1, 1), deliver(2, 1)]],
  ])('ends alone on %s', async (_what, frames) => {
    const { session, subscription, receive, complete, deliveries } = await subscribed();

    receive(...frames);

    expect(await complete(subscription.closed)).toMatchObject({ code: 'PROTOCOL_ERROR' });
    expect([deliveries, session.open]).toEqual([[], true]);
  });

  it('delivers nothing after stop(), and keeps its turn until it closes', async () => {
    const { subscription, receive, turn, complete, deliveries, sentWith } = await subscribed({ prefetch: 1 });
    receive(deliver(0, 5));

    await complete(subscription.stop());
    expect(deliveries[0].settle('accept')).toBe(true);
    await turn();
    expect([deliveries.length, sentWith(0x0c).length]).toEqual([1, 0]);

    await complete(subscription.close());
    expect(sentWith(0x0c)).toHaveLength(1);
  });

  it('asks for its place at every turn, and lets the next one start only when it has left', async () => {
    let leave!: () => void;
    const places = [6n, 20n];
    const turns = {
      group: 'g',
      onTurn: async () => places.shift()!,
      onLeave: () => new Promise<void>((done) => (leave = done)),
    };
    const { receive, turn, sentWith, deliveries, offsets } = await subscribed({ turns, prefetch: 1 });
    const answers = () => sentWith(0x801a).map((one) => one.subarray(10));
    receive(consumerUpdate(1));
    await turn();
    receive(deliver(4, 4));
    await turn();

    receive(consumerUpdate(0), consumerUpdate(1));
    await turn();
    deliveries[0].settle('accept');
    await turn();
    expect(answers()).toEqual([Buffer.concat([u16(4), u64(6)])]);

    leave();
    await turn();
    receive(deliver(18, 4));
    await turn();
    expect(answers().slice(1)).toEqual([u16(0), Buffer.concat([u16(4), u64(20)])]);
    expect(offsets()).toEqual([6, 20]);
  });

  it('answers before it unsubscribes and never after, when its id may be another one’s', async () => {
    let find!: (place: bigint) => void;
    const turns = { group: 'g', onTurn: () => new Promise<bigint>((done) => (find = done)), onLeave: async () => {} };
    const { subscription, receive, turn, complete, sentWith } = await subscribed({ turns });
    const answers = () => sentWith(0x801a).map((one) => one.subarray(10));
    receive(consumerUpdate(1));
    await turn();

    await complete(subscription.close());
    expect(answers()).toEqual([u16(0)]);

    find(6n);
    await turn();
    expect(answers()).toEqual([u16(0)]);
  });

  it('ends with the error that kept it from finding its place', async () => {
    const failure = new AmqpError('TIMEOUT', 'the store is down');
    const turns = { group: 'g', onTurn: () => Promise.reject(failure), onLeave: async () => {} };
    const { subscription, receive, complete } = await subscribed({ turns });

    receive(consumerUpdate(1));

    expect(await complete(subscription.closed)).toBe(failure);
  });
});

describe('a publisher', () => {
  it('puts one turn into one frame, and starts another where the version changes', async () => {
    const { send, turn, sentWith } = await publishing();

    for (const filter of [undefined, undefined, 'eu', 'us', 'eu', undefined]) send('m', { [FILTER_HEADER]: filter });
    await turn();

    const versionsAndCounts = sentWith(0x02).map((one) => `v${one.readUInt16BE(2)} × ${one.readUInt32BE(5)}`);
    expect(versionsAndCounts).toEqual(['v1 × 2', 'v2 × 3', 'v1 × 1']);
  });

  it('settles each message once, in whatever order and however often outcomes come', async () => {
    const { send, receive, outcomes, session } = await publishing();
    for (const body of 'abcd') send(body);

    receive(confirm(3, 3, 99), publishError(1, 0x11), confirm(1));
    session.end(undefined);

    expect(outcomes).toEqual(['c confirmed', 'a rejected', 'b unknown', 'd unknown']);
  });

  it.each([
    ['drops the publisher', publishError(1, 0x12)],
    ['says that the stream has changed', frame(0x10, u16(6), text('s'))],
  ])('ends with unknown outcomes, fit for a resend, when the broker %s', async (_what, news) => {
    const { send, receive, complete, outcomes, publisher } = await publishing();
    send('a');

    receive(news);

    expect(await complete(publisher.closed)).toMatchObject({ code: 'CONNECTION_LOST' });
    expect(outcomes).toEqual(['a unknown']);
  });

  it('settles a whole sub-entry with one confirm', async () => {
    const { send, receive, turn, outcomes } = await publishing({
      subEntries: { size: 2, compression: 'gzip', codec: BUILT_IN_CODECS.gzip! },
    });
    for (const body of 'abc') send(body);
    await turn();

    receive(confirm(1));

    expect(outcomes).toEqual(['a confirmed', 'b confirmed']);
  });
});

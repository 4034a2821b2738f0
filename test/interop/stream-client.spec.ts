/** One stream, written and read by our stream driver, our 0-9-1 driver and rabbitmq-stream-js-client. */
import fc from 'fast-check';
import { type Client, connect as connectPeer, Offset } from 'rabbitmq-stream-js-client';
import { CompressionType } from 'rabbitmq-stream-js-client/dist/compression.js';
import { murmur32 } from 'rabbitmq-stream-js-client/dist/hash/murmur32.js';
import type { Message } from 'rabbitmq-stream-js-client/dist/publisher.js';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import type { DriverConnection } from '../../libs/core/driver.js';
import { typed } from '../../libs/core/field-value.js';
import type { MessageProperties } from '../../libs/core/message.js';
import { partitionIndex } from '../../libs/stream/codec/partitioning.js';
import { bodiesOf, numbered } from '../conformance/scene.js';
import { connect, connectWith, contentsOf, newStream, newSuperStream, read, write } from '../stream/scene.js';
import { brokerUrl } from '../support/broker.js';
import { describeStreams, streamUrl } from '../support/streams.js';
import { until } from '../support/wait.js';

const BODY = 'grüße 🚚';
const SENT_AT = new Date('2030-01-02T03:04:05Z');
const LABELS = { messageId: 'id-1', correlationId: 'c-1', contentType: 'text/plain', contentEncoding: 'identity' };
const HEADERS = { region: 'eu', count: 70_000 };
/** What all three can say, in our words and in the peer's. */
const OURS: MessageProperties = { ...LABELS, timestamp: SENT_AT, appId: 'fleet', headers: HEADERS };
const THEIRS = {
  messageProperties: { ...LABELS, creationTime: SENT_AT, groupId: 'fleet' },
  applicationProperties: HEADERS,
};

it('hashes any key as the peer does', () => {
  const keys = fc.string({ unit: 'grapheme', size: 'medium' });
  fc.assert(
    fc.property(
      keys,
      fc.integer({ min: 1, max: 2 ** 32 }),
      (key, count) => partitionIndex(key, count) === murmur32(key) % count,
    ),
  );
});

describeStreams('a stream shared with other clients', () => {
  let peer: Client;
  let stream: string;
  let drivers: Record<string, DriverConnection>;

  beforeEach(async () => {
    const { hostname, port, username, password, pathname } = new URL(streamUrl);
    const [user, secret, vhost] = [username, password, pathname.slice(1)].map(decodeURIComponent);
    peer = await connectPeer({ hostname, port: Number(port), username: user, password: secret, vhost: vhost || '/' });
    drivers = { stream: await connect(), '0-9-1': await connectWith(amqp091(), brokerUrl) };
    stream = await newStream(drivers.stream);
  });
  afterEach(() => peer.close());

  async function peerReads(count: number): Promise<Message[]> {
    const messages: Message[] = [];
    await peer.declareConsumer({ stream, offset: Offset.first() }, (message) => void messages.push(message));
    return until(() => messages.length >= count && messages, `${count} messages at the peer`);
  }

  async function firstVia(driver: string) {
    const { deliveries } = await read(drivers[driver], stream);
    return until(() => deliveries[0], 'a message');
  }

  it.each(['stream', '0-9-1', 'peer'])(
    'carries what the %s side writes to all three, with its properties',
    async (writer) => {
      if (writer === 'peer') await (await peer.declarePublisher({ stream })).send(Buffer.from(BODY), THEIRS);
      else await write(drivers[writer], stream, [{ body: BODY, properties: OURS }]);

      for (const reader of ['stream', '0-9-1']) {
        const { body, properties, offset, defect } = await firstVia(reader);
        expect({ reader, body: body.toString(), properties, offset, defect }).toMatchObject({
          reader,
          body: BODY,
          properties: OURS,
          offset: 0n,
          defect: undefined,
        });
      }
      expect(await peerReads(1)).toMatchObject([{ content: Buffer.from(BODY), ...THEIRS }]);
    },
  );

  it.each([
    ['0-9-1', 'stream'],
    ['stream', '0-9-1'],
  ])('carries every kind of header and the other properties from %s to %s', async (writer, reader) => {
    const small = {
      int8: typed('int8', -5),
      uint8: typed('uint8', 200),
      int16: typed('int16', -300),
      float: typed('float', 0.5),
    };
    const plain = { huge: 2n ** 60n, ratio: 0.1, yes: true, when: SENT_AT, 'x-list': [1, 'two'], 'x-table': { a: 1 } };
    const rest = { type: 'truck.moved', replyTo: 'replies', priority: 3, deliveryMode: 2, expiration: '600000' };

    await write(drivers[writer], stream, [{ properties: { ...rest, headers: { ...small, ...plain } } }]);

    const headers = { int8: -5, uint8: 200, int16: -300, float: 0.5, ...plain };
    // Records are stored in RabbitMQ 4's form on every broker. Only 4 turns an address back into a name for 0-9-1.
    const replyTo =
      reader === '0-9-1' && process.env.RABBITMQ_VERSION?.startsWith('3.') ? '/queues/replies' : 'replies';
    expect((await firstVia(reader)).properties).toMatchObject({ ...rest, replyTo, headers });
  });

  // The peer writes their names as strings, not symbols. With one, its message never reaches a 0-9-1 reader.
  it('exchanges annotations with the peer as x- headers', async () => {
    const annotations = { 'x-note': 'hi' };
    await write(drivers.stream, stream, [{ properties: { headers: annotations } }]);
    await (await peer.declarePublisher({ stream })).send(Buffer.from('theirs'), { messageAnnotations: annotations });

    const { upTo, deliveries } = await read(drivers.stream, stream);
    await upTo('theirs');

    expect(deliveries[1].properties.headers).toEqual(annotations);
    expect((await peerReads(1))[0].messageAnnotations).toEqual(annotations);
  });

  it("reads the peer's gzip sub-entries", async () => {
    const publisher = await peer.declarePublisher({ stream });

    await publisher.sendSubEntries(
      numbered(20).map((n) => ({ content: Buffer.from(n) })),
      CompressionType.Gzip,
    );

    expect(await (await read(drivers.stream, stream)).upTo('19')).toEqual(numbered(20));
  });

  it('writes gzip sub-entries that the peer reads', async () => {
    const bodies = numbered(20).map((n) => n.padEnd(100));

    await write(await connect(streamUrl, { subEntries: { size: 20, compression: 'gzip' } }), stream, bodies);

    expect((await peerReads(20)).map(({ content }) => content.toString())).toEqual(bodies);
  });

  it('shares stored offsets and publishing ids with the peer', async () => {
    await drivers.stream.offsets!.save(stream, 'reader', 41n);
    await write(drivers.stream, stream, [{ publishingId: 7n }], { producer: 'writer' });

    expect(await peer.queryOffset({ stream, reference: 'reader' })).toBe(41n);
    expect(await (await peer.declarePublisher({ stream, publisherRef: 'writer' })).getLastPublishingId()).toBe(7n);
  });

  it("puts a super stream's key in the partition that the peer puts it in", async () => {
    const { stream: superStream, partitions } = await newSuperStream(drivers.stream, 3);
    const keys = numbered(30).map((n) => `trück-${n}`);
    const publisher = await peer.declareSuperStreamPublisher({ superStream }, (content) => content);
    const readers = await Promise.all(partitions.map((partition) => read(drivers.stream, partition)));
    for (const key of keys) await publisher.send(Buffer.from(key), {});
    await until(() => readers.flatMap(({ deliveries }) => deliveries).length === keys.length, "the peer's messages");
    const theirs = readers.map(({ bodies }) => bodies());

    await write(
      drivers.stream,
      superStream,
      keys.map((key) => ({ body: key, partitionKey: key })),
    );

    const both = await Promise.all(partitions.map(async (name) => bodiesOf(await contentsOf(drivers.stream, name))));
    expect(both).toEqual(theirs.map((own) => [...own, ...own]));
    expect(theirs).not.toContainEqual([]);
  });
});

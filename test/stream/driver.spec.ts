import { once } from 'node:events';
import { type AddressInfo, connect as dial } from 'node:net';
import { createServer } from 'node:tls';
import { deflateRawSync, inflateRawSync } from 'node:zlib';
import { rabbitStream } from 'nestjs-amqp-kit/stream';
import type { DriverConnection } from '../../libs/core/driver.js';
import { FILTER_HEADER, type StreamPosition } from '../../libs/core/stream.js';
import { amqpError, bodiesOf, numbered, queueSpec, thrownBy } from '../conformance/scene.js';
import { cleanedUp, uniqueName } from '../support/broker.js';
import { describeStreams, streamUrl } from '../support/streams.js';
import { CertificateAuthority } from '../support/tls.js';
import { until } from '../support/wait.js';
import {
  afterTest,
  connect,
  connectWith,
  contentsOf,
  newStream,
  newSuperStream,
  proxyTo,
  read,
  streamSpec,
  write,
} from './scene.js';

it.each([
  [{ subEntries: { size: 0 } }, /subEntries.size/],
  [{ subEntries: { size: 10, compression: 'zstd' } }, /needs codecs.zstd/],
  [{ codecs: { lz4: {} } }, /codecs.lz4/],
  [{ adressResolver: 'entry' }, /addressResolver/],
])('rabbitStream(%j) is refused', (options, problem) => {
  expect(thrownBy(() => rabbitStream(options as never))).toMatchObject({
    code: 'CONFIG_INVALID',
    message: expect.stringMatching(problem),
  });
});

describeStreams('the stream driver', () => {
  let connection: DriverConnection;
  beforeEach(async () => void (connection = await connect()));

  describe('declaring', () => {
    it('takes the same stream again, and tells a mismatch from a bad argument', async () => {
      const { topology } = connection;
      const spec = streamSpec({ 'x-max-age': '7D', 'x-max-length-bytes': 2 ** 33 });
      await topology!.declareQueue(spec);

      await topology!.declareQueue(spec);
      await expect(topology!.declareQueue({ ...streamSpec(), name: spec.name })).rejects.toEqual(
        amqpError('TOPOLOGY_MISMATCH'),
      );
      for (const args of [{ 'x-stream-filter-size-bytes': 1 }, { 'x-max-length-bytes': 'many' }]) {
        await expect(newStream(connection, args)).rejects.toEqual(amqpError('PRECONDITION_FAILED'));
      }
      expect(connection.open).toBe(true);
    });

    it('refuses what a stream is not, and an argument that the broker would ignore', async () => {
      for (const spec of [queueSpec(), { ...streamSpec(), exclusive: true }, streamSpec({ 'x-message-ttl': 5 })]) {
        await expect(connection.topology!.declareQueue(spec)).rejects.toEqual(amqpError('UNSUPPORTED'));
      }
    });

    it('makes, checks and deletes a super stream', async () => {
      const topology = connection.topology!;
      const { stream, partitions } = await newSuperStream(connection, 2);
      const declare = (args = {}) =>
        topology.declareQueue({ ...streamSpec({ 'x-partitions': 2, ...args }), name: stream });

      expect(partitions).toEqual([`${stream}-0`, `${stream}-1`]);
      await declare();
      await expect(declare({ 'x-partitions': 1 })).rejects.toEqual(amqpError('TOPOLOGY_MISMATCH'));
      await expect(declare({ 'x-max-age': '1h' })).rejects.toEqual(amqpError('TOPOLOGY_MISMATCH'));
      await topology.deleteQueue(stream);
      expect(await Promise.all([stream, ...partitions].map((name) => topology.findQueue(name)))).toEqual(
        Array(3).fill(undefined),
      );
    });

    it('makes one super stream when two connections of one driver declare it at once', async () => {
      const spec = streamSpec({ 'x-partitions': 3 });
      const names = numbered(3).map((index) => cleanedUp(`${spec.name}-${index}`));
      const driver = rabbitStream();
      const both = [await connectWith(driver, streamUrl), await connectWith(driver, streamUrl)];

      await Promise.all(both.map(({ topology }) => topology!.declareQueue(spec)));

      expect(await connection.partitionsOf!(spec.name)).toEqual(names);
    });
  });

  it('starts at the first, last or next message, an offset, a time or an age', async () => {
    const stream = await newStream(connection);
    await write(connection, stream, ['a', 'b', 'c']);
    const written = Date.now();
    const between = new Date(await until(() => Date.now() > written && Date.now(), 'the clock to move'));
    await write(connection, stream, ['d']);
    const positions: StreamPosition[] = ['first', 'last', 'next', 2n, between, { age: '1h' }];
    const readers = await Promise.all(positions.map((from) => read(connection, stream, { stream: { from } })));

    await write(connection, stream, ['e']);

    const seen = await Promise.all(readers.map(async ({ upTo }) => (await upTo('e')).join('')));
    expect(seen).toEqual(['abcde', 'de', 'e', 'cde', 'de', 'abcde']);
    expect(readers[3].deliveries.map(({ offset }) => offset)).toEqual([2n, 3n, 4n]);
  });

  it('has the broker leave out chunks that the filter does not match', async () => {
    const stream = await newStream(connection);
    for (const value of ['eu', 'us', undefined, 'end']) {
      await write(connection, stream, [{ body: value ?? 'none', properties: { headers: { [FILTER_HEADER]: value } } }]);
    }
    const filtered = async (matchUnfiltered: boolean) => {
      const filter = { values: ['eu', 'end'], matchUnfiltered };
      return (await read(connection, stream, { stream: { from: 'first', filter } })).upTo('end');
    };

    expect([await filtered(false), await filtered(true)]).toEqual([
      ['eu', 'end'],
      ['eu', 'none', 'end'],
    ]);
  });

  it('keeps offsets by stream and consumer, 0 included', async () => {
    const [stream, offsets] = [await newStream(connection), connection.offsets!];

    await offsets.save(stream, 'one', 0n);
    await offsets.save(stream, 'two', 2n ** 60n);

    expect(await Promise.all(['one', 'two', 'three'].map((name) => offsets.load(stream, name)))).toEqual([
      0n,
      2n ** 60n,
      undefined,
    ]);
    await expect(offsets.save(uniqueName('missing'), 'one', 1n)).rejects.toEqual(amqpError('NOT_FOUND'));
  });

  it("shares a super stream's partitions among a group, and hands them over where they were left", async () => {
    const { stream: superStream, partitions } = await newSuperStream(connection, 2);
    const events: string[] = [];
    const join = async (member: string, on: DriverConnection, from: bigint) => {
      const readers = (await on.partitionsOf!(superStream)).map((partition, index) => {
        const onTurn = async () => (events.push(`${member} takes ${index}`), from);
        const onLeave = async () => void events.push(`${member} leaves ${index}`);
        return read(on, partition, {
          stream: { from: 'first', turns: { group: 'group', superStream, onTurn, onLeave } },
        });
      });
      return Promise.all(readers);
    };
    await write(connection, partitions[1], ['a', 'b']);
    await (await join('first', connection, 0n))[1].upTo('b');

    const [, second] = await join('second', await connect(), 1n);

    expect(await second.upTo('b')).toEqual(['b']);
    expect(second.deliveries[0].partition).toBe(partitions[1]);
    expect(events).toEqual(['first takes 0', 'first takes 1', 'first leaves 1', 'second takes 1']);
  });

  describe('sub-entries', () => {
    const deflate = {
      compress: (records: Buffer) => deflateRawSync(records),
      decompress: (data: Buffer) => inflateRawSync(data),
    };
    const bodies = numbered(300).map((n) => n.padEnd(n === '150' ? 8000 : 100, '.'));

    it.each([undefined, 'none', 'gzip', 'lz4'] as const)(
      '%s keep order and offsets, across small frames',
      async (compression) => {
        const options = { subEntries: compression && { size: 100, compression }, codecs: { lz4: deflate } };
        const proxy = await proxyTo(streamUrl);
        const packing = await connect(proxy.url, options, { frameMax: 8192 });
        const stream = await newStream(connection);
        const filtered = { headers: { [FILTER_HEADER]: 'eu' } };

        await write(
          packing,
          stream,
          bodies.map((body, index) => ({ body, properties: index === 200 ? filtered : {} })),
        );

        const { upTo, deliveries } = await read(packing, stream, { stream: { from: 5n } });
        expect(await upTo(bodies[299])).toEqual(bodies.slice(5));
        expect(deliveries.map(({ offset }) => String(offset))).toEqual(numbered(300).slice(5));
        expect(proxy.connections[0].bytes.toBroker < 10_000).toBe(compression === 'gzip' || compression === 'lz4');
      },
    );

    it('stop a reader that lacks their codec, rather than being skipped', async () => {
      const stream = await newStream(connection);
      const options = { subEntries: { size: 100, compression: 'lz4' }, codecs: { lz4: deflate } } as const;
      await write(await connect(streamUrl, options), stream, bodies);

      const { receiver } = await read(connection, stream);

      expect(await receiver.closed).toEqual(amqpError('UNSUPPORTED'));
    });

    it('are not used for a producer, whose resend would be cut up differently', async () => {
      const packing = await connect(streamUrl, { subEntries: { size: 100 } });
      const stream = await newStream(connection);
      const messages = [1n, 2n, 3n].map((publishingId) => ({ body: String(publishingId), publishingId }));

      await write(packing, stream, messages.slice(0, 2), { producer: 'p' });
      await write(packing, stream, messages, { producer: 'p' });

      expect(bodiesOf(await contentsOf(connection, stream))).toEqual(['1', '2', '3']);
    });
  });

  it('opens another connection past 256 senders, and closes both', async () => {
    const proxy = await proxyTo(streamUrl);
    const crowded = await connect(proxy.url);
    const stream = await newStream(connection);

    await Promise.all(numbered(256).map(() => crowded.openSender({ exchange: '', stream, onWritable() {} })));
    await write(crowded, stream, ['one more']);

    expect(proxy.openConnections).toHaveLength(2);
    await crowded.close();
    await until(() => proxy.openConnections.length === 0, 'both to close');
  });

  it('fails the calls under way when it is cut', async () => {
    const stream = await newStream(connection);
    const proxy = await proxyTo(streamUrl);
    const doomed = await connect(proxy.url);
    proxy.silence();
    const calls = Promise.allSettled([
      write(doomed, stream, ['lost']),
      read(doomed, stream),
      newStream(doomed),
      doomed.offsets!.save(stream, 'consumer', 1n),
      doomed.lastPublishingId!(stream, 'producer'),
      doomed.refreshCredentials!('guest'),
    ]);

    proxy.cut();

    expect(await calls).toEqual(Array(6).fill({ status: 'rejected', reason: amqpError('CONNECTION_LOST') }));
  });

  describe('over TLS', () => {
    const authority = new CertificateAuthority();

    it('works with a certificate that it trusts, and with no other', async () => {
      const target = new URL(streamUrl);
      const server = createServer(authority.issue('broker', 'IP:127.0.0.1'), (client) => {
        const broker = dial(Number(target.port), target.hostname).on('error', () => client.destroy());
        client
          .on('error', () => broker.destroy())
          .pipe(broker)
          .pipe(client);
      });
      await once(server.listen(0, '127.0.0.1'), 'listening');
      afterTest(() => server.close());
      const { port } = server.address() as AddressInfo;
      const url = `rabbitmq-stream+tls://${target.username}:${target.password}@127.0.0.1:${port}${target.pathname}`;

      const secure = await connect(url, {}, { tls: { ca: authority.root.cert } });
      const stream = await newStream(secure);
      await write(secure, stream, ['secret']);

      expect(bodiesOf(await contentsOf(secure, stream))).toEqual(['secret']);
      await expect(connect(url)).rejects.toThrow(/certificate is not trusted/);
    });
  });
});

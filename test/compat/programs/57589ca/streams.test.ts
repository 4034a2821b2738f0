import assert from 'node:assert/strict';
import { deflateSync, inflateSync } from 'node:zlib';
import type { AmqpConnection, Driver, OffsetStore, StreamReadOptions } from 'nestjs-amqp-kit';
import {
  rabbitStream,
  type AddressResolver,
  type Compression,
  type CompressionCodec,
  type NodeAddress,
  type RabbitStreamOptions,
} from 'nestjs-amqp-kit/stream';
import { equal, filled, has, until } from '../support/expect.js';
import { scenario, streamUrl } from '../support/scene.js';

/** Gives the list that the reader fills. It fails on the payload 'bad'. */
async function read(connection: AmqpConnection, name: string, stream: StreamReadOptions) {
  const got: string[] = [];
  const subscription = await connection.subscribe<string>({ queue: name, stream, retry: false }, (payload) => {
    if (payload === 'bad') throw new Error('unreadable');
    got.push(payload);
  });
  return { got, subscription };
}

scenario('a stream is read from every kind of place', async (scene) => {
  const name = scene.name();
  const { connection, publisher } = await scene.boot({
    topology: { queues: [{ name, type: 'stream', maxAge: '1D', maxSegmentBytes: 1_000_000 }] },
  });
  await publisher.sendToQueue(name, 'a', { filterValue: 'eu' });
  await publisher.sendToQueue(name, 'b', { filterValue: 'us' });
  await publisher.sendToQueue(name, 'c');

  const saved: unknown[] = [];
  const offsets: OffsetStore = { load: () => '0', save: (...args) => saved.push(args) };
  const readers: [StreamReadOptions, string][] = [
    [{ from: 'first' }, 'abcz'],
    [{ from: 'last' }, 'cz'],
    [{ from: 'next' }, 'z'],
    [{ from: 1 }, 'bcz'],
    [{ from: 2n }, 'cz'],
    [{ from: new Date(0) }, 'abcz'],
    [{ from: '1h' }, 'abcz'],
    [{ from: 'first', filter: 'eu' }, 'az'],
    [{ from: 'first', filter: ['eu'], matchUnfiltered: true }, 'acz'],
    [{ offsets, consumer: 'mileage', saveIntervalMs: 10 }, 'bcz'],
  ];
  const reading = await Promise.all(readers.map(([options]) => read(connection, name, options)));
  await publisher.sendToQueue(name, 'z', { filterValue: 'eu' });
  await until(() => reading.every(({ got }) => got.includes('z')), 'the last message');
  equal(
    reading.map(({ got }) => got.join('')),
    readers.map(([, expected]) => expected),
  );
  await until(() => String(saved.at(-1)) === `${name},mileage,3`, 'the offset to be saved');
});

scenario('a reader stops at a failure, or skips it', async (scene) => {
  const name = scene.name();
  const { connection, publisher } = await scene.boot({ topology: { queues: [{ name, type: 'stream' }] } });
  const skipping = await read(connection, name, { from: 'first', onFailure: 'skip' });
  const stopping = await read(connection, name, { from: 'first', onFailure: 'stop' });
  for (const payload of ['a', 'bad', 'b']) await publisher.sendToQueue(name, payload);
  equal(await filled(2, skipping.got), ['a', 'b']);
  await until(() => stopping.subscription.state === 'stopped', 'the reader to stop');
  equal(stopping.got, ['a']);
});

scenario('the stream protocol deduplicates and partitions', async (scene) => {
  const [name, partitioned] = [scene.name(), scene.name()];
  for (const index of [0, 1]) scene.own(`${partitioned}-${index}`);
  const addressResolver: AddressResolver = (_advertised, { host, port }): NodeAddress => ({ host, port });
  const driver: Driver = rabbitStream({ addressResolver });
  assert.ok(driver.name && driver.schemes.includes('rabbitmq-stream'));
  const { connection, publisher } = await scene.boot({
    url: streamUrl,
    driver,
    topology: {
      queues: [
        { name, type: 'stream' },
        { name: partitioned, type: 'stream', partitions: 2 },
      ],
    },
  });
  await publisher.sendToQueue(name, 'a', { producer: 'gateway', publishingId: 7n });
  equal(await publisher.lastPublishingId(name, 'gateway'), 7n);

  const options: StreamReadOptions = { from: 'first', offsets: 'broker', consumer: 'mileage', singleActive: true };
  const { got } = await read(connection, partitioned, options);
  for (const payload of ['a', 'b']) await publisher.sendToQueue(partitioned, payload, { partitionKey: 'truck' });
  equal(await filled(2, got), ['a', 'b']);
});

scenario('sub-entries take every compression', async (scene) => {
  const name = scene.name();
  const compressions: Compression[] = ['none', 'gzip', 'snappy', 'lz4', 'zstd'];
  let unpacked = 0;
  const codec: CompressionCodec = {
    compress: (records) => deflateSync(records),
    decompress: (data) => (unpacked++, inflateSync(data)),
  };
  const boot = (options: RabbitStreamOptions) =>
    scene.boot({
      url: streamUrl,
      driver: rabbitStream({
        ...options,
        addressResolver: 'entry',
        codecs: { snappy: codec, lz4: codec, zstd: codec },
      }),
      topology: { queues: [{ name, type: 'stream' }] },
    });
  const sent = compressions.flatMap((compression) => Array<string>(4).fill(compression.repeat(50)));
  for (const [index, compression] of compressions.entries()) {
    const { publisher } = await boot({ subEntries: { size: 4, compression } });
    await Promise.all(sent.slice(index * 4, index * 4 + 4).map((payload) => publisher.sendToQueue(name, payload)));
  }
  const { got } = await read((await boot({})).connection, name, { from: 'first' });
  has(await filled(sent.length, got), sent);
  assert.ok(unpacked >= 3);
});

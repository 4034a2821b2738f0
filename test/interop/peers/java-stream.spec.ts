import { rabbitStream } from 'nestjs-amqp-kit/stream';
import { startApp } from '../../support/app.js';
import { cleanedUp, uniqueName } from '../../support/broker.js';
import { everyDriver } from '../../support/drivers.js';
import { range, startJobs } from '../../support/handlers.js';
import { describeStreams, streamUrl } from '../../support/streams.js';
import { until } from '../../support/wait.js';
import { usePeer } from './peer.js';

const OVER_STREAM = { url: streamUrl, driver: rabbitStream() };
const AS_TEXT = { contentType: 'text/plain' };
const keysUpTo = (count: number) => range(count).map((n) => `truck-${n}`);
const payloadsOf = ({ calls }) => calls.map(({ payload }) => payload);
const bodiesOf = (events: any[]) => events.map(({ body }) => body);

describeStreams('the Java stream client', () => {
  const java = usePeer('stream', streamUrl);
  afterEach(() => java.ask('stop'));

  async function newStream(driver = rabbitStream()) {
    const queue = { name: uniqueName('java'), type: 'stream' } as const;
    const { publisher } = await startApp({ url: streamUrl, driver, topology: { queues: [queue] } });
    const read = (stream = {}, root = OVER_STREAM) =>
      startJobs({ queue, stream: { from: 'first', ...stream } }, undefined, root);
    return { stream: queue.name, publisher, read };
  }

  it.each(everyDriver())('writes properties and headers that $name reads', async ({ driver, url }) => {
    const { stream, read } = await newStream();
    await java.ask('write', { stream, keys: ['grüße 🚚'] });

    const app = await read({}, { driver, url });

    await app.reaches('handled', 1);
    expect(app.calls[0].payload).toBe('grüße 🚚');
    expect(app.calls[0].context.properties).toMatchObject({
      messageId: 'urn:uuid:00000000-0000-0001-0000-000000000002',
      correlationId: '7',
      timestamp: new Date(driver.name === 'AMQP 0-9-1' ? 1_900_000_000_000 : 1_900_000_000_123),
      headers: { key: 'grüße 🚚', large: 2n ** 63n - 1n, ratio: 0.5 },
    });
  });

  it('reads our properties and headers', async () => {
    const { stream, publisher } = await newStream();
    const headers = { key: 'a', count: 12, large: 2n ** 62n, ratio: 0.5, 'x-trail': ['a'] };
    await publisher.sendToQueue(stream, { n: 1 }, { messageId: 'm-1', timestamp: new Date(1234), headers });

    await java.ask('read', { stream });

    expect(await java.events(1)).toEqual([
      {
        stream,
        body: '{"n":1}',
        messageId: 'm-1',
        contentType: 'application/json',
        createdAt: 1234,
        headers: { key: 'String a', count: 'Integer 12', large: `Long ${2n ** 62n}`, ratio: 'Double 0.5' },
      },
    ]);
  });

  it('reads on past a header that is an object', async () => {
    const { stream, publisher } = await newStream();
    await publisher.sendToQueue(stream, 'a', { ...AS_TEXT, headers: { nested: { n: 1 }, list: [1] } });
    await publisher.sendToQueue(stream, 'b', AS_TEXT);

    await java.ask('read', { stream });

    expect(bodiesOf(await java.events(2))).toEqual(['a', 'b']);
  });

  describe.each(['none', 'gzip'] as const)('with sub-batches and the compression %s', (compression) => {
    it('writes what we read, also from the middle of one', async () => {
      const { stream, read } = await newStream();
      await java.ask('write', { stream, keys: keysUpTo(95), compression });

      const app = await read({ from: 13 });

      await app.reaches('handled', 82);
      expect(payloadsOf(app)).toEqual(keysUpTo(95).slice(13));
    });

    it('reads what we write', async () => {
      const { stream, publisher } = await newStream(rabbitStream({ subEntries: { size: 10, compression } }));
      await Promise.all(keysUpTo(95).map((key) => publisher.sendToQueue(stream, key, AS_TEXT)));

      await java.ask('read', { stream });

      expect(bodiesOf(await java.events(95))).toEqual(keysUpTo(95));
    });
  });

  it.each([
    ['snappy', 'ff060000734e61507059'],
    ['lz4', '04224d18'],
    ['zstd', '28b52ffd'],
  ])('writes %s in its framed format, which goes to a codec', async (compression, magic) => {
    const { stream, read } = await newStream();
    await java.ask('write', { stream, keys: keysUpTo(10), compression });
    let received: string | undefined;
    const decompress = (data: Buffer) => {
      received ??= data.toString('hex');
      throw new Error('not today');
    };
    const driver = rabbitStream({ codecs: { [compression]: { compress: (records) => records, decompress } } });

    await read({}, { url: streamUrl, driver, startup: { wait: false } } as typeof OVER_STREAM);

    expect(await until(() => received, 'the sub-batch')).toMatch(new RegExp(`^${magic}`));
  });

  it.each(['Java', 'us'])(
    'puts each key in the same partition as we do, in a super stream made by %s',
    async (maker) => {
      // Past ten, the order of the names is no longer that of the partitions.
      const queue = { name: uniqueName('trips'), type: 'stream', partitions: 11 } as const;
      const stream = queue.name;
      for (const index of range(queue.partitions)) cleanedUp(`${stream}-${index}`);
      if (maker === 'Java') await java.ask('create', { stream, partitions: queue.partitions });
      const { publisher } = await startApp({ ...OVER_STREAM, topology: { queues: [queue] } });
      const keys = [...keysUpTo(200), 'a', 'ab', 'abc', 'é', 'grüße', '🚚', '日本語'];

      await java.ask('write', { stream, keys, partitioned: true });
      await Promise.all(keys.map((key) => publisher.sendToQueue(stream, key, { ...AS_TEXT, partitionKey: key })));

      await java.ask('read', { stream, partitioned: true });
      const events = await java.events(2 * keys.length);
      expect(new Set(events.map(({ body, stream }) => `${body} ${stream}`)).size).toBe(keys.length);
      expect(new Set(events.map(({ stream }) => stream)).size).toBe(queue.partitions);
    },
  );

  it(`takes over our producer's name and our reader's offset, and we take over its`, async () => {
    const { stream, publisher, read } = await newStream();
    const [producer, consumer] = ['gateway', 'mileage'];
    await java.ask('write', { stream, keys: ['a', 'b'], producer });
    const first = await read({ offsets: 'broker', consumer });
    await first.reaches('handled', 2);
    await first.app.close();

    await publisher.sendToQueue(stream, 'c', { ...AS_TEXT, producer: 'other' });
    await publisher.sendToQueue(stream, 'd', { ...AS_TEXT, producer });
    await java.ask('read', { stream, consumer });
    expect(bodiesOf(await java.events(2))).toEqual(['c', 'd']);
    await java.ask('stop');

    await publisher.sendToQueue(stream, 'e', { ...AS_TEXT, producer });
    const second = await read({ offsets: 'broker', consumer });
    await until(() => payloadsOf(second).includes('e'), 'the last message');
    expect(payloadsOf(second)).toEqual(['e']);
  });

  describe('with filter values', () => {
    it('finds ours', async () => {
      const { stream, publisher } = await newStream();
      for (const key of ['us', 'eu']) await publisher.sendToQueue(stream, key, { ...AS_TEXT, filterValue: key });

      await java.ask('read', { stream, filter: 'eu' });

      expect(bodiesOf(await java.events(1))).toEqual(['eu']);
    });

    it.each(everyDriver())('has $name find its values in the header that holds them', async ({ driver, url }) => {
      const { stream, read } = await newStream();
      await java.ask('write', { stream, keys: ['us', 'eu', 'us', 'eu'], filtered: true });

      const app = await read({ filter: 'eu', filterHeader: 'key' }, { driver, url });

      await app.reaches('handled', 2);
      expect(payloadsOf(app)).toEqual(['eu', 'eu']);
    });

    it('has a reader warn that it skips them all, if it is not told of that header', async () => {
      const { stream, read } = await newStream();
      await java.ask('write', { stream, keys: ['eu'], filtered: true });

      await (await read({ filter: 'eu' })).logged('stream.filterHeader');
    });
  });
});

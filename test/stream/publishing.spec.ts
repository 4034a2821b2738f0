import type { DriverConnection } from '../../libs/core/driver.js';
import { FILTER_HEADER } from '../../libs/core/stream.js';
import { amqpError, bodiesOf, numbered } from '../conformance/scene.js';
import { startApp } from '../support/app.js';
import { uniqueName } from '../support/broker.js';
import { describeStreams, streamUrl } from '../support/streams.js';
import { until } from '../support/wait.js';
import { connect, contentsOf, newStream, newSuperStream, proxyTo, streamOptions } from './scene.js';

const producer = 'producer';

describeStreams('publishing to a stream', () => {
  let admin: DriverConnection;
  let stream: string;
  const stored = async (name = stream) => bodiesOf(await contentsOf(admin, name));

  beforeEach(async () => {
    admin = await connect();
    stream = await newStream(admin);
  });

  /** `send(n)` publishes n as the producer, under the id n. */
  async function start(url = streamUrl) {
    const started = await startApp(streamOptions(url));
    const send = (n: number, options = {}) =>
      started.publisher.sendToQueue(stream, n, { producer, publishingId: BigInt(n), ...options });
    return { ...started, send };
  }

  it('fails alone on a missing stream, and names the fix', async () => {
    const { publisher } = await start();

    const outcomes = await Promise.allSettled(
      [uniqueName('missing'), stream].map((name) => publisher.sendToQueue(name, 1)),
    );

    expect(outcomes).toMatchObject([
      { reason: { code: 'NOT_FOUND', message: expect.stringContaining('topology.queues') } },
      { status: 'fulfilled' },
    ]);
  });

  it('declares a stream of its topology again when it was deleted', async () => {
    const { publisher } = await startApp({
      ...streamOptions(),
      topology: { queues: [{ name: stream, type: 'stream' }] },
    });
    await publisher.sendToQueue(stream, 1);

    await admin.topology!.deleteQueue(stream);
    // The old leader lives on for a moment, and confirms what it gets.
    await until(
      async () => (await publisher.sendToQueue(stream, 2)) && admin.topology!.findQueue(stream),
      'the stream',
    );

    expect(await stored()).toEqual(['2']);
  });

  it('goes on after the last id when a producer that gives none restarts', async () => {
    for (const run of [0, 1]) {
      const { app, publisher } = await start();
      await Promise.all([0, 1].map((n) => publisher.sendToQueue(stream, 2 * run + n, { producer })));
      await app.close();
    }

    expect(await stored()).toEqual(numbered(4));
  });

  it('tells a restarted producer its last id, and drops what it replays', async () => {
    const first = await start();
    expect(await first.publisher.lastPublishingId(stream, producer)).toBe(0n);
    await Promise.all([1, 2].map((n) => first.send(n)));
    await first.app.close();
    const { publisher, send } = await start();

    expect(await publisher.lastPublishingId(stream, producer)).toBe(2n);
    await Promise.all([1, 2, 3].map((n) => send(n)));

    expect(await stored()).toEqual(['1', '2', '3']);
  });

  it('keeps producers apart, and takes ids past 2^53', async () => {
    const { publisher, send } = await start();
    const huge = 2n ** 63n - 1n;

    await send(1, { publishingId: huge });
    await send(2, { producer: 'other' });

    expect(await stored()).toEqual(['1', '2']);
    expect(await publisher.lastPublishingId(stream, producer)).toBe(huge);
  });

  it('refuses an id that does not rise, also after a reconnect, since the broker would drop it', async () => {
    const proxy = await proxyTo(streamUrl);
    const { send } = await start(proxy.url);
    const refusal = { code: 'INVALID_MESSAGE', message: expect.stringContaining('Ids must rise') };

    const outcomes = await Promise.allSettled([send(5), send(4)]);
    proxy.cut();
    await send(6);

    expect(outcomes).toMatchObject([{ status: 'fulfilled' }, { reason: refusal }]);
    for (const n of [3, 6]) await expect(send(n)).rejects.toMatchObject(refusal);
    expect(await stored()).toEqual(['5', '6']);
  });

  it('takes the ids of failed publishes again, if they never arrived', async () => {
    const proxy = await proxyTo(streamUrl);
    const { send } = await start(proxy.url);
    await send(1);
    proxy.silence();
    const failures = await Promise.allSettled([2, 3].map((n) => send(n, { timeoutMs: 20 })));
    proxy.accept();
    proxy.cut();
    await until(() => proxy.connections.length === 2, 'a new connection');

    await Promise.all([2, 3].map((n) => send(n)));

    expect(failures).toMatchObject(Array(2).fill({ reason: { code: 'OUTCOME_UNKNOWN' } }));
    expect(await stored()).toEqual(['1', '2', '3']);
  });

  it('stores each message once when the confirms are lost', async () => {
    const proxy = await proxyTo(streamUrl);
    const { publisher, connection } = await start(proxy.url);
    await publisher.sendToQueue(stream, 0, { producer });

    proxy.cutAfter(1, 'toClient');
    await Promise.all(
      numbered(500)
        .slice(1)
        .map((n) => publisher.sendToQueue(stream, Number(n), { producer })),
    );

    expect(connection.stats().reconnects).toBe(1);
    expect(await stored()).toEqual(numbered(500));
  });

  it('replays into a super stream from its lowest id with no duplicate, and keeps a key in one partition', async () => {
    const made = await newSuperStream(admin, 3);
    stream = made.stream;
    const ids = numbered(31).slice(1).map(Number);
    const first = await start();
    await Promise.all(ids.slice(0, 20).map((n) => first.send(n)));
    await first.app.close();
    const { publisher, send } = await start();

    const last = Number(await publisher.lastPublishingId(stream, producer));
    await Promise.all(ids.slice(last).map((n) => send(n)));
    await Promise.all(ids.map(() => publisher.sendToQueue(stream, 0, { partitionKey: 'truck' })));

    const contents = (await Promise.all(made.partitions.map(stored))).map((bodies) => bodies.map(Number));
    expect(last).toBeLessThan(20);
    expect(
      contents
        .flat()
        .filter(Boolean)
        .sort((a, b) => a - b),
    ).toEqual(ids);
    expect(contents.filter((values) => values.includes(0))).toHaveLength(1);
  });

  it.each([
    { publishingId: 1n },
    { producer, publishingId: 1 },
    { producer, publishingId: 0n },
    { producer: '' },
    { producer: 'é'.repeat(128) },
    { filterValue: 7 },
  ])('refuses the options %p', async (options) => {
    const { publisher } = await start();

    await expect(publisher.sendToQueue(stream, 1, options as never)).rejects.toEqual(amqpError('INVALID_MESSAGE'));
  });

  it('has no exchanges and no RPC, and says so at boot where it can', async () => {
    const { publisher, rpc } = await start();
    const topologies = [{ exchanges: [{ name: uniqueName('exchange') }] }, { queues: [{ name: uniqueName('queue') }] }];

    await expect(publisher.publish('orders', 'key', 1)).rejects.toEqual(amqpError('UNSUPPORTED'));
    await expect(rpc.request('', stream, 1)).rejects.toEqual(amqpError('UNSUPPORTED'));
    for (const topology of topologies) {
      await expect(startApp({ ...streamOptions(), topology })).rejects.toEqual(amqpError('UNSUPPORTED'));
    }
  });

  it('over the default driver, sets a filter value and refuses to deduplicate or partition', async () => {
    const { publisher, rpc } = await startApp();

    await publisher.sendToQueue(stream, 1, { filterValue: 'eu', headers: { kept: true } });

    for (const options of [{ producer }, { publishingId: 1n }, { partitionKey: 'key' }]) {
      await expect(publisher.sendToQueue(stream, 2, options)).rejects.toEqual(amqpError('UNSUPPORTED'));
      await expect(rpc.request('', stream, 2, options as never)).rejects.toEqual(amqpError('UNSUPPORTED'));
    }
    await expect(publisher.lastPublishingId(stream, producer)).rejects.toEqual(amqpError('UNSUPPORTED'));
    expect((await contentsOf(admin, stream)).map(({ properties }) => properties.headers)).toEqual([
      { [FILTER_HEADER]: 'eu', kept: true },
    ]);
  });
});

import { Injectable } from '@nestjs/common';
import {
  AmqpRpc,
  AmqpSubscribe,
  type AmqpContext,
  type StreamReadOptions,
  type SubscribeOptions,
} from 'nestjs-amqp-kit';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

function memoryStore(initial?: unknown) {
  const store = {
    offset: initial as any,
    keys: new Set<string>(),
    load: () => Promise.resolve(store.offset),
    save(stream: string, consumer: string, offset: bigint) {
      store.keys.add(`${stream} ${consumer}`);
      store.offset = offset;
    },
  };
  return store;
}

describeBroker('streams', () => {
  const witness = useWitness();
  const proxy = useProxy();

  /** A stream that holds the numbers below `count`, each at the offset of its value. */
  async function streamOf(count: number, name = uniqueName('stream')) {
    await witness.channel.assertQueue(name, { arguments: { 'x-queue-type': 'stream' } });
    const append = (values: unknown[], options = {}) => witness.send('', name, values, options);
    await append(range(count));
    async function read(stream: StreamReadOptions | undefined, handle?, options: SubscribeOptions = {}, root = {}) {
      const jobs = await startJobs({ queue: { name, type: 'stream' }, stream, ...options }, handle, root);
      const seen = () => jobs.calls.map(({ payload }) => payload);
      return Object.assign(jobs, {
        seen,
        sees: (last: unknown) => until(() => seen().includes(last), `message ${String(last)}`),
      });
    }
    return { name, append, read };
  }

  describe('a reader starts', () => {
    it('at the first message, with offsets, and leaves everything in place for the next', async () => {
      const { read, name } = await streamOf(100);
      for (const reader of [await read({ from: 'first' }), await read({ from: 'first' })]) {
        await reader.sees(99);
        expect(reader.calls.map(({ payload, context }) => [payload, context.offset])).toEqual(
          range(100).map((n) => [n, BigInt(n)]),
        );
      }
      expect(await witness.exists(`${name}.dead`)).toBe(false);
    });

    it.each([45, 45n, '45'])('at exactly the offset %p, inside a chunk', async (from: any) => {
      const reader = await (await streamOf(100)).read({ from });
      await reader.sees(99);
      expect(reader.seen()).toEqual(range(100).slice(45));
    });

    it('at the next message by default', async () => {
      const { read, append } = await streamOf(10);
      const reader = await read(undefined);
      await append(['new']);
      await reader.sees('new');
      expect(reader.seen()).toEqual(['new']);
    });

    it('at the last chunk', async () => {
      const { read, append } = await streamOf(10);
      await append(['last']);
      const reader = await read({ from: 'last' });
      await reader.sees('last');
      expect(reader.seen()).toEqual(['last']);
    });

    it('at a time or an age', async () => {
      const { read, append } = await streamOf(3);
      // Over AMQP 0-9-1 a time has whole seconds.
      const second = Math.ceil((Date.now() + 1) / 1000) * 1000;
      await until(() => Date.now() > second, 'the next second');
      await append(['recent']);
      const [byTime, byAge] = [await read({ from: new Date(second) }), await read({ from: '1h' })];
      await Promise.all([byTime.sees('recent'), byAge.sees('recent')]);
      expect([byTime.seen(), byAge.seen()]).toEqual([['recent'], [0, 1, 2, 'recent']]);
    });
  });

  it('binds like any queue, with retention, and gives each handler all that its own binding matches', async () => {
    const [exchange, name] = [uniqueName('fleet'), uniqueName('history')];
    const seen = { all: [] as string[], gps: [] as string[] };
    @Injectable()
    class Readers {
      @AmqpSubscribe({ exchange, routingKey: 'truck.#', queue: name, stream: { from: 'first' } })
      all(_: unknown, context: AmqpContext) {
        seen.all.push(context.routingKey);
      }

      @AmqpSubscribe({ exchange, routingKey: 'truck.{id}.gps', queue: name, stream: { from: 'first' } })
      gps(_: unknown, context: AmqpContext) {
        seen.gps.push(context.params.id);
      }
    }
    const queues = [
      { name, type: 'stream', maxAge: '7D', maxLengthBytes: 1_000_000, maxSegmentBytes: 100_000 } as const,
    ];
    const { publisher } = await startApp({ topology: { queues } }, { providers: [Readers] });
    const keys = ['truck.1.gps', 'truck.1.fuel', 'truck.2.gps'];
    for (const key of keys) await publisher.publish(exchange, key, {});
    await until(() => seen.all.length === 3 && seen.gps.length === 2, 'both readers');
    expect(seen).toEqual({ all: keys, gps: ['1', '2'] });
    const retention = {
      'x-max-age': '7D',
      'x-max-length-bytes': 1_000_000,
      'x-stream-max-segment-size-bytes': 100_000,
    };
    await witness.channel.assertQueue(name, { arguments: { 'x-queue-type': 'stream', ...retention } });
  });

  it('filters exactly, although a chunk holds other messages too', async () => {
    const { read, name } = await streamOf(0);
    const regions = ['eu', 'us', undefined, 'asia'];
    for (const n of range(40)) {
      witness.channel.sendToQueue(name, Buffer.from(String(n)), {
        headers: { 'x-stream-filter-value': regions[n % 4] },
      });
    }
    await witness.channel.waitForConfirms();
    const strict = await read({ from: 'first', filter: ['eu', 'asia'] });
    const lenient = await read({ from: 'first', filter: 'asia', matchUnfiltered: true });
    await Promise.all([strict.sees(39), lenient.sees(39)]);
    expect(strict.seen()).toEqual(range(40).filter((n) => n % 4 === 0 || n % 4 === 3));
    expect(lenient.seen()).toEqual(range(40).filter((n) => n % 4 >= 2));
  });

  it('runs one message at a time unless told otherwise, and fills batches', async () => {
    const { read } = await streamOf(100);
    let running = 0;
    let most = 0;
    const single = await read({ from: 'first' }, async () => {
      most = Math.max(most, ++running);
      await new Promise(setImmediate);
      running--;
    });
    const batched = await read({ from: 'first' }, undefined, { batch: { size: 50, waitMs: 60_000 } });
    await Promise.all([single.reaches('handled', 100), batched.reaches('handled', 100)]);
    expect([most, batched.seen()]).toEqual([1, [range(50), range(100).slice(50)]]);
  });

  describe('after a reconnect, a reader goes on', () => {
    async function outage(reader, meanwhile: () => Promise<void>) {
      proxy().refuse();
      proxy().cut();
      await reader.becomes('recovering');
      await meanwhile();
      proxy().accept();
    }

    it('just past what it has finished', async () => {
      const { read, append } = await streamOf(6);
      const reader = await read({ from: 'first' }, undefined, {}, { url: proxy().url });
      await reader.reaches('handled', 6);
      await outage(reader, () => append([6, 7]));
      await reader.sees(7);
      expect(reader.seen()).toEqual(range(8));
    });

    it('at a message that had not finished, although later ones had', async () => {
      const { read } = await streamOf(6);
      const stuck = latch();
      const reader = await read(
        { from: 'first' },
        (n) => n === 2 && stuck.opened,
        { concurrency: 4 },
        { url: proxy().url },
      );
      await reader.reaches('handled', 5);
      await outage(reader, () => Promise.resolve(stuck.open()));
      await until(() => reader.seen().length === 10, 'the repeats');
      expect(reader.seen()).toEqual([0, 1, 2, 3, 4, 5, 2, 3, 4, 5]);
    });

    it.each([
      ['next', 0],
      ['next', 5],
      ['last', 0],
    ] as const)(`where '%s' first attached, with %i messages before and none since`, async (from, before) => {
      const { read, append } = await streamOf(before);
      const reader = await read({ from }, undefined, {}, { url: proxy().url });
      await outage(reader, async () => {
        await append(['missed']);
        await append(['also missed']);
      });
      await reader.sees('also missed');
      expect(reader.seen()).toEqual(['missed', 'also missed']);
    });
  });

  it('goes on after a pause with nothing repeated or skipped', async () => {
    const { read } = await streamOf(50);
    const slow = latch();
    const reader = await read({ from: 'first' }, (n) => n === 10 && slow.opened);
    await reader.sees(10);
    const subscription = reader.connection.subscription('Jobs.run');
    await subscription.pause();
    await subscription.resume();
    slow.open();
    await reader.sees(49);
    expect(reader.seen()).toEqual(range(50));
  });

  describe('an offset store', () => {
    it('gets the place at the drain, and a restart goes on from there whatever `from` says', async () => {
      const { read, append, name } = await streamOf(6);
      const offsets = memoryStore();
      const options = { from: 'first', offsets, consumer: 'report', saveIntervalMs: 600_000 } as const;
      const first = await read(options);
      await first.reaches('handled', 6);
      await first.app.close();
      expect([offsets.offset, [...offsets.keys]]).toEqual([5n, [`${name} report`]]);

      await append([6, 7]);
      const second = await read(options);
      await second.sees(7);
      expect(second.seen()).toEqual([6, 7]);
    });

    it.each([0, 5])(`gets the place where 'next' attached, with %i messages before and none since`, async (before) => {
      const { read, append } = await streamOf(before);
      const options = { offsets: memoryStore(), consumer: 'report', saveIntervalMs: 600_000 };
      const first = await read(options);
      expect(options.offsets.offset).toBe(BigInt(before - 1));
      await first.app.close();
      await append(['missed']);
      const second = await read(options);
      await second.sees('missed');
      expect(second.seen()).toEqual(['missed']);
    });

    it(`brings a restart back to a stream's very first message if that failed`, async () => {
      const { read, append } = await streamOf(0);
      const options = { offsets: memoryStore(), consumer: 'report' };
      const first = await read(options, () => Promise.reject(new Error('bad reading')), { retry: false });
      await append([0, 1]);
      await until(() => first.counts().state === 'stopped', 'the reader to stop');
      await first.app.close();
      options.offsets.offset = String(options.offsets.offset);
      const second = await read(options);
      await second.sees(1);
      expect(second.seen()).toEqual([0, 1]);
    });

    it('never gets a place past a message that is still running', async () => {
      const stuck = latch();
      const offsets = memoryStore();
      const options = { from: 'first', offsets, consumer: 'report', saveIntervalMs: 5 } as const;
      const reader = await (await streamOf(10)).read(options, (n) => n === 3 && stuck.opened, { concurrency: 4 });
      await reader.reaches('handled', 9);
      await until(() => offsets.offset === 2n, 'offset 2 to be stored');
      stuck.open();
      await until(() => offsets.offset === 9n, 'offset 9 to be stored');
    });

    it.each([7, '7', 7n])('may give the offset as %p', async (stored) => {
      const reader = await (await streamOf(10)).read({ offsets: memoryStore(stored), consumer: 'report' });
      await reader.sees(9);
      expect(reader.seen()).toEqual([8, 9]);
    });

    it('that fails delays the start rather than moving it, and a failed save is tried again', async () => {
      const store = memoryStore(7);
      const failures = { load: 2, save: 2 };
      const flaky =
        (method: 'load' | 'save') =>
        (...args: any[]) =>
          failures[method]-- > 0 ? Promise.reject(new Error('the database is down')) : (store[method] as any)(...args);
      const offsets = { load: flaky('load'), save: flaky('save') };
      const reader = await (await streamOf(10)).read({ from: 'first', offsets, consumer: 'report', saveIntervalMs: 5 });
      await until(() => store.offset === 9n, 'offset 9 to be stored');
      expect(reader.seen()).toEqual([8, 9]);
      await Promise.all([reader.logged(`can't be loaded: the database is down`), reader.logged(`can't store offset`)]);
    });

    it('that gives nonsense fails the boot', async () => {
      const { read } = await streamOf(1);
      await expect(read({ offsets: memoryStore('seven'), consumer: 'report' })).rejects.toMatchObject({
        code: 'CONFIG_INVALID',
      });
    });

    it('whose offset lies beyond the end fails the boot, or without waiting stops the reader until it is corrected', async () => {
      const { read } = await streamOf(3);
      const offsets = memoryStore(500);
      const options = { from: 'first', offsets, consumer: 'report' } as const;
      const reader = await read(options, undefined, {}, { startup: { wait: false } });
      const problem = /Jobs\.run stopped: it has read up to offset 500, but stream '.*' ends at offset 2/;
      await expect(read(options)).rejects.toThrow(problem);

      await until(() => reader.counts().state === 'stopped', 'the reader to stop');
      expect(reader.health.check('amqp').amqp).toMatchObject({
        status: 'down',
        message: expect.stringMatching(problem),
      });
      expect(offsets.offset).toBe(500);
      offsets.offset = undefined;
      await reader.connection.subscription('Jobs.run').resume();
      await reader.sees(2);
      expect([reader.seen(), reader.health.check('amqp').amqp.status]).toEqual([[0, 1, 2], 'up']);
    });
  });

  describe('a message that keeps failing', () => {
    const retry = { delaysMs: [1] };

    it('stops the reader there, takes health down, and runs again on resume', async () => {
      let broken = true;
      const offsets = memoryStore();
      const handle = (n) => n === 2 && broken && Promise.reject(new Error('bad reading'));
      const reader = await (await streamOf(5)).read({ from: 'first', offsets, consumer: 'report' }, handle, { retry });
      await until(() => reader.counts().state === 'stopped' && offsets.offset === 1n, 'the reader to stop');
      expect(reader.seen()).toEqual([0, 1, 2, 2]);
      expect(reader.health.check('amqp').amqp).toMatchObject({
        status: 'down',
        message: expect.stringContaining('Jobs.run stopped at offset 2: bad reading'),
      });
      expect(reader.health.live('amqp').amqp.status).toBe('up');

      broken = false;
      await reader.connection.subscription('Jobs.run').resume();
      await reader.sees(4);
      expect([reader.seen(), reader.connection.status]).toEqual([[0, 1, 2, 2, 2, 3, 4], 'ready']);
    });

    it(`is logged and passed with onFailure: 'skip'`, async () => {
      const handle = (n) => n === 2 && Promise.reject(new Error('bad reading'));
      const reader = await (await streamOf(5)).read({ from: 'first', onFailure: 'skip' }, handle, { retry });
      await reader.reaches('handled', 4);
      expect([reader.seen(), reader.counts().discarded]).toEqual([[0, 1, 2, 2, 3, 4], 1]);
      await reader.logged('Skipping it');
    });
  });

  describe('the boot refuses', () => {
    it.each([
      [{ stream: { from: 'yesterday' } }, `stream.from must be 'first', 'last', 'next', an offset`],
      [{ stream: { from: -1 } }, 'stream.from must be'],
      [{ stream: { from: '2026-01-01T00:00' } }, 'stream.from must be'],
      [{ stream: { offsets: memoryStore() } }, 'stream.offsets needs stream.consumer'],
      [{ stream: { filter: [] } }, 'stream.filter is empty'],
      [{ stream: { filterHeader: 'region' } }, 'stream.filterHeader needs a stream.filter'],
      [{ deadLetter: true }, 'a stream has no retry or dead queues'],
      [{ queue: 'plain', stream: {} }, `stream needs queue: { name, type: 'stream' }`],
    ])('%j', async (options: any, problem) => {
      await expect(
        startJobs({ queue: { name: uniqueName('stream'), type: 'stream' }, ...options }),
      ).rejects.toMatchObject({
        code: 'CONFIG_INVALID',
        message: expect.stringContaining(`Jobs.run: ${problem}`),
      });
    });

    it('two readers that store under one name, and RPC', async () => {
      const queue = { name: uniqueName('stream'), type: 'stream' } as const;
      const stream = { offsets: memoryStore(), consumer: 'report' };
      @Injectable()
      class Readers {
        @AmqpSubscribe({ queue, stream }) one() {}
        @AmqpSubscribe({ queue, stream }) two() {}
        @AmqpRpc({ queue }) three() {}
      }
      await expect(startApp({}, { providers: [Readers] })).rejects.toThrow(
        /Readers\.one and Readers\.two both store[^]*Readers\.three: a stream/,
      );
    });

    it.each([
      [{ stream: { offsets: 'broker', consumer: 'report' } }],
      [{ stream: { offsets: memoryStore(), consumer: 'report', singleActive: true } }],
      [{ queue: { name: 'partitioned', type: 'stream', partitions: 3 } }],
    ])('what only the stream protocol can do: %j', async (options: any) => {
      await expect(
        startJobs({ queue: { name: uniqueName('stream'), type: 'stream' }, ...options }),
      ).rejects.toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringContaining('rabbitStream()'),
      });
    });
  });
});

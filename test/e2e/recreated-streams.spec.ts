import type { StreamReadOptions } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import type { Driver } from '../../libs/core/driver.js';
import { STREAM_DRIVER } from '../../libs/testing/in-memory-broker.js';
import { connect, connectWith, streamSpec, write } from '../stream/scene.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { everyDriver, onAll, type DriverAndUrl } from '../support/drivers.js';
import { range, startJobs } from '../support/handlers.js';
import { describeStreams } from '../support/streams.js';
import { until } from '../support/wait.js';

const inMemory = new InMemoryBroker();
const IN_MEMORY = { name: 'in memory', driver: inMemory, url: 'amqp://in-memory' };
const IN_MEMORY_STREAM = {
  name: 'streams in memory',
  driver: inMemory[STREAM_DRIVER](),
  url: 'amqp://in-memory',
};
const DRIVERS: DriverAndUrl[] = [...everyDriver(), IN_MEMORY, IN_MEMORY_STREAM];
const STREAM_DRIVERS = DRIVERS.filter(({ driver }) => driver.streamsOnly);

const named = (prefix: string, count: number) => range(count).map((n) => `${prefix} ${n}`);
const OLD = named('old', 5);

function userStore() {
  const store = {
    offset: undefined as bigint | undefined,
    load: () => store.offset,
    save: (_stream: string, _consumer: string, offset: bigint) => void (store.offset = offset),
  };
  return store;
}

async function streamOn({ driver, url }: DriverAndUrl, args = {}) {
  const admin = await connectWith(driver, url);
  const spec = { ...streamSpec(args), name: uniqueName('stream') };
  const { name } = spec;
  const append = (texts: string[]) =>
    write(
      admin,
      name,
      texts.map((text) => ({ body: JSON.stringify(text) })),
    );
  const remove = () => admin.topology.deleteQueue(name);
  await admin.topology.declareQueue(spec);
  return {
    admin,
    name,
    append,
    remove,
    async recreate(texts: string[]) {
      await remove();
      await admin.topology.declareQueue(spec);
      if (texts.length > 0) await append(texts);
    },
    async read(stream: StreamReadOptions, root = {}, handle?) {
      const queue = { name, type: 'stream', arguments: args } as const;
      const jobs = await startJobs({ queue, stream: { from: 'first', ...stream } }, handle, { driver, url, ...root });
      const seen = () => jobs.calls.map(({ payload }) => payload);
      return Object.assign(jobs, {
        subscription: jobs.connection.subscription('Jobs.run'),
        async gets(texts: string[]) {
          await until(() => seen().length >= texts.length, `${texts.length} messages`);
          expect(seen()).toEqual(texts);
          await jobs.reaches('inFlight', 0);
        },
      });
    },
  };
}

/** A stream, and a reader that has read all of it. */
async function readThrough(on: DriverAndUrl, options: StreamReadOptions = {}, root = {}) {
  const stream = await streamOn(on);
  await stream.append(OLD);
  const reader = await stream.read(options, root);
  await reader.gets(OLD);
  return { stream, reader };
}

/** A driver that waits for a step of the test before it looks for a queue, and after it has declared one. */
function withSteps(inner: Driver) {
  const steps: { beforeLooking?(): Promise<void>; afterDeclaring?(): Promise<void> } = {};
  const driver: Driver = {
    name: inner.name,
    schemes: inner.schemes,
    streamsOnly: inner.streamsOnly,
    async connect(options, events) {
      const connection = await inner.connect(options, events);
      const { topology } = connection;
      const [find, declare] = [topology.findQueue.bind(topology), topology.declareQueue.bind(topology)];
      topology.findQueue = async (name) => (await steps.beforeLooking?.(), find(name));
      topology.declareQueue = (...args) => declare(...args).finally(steps.afterDeclaring);
      return connection;
    },
  };
  return { driver, steps };
}

const PLACES: [string, () => StreamReadOptions, DriverAndUrl[]][] = [
  ['in memory', () => ({}), DRIVERS],
  [`in the user's store`, () => ({ offsets: userStore(), consumer: 'report' }), DRIVERS],
  ['in the broker', () => ({ offsets: 'broker', consumer: 'report' }), STREAM_DRIVERS],
  ['shared by replicas', () => ({ offsets: userStore(), consumer: 'report', singleActive: true }), STREAM_DRIVERS],
];

describeBroker('a stream that is deleted and created again', () => {
  describe.each(PLACES)('with the offset %s', (_, place, drivers) => {
    it('is read from its start when the running app declares it', () =>
      onAll(drivers, async (on) => {
        const { driver, steps } = withSteps(on.driver);
        const { stream, reader } = await readThrough(on, place(), { driver });
        // The broker cancels its readers before the stream is gone, and lists a new one before it can be written to.
        // RabbitMQ 3.13 closes the connection that writes to it then.
        const removed = stream.remove();
        steps.beforeLooking = () => removed;
        // The very same messages, so that only the declaration can tell.
        await new Promise((resolve, reject) => {
          steps.afterDeclaring = () => stream.append([...OLD, 'more']).then(resolve, reject);
        });
        await reader.gets([...OLD, ...OLD, 'more']);
        expect(reader.health.check('amqp').amqp.status).toBe('up');
      }));

    it('is read from its start when it outgrew the old one during a pause', () =>
      onAll(drivers, async (on) => {
        const { stream, reader } = await readThrough(on, place());
        await reader.subscription.pause();
        await stream.recreate(named('new', 8));
        await reader.subscription.resume();
        await reader.gets([...OLD, ...named('new', 8)]);
      }));
  });

  it('is read from its start when it is empty or shorter after a pause', () =>
    onAll(
      PLACES.flatMap(([where, place, drivers]) =>
        drivers.flatMap((on) => [0, 2].map((count) => ({ on, place, count, name: `${on.name}, ${where}, ${count}` }))),
      ),
      async ({ on, place, count }) => {
        const { stream, reader } = await readThrough(on, place());
        await reader.subscription.pause();
        await stream.recreate(named('new', count));
        await reader.subscription.resume();
        await stream.append(['more']);
        await reader.gets([...OLD, ...named('new', count), 'more']);
      },
    ));

  it('overwrites the stored offset when the boot declares it, before any message comes', () =>
    onAll(DRIVERS, async (on) => {
      const options = {
        from: 'next',
        offsets: Object.assign(userStore(), { offset: 4n }),
        consumer: 'report',
      } as const;
      const stream = await streamOn(on);
      await stream.remove();
      await (await stream.read(options)).app.close();
      expect(options.offsets.offset).toBe(-1n);

      await stream.append(named('new', 8));
      await (await stream.read(options)).gets(named('new', 8));
    }));

  it('is read from its start when the boot finds it empty, and stops a reader that can only see it is shorter', () =>
    onAll(DRIVERS, async (on) => {
      const [empty, shorter] = [await streamOn(on), await streamOn(on)];
      await shorter.append(OLD);
      const stopped = await shorter.read({ from: 4 });
      await stopped.gets(['old 4']);
      await stopped.subscription.pause();
      await shorter.recreate(['new']);
      const [reader] = await Promise.all([
        empty.read({ offsets: Object.assign(userStore(), { offset: 4n }), consumer: 'report' }),
        expect(stopped.subscription.resume()).rejects.toThrow('ends at offset 0'),
      ]);
      await empty.append(['new']);
      await reader.gets(['new']);

      expect(stopped.health.check('amqp').amqp.status).toBe('down');
      await stopped.subscription.resume();
      await stopped.gets(['old 4', 'new']);
    }));

  it(`is noticed by a reader that started at 'next' and has had no message`, () =>
    onAll(DRIVERS, async (on) => {
      const stream = await streamOn(on);
      await stream.append(OLD);
      const reader = await stream.read({ from: 'next' });
      await reader.subscription.pause();
      await stream.recreate(named('new', 8));
      await reader.subscription.resume();
      await reader.gets(named('new', 8));
    }));

  it('is not suspected because a handler changed a message, or because the app once created the stream', () =>
    onAll(DRIVERS, async (on) => {
      const stream = await streamOn(on);
      await stream.remove();
      const reader = await stream.read({ offsets: userStore(), consumer: 'report' }, {}, (_, { body }) => body.fill(0));
      await stream.append(OLD);
      await reader.gets(OLD);
      await reader.subscription.pause();
      await reader.subscription.resume();
      await stream.append(['more']);
      await reader.gets([...OLD, 'more']);
    }));
});

describeStreams('a stream with tracking entries', () => {
  const real = everyDriver();
  const RETENTION = { 'x-max-length-bytes': 1_500, 'x-stream-max-segment-size-bytes': 1_000 };

  it('is told from an earlier one with the same messages by the time of its chunks', async () => {
    const { stream, reader } = await readThrough(real.at(-1));
    await reader.subscription.pause();
    await stream.recreate([...OLD, 'more']);
    await reader.subscription.resume();
    await reader.gets([...OLD, ...OLD, 'more']);
  });

  it('is read on, after a pause or a restart, when retention has removed every message', () =>
    onAll([...real, IN_MEMORY, IN_MEMORY_STREAM], async (on) => {
      const options = { offsets: userStore(), consumer: 'report' };
      const stream = await streamOn(on, RETENTION);
      const [paused, closed] = [await stream.read({}), await stream.read(options)];
      const long = 'x'.repeat(2_000);
      await stream.append([long]);
      await Promise.all([paused.gets([long]), closed.gets([long])]);
      await Promise.all([paused.subscription.pause(), closed.app.close()]);

      // Retention spares the newest segment, which this makes one without messages.
      const isReal = real.includes(on);
      const tracker = await (isReal ? connect() : connectWith(IN_MEMORY_STREAM.driver, IN_MEMORY_STREAM.url));
      await tracker.offsets.save(stream.name, 'someone else', 0n);
      const [restarted] = await Promise.all([stream.read(options), paused.subscription.resume()]);
      expect(options.offsets.offset).toBe(-1n);

      await stream.append(['more']);
      await Promise.all([paused.gets([long, 'more']), restarted.gets(['more'])]);
    }));
});

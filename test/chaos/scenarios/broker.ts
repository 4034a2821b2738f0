import { stat } from 'node:fs/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { alwaysFails, range } from '../../support/handlers.js';
import { until } from '../../support/wait.js';
import { seededRandom } from '../harness/random.js';
import { count, ms, report } from '../harness/report.js';
import {
  afterScenario,
  briefly,
  checkTimeoutsOften,
  newLedger,
  onBroker,
  QUEUE_TYPES,
  raiseAlarm,
  startConsumer,
  theBroker,
} from '../harness/stage.js';

const MIB = 1024 * 1024;

function liveBytes(): number {
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

/** Handlers wait at it while it is shut. */
class Gate {
  #opened: Promise<void> | undefined;
  open = () => undefined as void;

  shut(): void {
    this.#opened = new Promise((resolve) => (this.open = resolve));
    afterScenario(() => this.open());
  }

  readonly pass = () => this.#opened ?? briefly();
}

describe('the broker', () => {
  it('is killed and restarted', async () => {
    const broker = await theBroker();
    const random = seededRandom();
    const start = async (type) => {
      const [ledger, gate] = [newLedger(), new Gate()];
      return { type, ledger, gate, app: await startConsumer(ledger, { url: broker.url }, { type }, gate.pass) };
    };
    const both = [await start('classic'), await start('quorum')];

    let crash: Promise<number> | undefined;
    const killAndRestart = async () => {
      await Promise.all(both.map(({ ledger }) => ledger.progress(random.between(1_000, 2_000))));
      // So that confirmed messages are with the broker alone when it dies.
      for (const { gate } of both) gate.shut();
      const backlogged = ({ ledger }) => ledger.outcomes.length - ledger.unsettled - ledger.handled.length > 500;
      await until(() => both.every(backlogged), 'a backlog', 60_000);
      await broker.kill();
      await Promise.all(both.map(({ app }) => app.reaches('recovering')));
      for (const { gate } of both) gate.open();
      await broker.start();
      return performance.now();
    };
    const recoveriesMs = await Promise.all(
      both.map(({ ledger, app }) =>
        ledger.amidTraffic(app.publisher, async () => {
          const acceptingAt = await (crash ??= killAndRestart());
          await until(() => app.connection.subscription('consumer').state === 'consuming', 'consuming', 60_000);
          const recoveryMs = performance.now() - acceptingAt;
          await ledger.progress(1_000);
          return recoveryMs;
        }),
      ),
    );

    for (const [index, { type, ledger, app }] of both.entries()) {
      const accounts = await ledger.account({ url: broker.url, stop: app.stop });
      expect(accounts).toMatchObject({ parked: [], queued: [] });
      const measured = `consuming ${ms(recoveriesMs[index])} after the port opened`;
      report(`Broker SIGKILL and restart, ${type} queue`, accounts, measured);
    }
  });

  it('loses a queue under its consumer', async () => {
    const broker = await theBroker();
    const [ledger, gate] = [newLedger(), new Gate()];
    const { queue } = ledger.route;
    const app = await startConsumer(ledger, { url: broker.url }, {}, gate.pass);
    const deleteQueue = () => onBroker(broker.url, (channel) => channel.deleteQueue(queue));
    await ledger.publishMany(app.publisher, 2_000);
    await until(() => ledger.handled.length === 2_000, 'the first messages', 60_000);

    // Healing takes milliseconds. A limit on the number of queues holds it up, so that the time between can be seen.
    const liftLimit = () => broker.ctl('clear_vhost_limits');
    await broker.ctl('set_vhost_limits', '{"max-queues": 0}');
    afterScenario(() => app.connection.status === 'closed' || liftLimit());
    gate.shut();
    const held = await ledger.publishMany(app.publisher, 500);
    await deleteQueue();
    await app.reaches('recovering');
    gate.open();
    expect(app.health()).toMatchObject({ status: 'down', message: expect.stringContaining(queue) });
    await ledger.publishMany(app.publisher, 500);
    await liftLimit();
    await app.reaches('ready');
    expect(app.health().status).toBe('up');
    const before = ledger.handled.length;
    await ledger.publishMany(app.publisher, 1_000);
    await until(() => ledger.handled.length === before + 1_000, 'the messages after the healing', 60_000);

    const changes: { health: string; at: number }[] = [];
    app.connection.status$.subscribe(() => changes.push({ health: app.health().status, at: performance.now() }));
    await deleteQueue();
    await until(() => changes.length === 3, 'the second healing', 60_000);
    expect(changes.map(({ health }) => health)).toEqual(['up', 'down', 'up']);
    await ledger.publishMany(app.publisher, 1_000);

    expect(app.connection.stats().reconnects).toBe(0);
    const accounts = await ledger.account({ url: broker.url, stop: app.stop, destroyed: new Set(held) });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect(accounts.failed).toEqual({ UNROUTABLE: 500 });
    const gone = held.filter((n) => !ledger.handled.includes(n)).length;
    const measured = `${gone} went with the queue; consuming again after ${ms(changes[2].at - changes[1].at)}`;
    report('Queue deleted under its consumer', accounts, measured);
  });

  it('loses the exchange amid traffic', async () => {
    const { url } = await theBroker();
    const ledger = newLedger();
    const app = await startConsumer(ledger, { url });
    await ledger.amidTraffic(app.publisher, async () => {
      await ledger.progress(seededRandom().between(500, 2_000));
      await onBroker(url, (channel) => channel.deleteExchange(ledger.route.exchange));
      await until(async () => (await ledger.publish(app.publisher)) === 'confirmed', 'the exchange and its binding');
    });

    expect(app.connection.stats().reconnects).toBe(0);
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    expect(['UNROUTABLE', 'NOT_FOUND']).toEqual(expect.arrayContaining(Object.keys(accounts.failed)));
    report('Exchange deleted amid traffic', accounts);
  });

  it('raises a memory alarm', async () => {
    const broker = await theBroker();
    const [ledger, gate] = [newLedger(), new Gate()];
    const app = await startConsumer(ledger, { url: broker.url }, {}, gate.pass);
    gate.shut();
    const backlog = await ledger.publishMany(app.publisher);

    const clearAlarm = await raiseAlarm(broker);
    const publishedAt = performance.now();
    const first = ledger.publishMany(app.publisher, 100);
    await app.reaches('blocked');
    const settled = Promise.all([first, ledger.publishMany(app.publisher, 400)]).then(() => performance.now());
    gate.open();
    await until(() => ledger.handled.length >= backlog.length, 'the backlog to drain', 90_000);
    await until(() => ledger.unsettled === 0, 'the publishes to settle', 60_000);
    expect(app.health()).toMatchObject({ status: 'down', message: expect.stringContaining('blocked') });
    expect(ledger.outcomes.slice(-400)).toEqual(Array(400).fill('NOT_SENT'));

    await clearAlarm();
    await app.reaches('ready');
    expect(await ledger.publish(app.publisher)).toBe('confirmed');
    expect(app.connection.stats().reconnects).toBe(0);
    const accounts = await ledger.account({ url: broker.url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    report('Memory alarm', accounts, `publishes settled after ${ms((await settled) - publishedAt)} (deadline 15 s)`);
  });

  it.each(QUEUE_TYPES)('raises a memory alarm over a backlog of which 1% fails, on a %s queue', async (type) => {
    const [broker, ledger] = [await theBroker(), newLedger([200])];
    const work = ({ n }, { attempt }) => n % 100 === 0 && attempt === 1 && alwaysFails();
    const app = await startConsumer(ledger, { url: broker.url }, { type }, work);
    const subscription = app.connection.subscription('consumer');
    await subscription.pause();
    await ledger.publishMany(app.publisher, 10_000);
    const clearAlarm = await raiseAlarm(broker);
    await subscription.resume();

    // The first copy can get through, since the broker blocks a connection only once it has published.
    await until(() => ledger.handled.length >= 9_900, 'the good messages', 60_000);
    const { awaitingCopy } = app.connection.stats().subscriptions.consumer;
    expect(awaitingCopy).toBeGreaterThan(90);
    await clearAlarm();

    const accounts = await ledger.account({ url: broker.url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    report(
      `Memory alarm over a backlog of which 1% fails, ${type} queue`,
      accounts,
      `drained, with ${awaitingCopy} held`,
    );
  });

  it.each(QUEUE_TYPES)('has a consumer timeout that one key of retries would outlast, on a %s queue', async (type) => {
    const [broker, ledger] = [await theBroker(), newLedger([100, 100])];
    await checkTimeoutsOften(broker);
    const queue = { name: ledger.route.queue, type, arguments: { 'x-consumer-timeout': 3_000 } };
    const work = ({ n }) => n < 40 && alwaysFails();
    const app = await startConsumer(ledger, { url: broker.url }, { queue, orderBy: () => 'one key' }, work);
    await ledger.publishMany(app.publisher);
    await ledger.progress(1);
    ledger.route.retryDelaysMs = [];

    const accounts = await ledger.account({ url: broker.url, stop: app.stop });
    expect(accounts).toMatchObject({ queued: [], duplicates: 0 });
    expect(accounts.parked.sort((a, b) => a - b)).toEqual(range(40));
    expect(app.logs.filter(({ message }) => message.includes('stopped consuming'))).toEqual([]);
    report(`8 s of retries for one key, consumer timeout 3 s, ${type} queue`, accounts, 'the channel stayed open');
  });

  it('makes quorum queues by default, which would not honour an overflow setting', async () => {
    const broker = await theBroker();
    await broker.ctl('add_vhost', 'quorum', '--default-queue-type', 'quorum');
    await broker.ctl('set_permissions', '-p', 'quorum', 'guest', '.*', '.*', '.*');
    const topology = { queues: [{ name: 'bounded', maxLength: 2, overflow: 'reject-publish-dlx' }] };

    await startConsumer(newLedger(), { url: broker.url, topology });
    const refused = startConsumer(newLedger(), { url: broker.url, vhost: 'quorum', topology });

    await expect(refused).rejects.toThrow(`a quorum queue by the vhost's default`);
  });

  it('is down during 200,000 publishes', async () => {
    const broker = await theBroker();
    const ledger = newLedger();
    const app = await startConsumer(ledger, { url: broker.url });
    await broker.stop();
    await app.reaches('recovering');

    const burst = async (into, total: number, bodyBytes: number, options?) => {
      // After I/O, an immediate comes before any timer: no deadline can empty the buffer before it is weighed.
      await stat('.');
      const [padding, before, cpu] = ['x'.repeat(bodyBytes), liveBytes(), process.cpuUsage()];
      for (let left = total; left > 0; left--) void into.publish(app.publisher, { padding, options });
      await new Promise(setImmediate);
      const { buffer } = app.connection.stats();
      const grownBytes = liveBytes() - before;
      await until(() => into.unsettled === 0, 'the deadlines', 60_000);
      const { user, system } = process.cpuUsage(cpu);

      expect(buffer.messages).toBeGreaterThan(0);
      expect(buffer.messages).toBeLessThanOrEqual(buffer.maxMessages);
      expect(buffer.bytes).toBeLessThanOrEqual(buffer.maxBytes);
      // Beside its body, a held message has properties, an id and the caller's promises.
      expect(grownBytes).toBeLessThan(buffer.bytes + buffer.messages * 3_072);
      expect(app.connection.stats().buffer).toMatchObject({ messages: 0, bytes: 0 });
      return { total, buffer, grownBytes, microsEach: (user + system) / total };
    };
    const soon = { timeoutMs: 1_000 };
    const large = await burst(newLedger(), 50_000, 4_096, soon);
    expect(large.buffer.messages).toBeLessThan(large.buffer.maxMessages);
    const bursts = [
      await burst(newLedger(), 50_000, 1_024, soon),
      await burst(newLedger(), 100_000, 1_024, soon),
      await burst(ledger, 200_000, 1_024),
    ];

    await broker.start();
    await app.reaches('ready');
    expect(await ledger.publish(app.publisher)).toBe('confirmed');
    const accounts = await ledger.account({ url: broker.url, stop: app.stop });
    expect(accounts.failed).toEqual({ BUFFER_FULL: 150_000, NOT_SENT: 50_000 });
    const { buffer, grownBytes } = bursts[2];
    const memory = `memory grew by ${count(grownBytes / MIB)} MiB with ${count(buffer.bytes / MIB)} MiB buffered`;
    const costs = bursts.map(({ total, microsEach }) => `${count(microsEach)} µs at ${count(total)}`);
    report('200,000 publishes of 1 KiB, broker down', accounts, `${memory}; CPU per publish: ${costs.join(', ')}`);
  });
});

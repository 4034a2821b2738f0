/** What a handler depends on fails, hangs or asks for a pause. */
import { once } from 'node:events';
import { createServer } from 'node:http';
import { RetryAfterError } from 'nestjs-amqp-kit';
import { alwaysFails } from '../../support/handlers.js';
import { until } from '../../support/wait.js';
import { collectGarbage } from '../harness/memory.js';
import { count, report } from '../harness/report.js';
import {
  addBacklog,
  afterScenario,
  briefly,
  checkTimeoutsOften,
  newLedger,
  QUEUE_TYPES,
  startConsumer,
  theBroker,
} from '../harness/stage.js';

const DELAYS_MS = [50, 100, 200];
const breaker = { openMs: 200 };
/** Together far longer than the retry delays. */
const TRIALS = 10;

describe.each(QUEUE_TYPES)('on a %s queue, a dependency', (type) => {
  it.each([
    [20_000, 1],
    [20_000, 3],
    [1, 1],
  ])('is down for a backlog of %i, with %i replicas', async (backlog, replicas) => {
    const [{ url }, ledger] = [await theBroker(), newLedger(DELAYS_MS)];
    let [down, wasted] = [false, 0];
    const work = async () => {
      if (!down) return;
      wasted++;
      await briefly();
      alwaysFails();
    };
    const start = () => startConsumer(ledger, { url }, { type, breaker }, work);
    const apps = [await start()];
    if (backlog === 1) await Promise.all([ledger.publishMany(apps[0].publisher), ledger.progress(5_000)]);
    down = true;
    await addBacklog(ledger, apps[0], backlog);
    while (apps.length < replicas) apps.push(await start());
    await until(() => apps.every((app) => app.counts().breaker === 'open'), 'every breaker to open');
    const atOpening = wasted;
    await until(() => wasted >= atOpening + TRIALS * replicas, 'the trials', 60_000);
    expect(apps.map((app) => app.health().status)).toEqual(apps.map(() => 'up'));
    down = false;

    const accounts = await ledger.account({ url, stop: () => Promise.all(apps.map((app) => app.stop())) });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    expect(wasted).toBeLessThan(200);
    const fault = `Outage with a breaker, backlog of ${count(backlog)}, ${replicas === 1 ? 'one replica' : '3 replicas'}`;
    report(`${fault}, ${type} queue`, accounts, `${wasted} calls wasted`);
  });

  it('is up, and one message fails, with a breaker', async () => {
    const [{ url }, ledger] = [await theBroker(), newLedger(DELAYS_MS)];
    const app = await startConsumer(ledger, { url }, { type, breaker: true }, ({ n }) => n === 4_000 && alwaysFails());
    await addBacklog(ledger, app);
    await until(() => app.counts().parked === 1, 'it to be parked', 60_000);
    expect(app.counts().breaker).toBe('closed');

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [4_000], queued: [] });
    report(`One message always fails, with a breaker, ${type} queue`, accounts, 'the breaker stayed closed');
  });

  it('never answers one call in a hundred, with a timeout', async () => {
    const [{ url }, ledger] = [await theBroker(), newLedger(DELAYS_MS)];
    const hanging: WeakRef<object>[] = [];
    const work = ({ n }, context) => {
      if (n % 100 > 0 || context.attempt > 1) return;
      hanging.push(new WeakRef(context));
      return new Promise(() => undefined);
    };
    const app = await startConsumer(ledger, { url }, { type, timeoutMs: 200 }, work);
    await addBacklog(ledger, app, 20_000);
    const started = performance.now();
    await until(() => ledger.handled.length === 20_000, 'every message', 90_000);
    const perSecond = 20_000 / ((performance.now() - started) / 1_000);
    await collectGarbage();
    const kept = hanging.filter((context) => context.deref() !== undefined).length;

    expect([hanging.length, app.health().status]).toEqual([200, 'up']);
    expect(kept).toBeLessThanOrEqual(1);
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    const measured = `${count(perSecond)} messages/s; ${kept} of 200 abandoned calls left in memory`;
    report(`One call in 100 hangs, with \`timeoutMs\`, ${type} queue`, accounts, measured);
  });

  it('never answers one call in a hundred, with no timeout but that of the broker', async () => {
    const [broker, ledger] = [await theBroker(), newLedger(DELAYS_MS)];
    await checkTimeoutsOften(broker);
    const queue = { name: ledger.route.queue, type, arguments: { 'x-consumer-timeout': 2_000 } };
    const module = { url: broker.url, shutdownTimeoutMs: 0 };
    const hang = ({ n }) => n % 100 === 0 && new Promise(() => undefined);
    const stuck = await startConsumer(ledger, module, { queue, concurrency: 8 }, hang);
    await addBacklog(ledger, stuck);

    await until(() => stuck.health().message?.includes('give it a timeoutMs'), 'health to say why', 60_000);
    expect(stuck.counts()).toMatchObject({ inFlight: 8, parked: 0 });
    const next = await startConsumer(ledger, module, { queue });

    const accounts = await ledger.account({ url: broker.url, stop: () => Promise.all([stuck.stop(), next.stop()]) });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report(
      `One call in 100 hangs until the consumer timeout, ${type} queue`,
      accounts,
      'health went down, and said why',
    );
  });

  it('answers 429 with Retry-After', async () => {
    const [{ url }, ledger] = [await theBroker(), newLedger([])];
    let [requests, busyUntil] = [0, 0];
    const server = createServer((_, response) => {
      if (++requests % 2_000 === 0) busyUntil = performance.now() + 1_000;
      response.writeHead(performance.now() < busyUntil ? 429 : 204, { 'Retry-After': '1' }).end();
    }).listen(0, '127.0.0.1');
    afterScenario(() => server.close().closeAllConnections());
    await once(server, 'listening');
    const [starts, pauses] = [[], []];
    const work = async () => {
      starts.push(performance.now());
      const response = await fetch(`http://127.0.0.1:${server.address().port}`);
      if (response.status === 429)
        throw new RetryAfterError(Number(response.headers.get('Retry-After')) * 1_000, { pause: true });
    };
    const app = await startConsumer(ledger, { url }, { type }, work);
    app.connection.events$.subscribe(() => pauses.push(performance.now()));
    await addBacklog(ledger, app);

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect(pauses.length).toBeGreaterThanOrEqual(2);
    // The event comes a moment after the pause has begun.
    expect(starts.filter((start) => pauses.some((from) => start > from && start < from + 900))).toEqual([]);
    report(`An HTTP server answers 429, ${type} queue`, accounts, `${pauses.length} refusals; no call in a pause`);
  });
});

import { once } from 'node:events';
import { OVER_AMQP10 } from '../../support/driver.js';
import { until } from '../../support/wait.js';
import { seededRandom } from '../harness/random.js';
import { ms, report, spread } from '../harness/report.js';
import { newLedger, QUEUE_TYPES, startConsumer, startProxy, theBroker } from '../harness/stage.js';

const CUTS = 20;
const DIRECTIONS = ['toBroker', 'toClient'] as const;

describe('the network', () => {
  it.each(QUEUE_TYPES)('is cut 20 times at random bytes, under a %s queue', async (type) => {
    const { url } = await theBroker();
    const [proxy, ledger, random] = [await startProxy(url), newLedger(), seededRandom()];
    const app = await startConsumer(ledger, { url: proxy.url }, { type });

    const outagesMs: number[] = [];
    let cutAt: number | undefined;
    app.connection.status$.subscribe((status) => {
      if (status === 'recovering') {
        cutAt = performance.now();
        // The other connection goes too, wherever it is.
        proxy.cut();
      } else if (status === 'ready' && cutAt !== undefined) {
        outagesMs.push(performance.now() - cutAt);
      }
    });
    await ledger.amidTraffic(app.publisher, async () => {
      for (let cut = 1; cut <= CUTS; cut++) {
        await ledger.progress(random.between(1, 200));
        random.pick(proxy.openConnections).cutAfter(random.between(1, 1_000), random.pick(DIRECTIONS));
        await until(() => outagesMs.length >= cut, `the recovery from cut ${cut}`, 60_000);
      }
    });

    expect(app.connection.stats().reconnects).toBe(2 * CUTS);
    expect(proxy.openConnections).toHaveLength(2);
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    expect(accounts.failed).toEqual({});
    report(`Both connections cut ${CUTS} times, ${type} queue`, accounts, `consuming again: ${spread(outagesMs)}`);
  });

  it('is cut again and again while the app recovers', async () => {
    const { url } = await theBroker();
    const [proxy, ledger, random] = [await startProxy(url), newLedger(), seededRandom()];
    const app = await startConsumer(ledger, { url: proxy.url }, { type: 'quorum' });

    await ledger.amidTraffic(app.publisher, async () => {
      await ledger.progress(500);
      proxy.cut();
      // About as many bytes as it takes to connect, declare and start consuming.
      for (let next = 2; next < 2 + 2 * CUTS; next++) {
        const connection = await until(() => proxy.connections[next], 'a new connection', 60_000);
        connection.cutAfter(random.between(1, 1_200), random.pick(DIRECTIONS));
      }
      await until(() => proxy.connections.length >= 4 + 2 * CUTS, 'the last cut', 90_000);
      await app.reaches('ready');
    });

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report(`${2 * CUTS} connections in a row cut while recovering`, accounts);
  });

  it(`is cut more often than a quorum queue's delivery limit, before any handler can finish`, async () => {
    const { url } = await theBroker();
    const [proxy, ledger] = [await startProxy(url), newLedger()];
    let [cutting, running] = [true, 0];
    const app = await startConsumer(ledger, { url: proxy.url }, { type: 'quorum' }, async (_, { signal }) => {
      if (!cutting) return;
      running++;
      await once(signal, 'abort');
      running--;
      throw signal.reason;
    });
    await ledger.publishMany(app.publisher);

    for (let cut = 1; cut <= 25; cut++) {
      await until(() => running > 0 && app.connection.status === 'ready', 'a handler to start', 60_000);
      cutting = cut < 25;
      proxy.cut();
      await until(() => app.connection.stats().reconnects === 2 * cut, 'both connections', 60_000);
    }

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report('25 cuts before any handler finishes, quorum queue', accounts);
  });

  it('goes silent both ways', async () => {
    const { url } = await theBroker();
    const [proxy, ledger] = [await startProxy(url), newLedger()];
    const app = await startConsumer(ledger, { url: proxy.url, heartbeatSeconds: 2 });

    const noticedMs = await ledger.amidTraffic(app.publisher, async () => {
      await ledger.progress(1_000);
      const silencedAt = performance.now();
      proxy.silence();
      await app.reaches('recovering');
      const noticedAt = performance.now();
      expect(app.health()).toMatchObject({ status: 'down', message: expect.stringMatching(/heartbeat/i) });
      proxy.accept();
      await app.reaches('ready');
      await ledger.progress(1_000);
      return noticedAt - silencedAt;
    });

    expect(proxy.openConnections).toHaveLength(2);
    // Over 1.0 the broker keeps to its own idle timeout, and would hold the old consumer's messages for over a minute.
    if (OVER_AMQP10) for (const connection of proxy.connections) if (!connection.open) connection.cut();
    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report('Network silent both ways, heartbeat 2 s', accounts, `noticed after ${ms(noticedMs)}`);
  });
});

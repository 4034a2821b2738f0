/** The chaos suite's cuts and its kill, on a broker of this file's own. `CHAOS_SEED` repeats a run. */
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { adminOf } from '../../scripts/java/admin.mjs';
import { MIN_MESSAGES, type Ledger } from '../chaos/harness/ledger.js';
import { seed, seededRandom } from '../chaos/harness/random.js';
import { briefly, newLedger, startConsumer, startProxy } from '../chaos/harness/stage.js';
import { latch, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { broker } from './broker.js';

const CUTS = 20;
const DIRECTIONS = ['toBroker', 'toClient'] as const;

jest.setTimeout(180_000);

describe(`${broker.title}, with CHAOS_SEED=${seed},`, () => {
  let server;
  beforeAll(async () => void (server = await broker.start()));
  afterAll(() => server?.close());

  const rootFor = (ledger: Ledger, url: string) => ({ url, driver: amqp10({ containerId: ledger.route.queue }) });

  /** Every publish must be confirmed, and every message handled. */
  async function account(ledger: Ledger): Promise<void> {
    await until(() => ledger.unsettled === 0, 'every publish to settle', 60_000);
    const { outcomes, handled } = ledger;
    await until(
      () => handled.length >= outcomes.length && new Set(handled).size === outcomes.length,
      'all',
      60_000,
    ).catch(() => undefined);
    const seen = new Set(handled);
    expect({
      failed: outcomes.filter((outcome) => outcome !== 'confirmed'),
      lost: [...outcomes.keys()].filter((n) => !seen.has(n)),
      parked: (await adminOf(server.adminUrl).findQueue(broker.deadLetterQueue))?.messages ?? 0,
    }).toEqual({ failed: [], lost: [], parked: 0 });
    expect(outcomes.length).toBeGreaterThanOrEqual(MIN_MESSAGES);
  }

  it('loses nothing when the network is cut 20 times at random bytes', async () => {
    const [proxy, ledger, random] = [await startProxy(server.url), newLedger(), seededRandom()];
    const app = await startConsumer(ledger, rootFor(ledger, proxy.url));
    let recoveries = -1;
    app.connection.status$.subscribe((status) => {
      // The other connection goes too, wherever it is.
      if (status === 'recovering') proxy.cut();
      else if (status === 'ready') recoveries++;
    });

    const cuts = async () => {
      for (let cut = 1; cut <= CUTS; cut++) {
        await ledger.progress(random.between(1, 200));
        random.pick(proxy.openConnections).cutAfter(random.between(1, 1_000), random.pick(DIRECTIONS));
        await until(() => recoveries >= cut, `the recovery from cut ${cut}`, 60_000);
      }
    };
    await ledger.amidTraffic(app.publisher, cuts, 500);

    expect(app.connection.stats().reconnects).toBeGreaterThanOrEqual(2 * CUTS);
    await account(ledger);
  });

  it('loses nothing from a queue, a subscription or its scheduler when it is killed', async () => {
    const ledger = newLedger();
    const queue = `${ledger.route.queue}.queue`;
    let gate: Promise<void> | undefined;
    const work = () => gate ?? briefly();
    const defaults = { publish: { timeoutMs: 120_000 } };
    const app = await startConsumer(ledger, { ...rootFor(ledger, server.url), defaults }, {}, work);
    const delays = { scheduler: 'broker' } as const;
    const jobs = await startJobs({ queue }, work, { url: server.url, delays, defaults });
    const backlog = Array.from({ length: 100 }, (_, n) => n);
    let callsBefore = 0;

    await ledger.amidTraffic(app.publisher, async () => {
      await ledger.progress(seededRandom().between(500, 1_000));
      // So that confirmed messages are with the broker alone when it dies.
      const shut = latch();
      gate = shut.opened;
      await until(() => ledger.outcomes.length - ledger.unsettled - ledger.handled.length > 500, 'a backlog', 60_000);
      await Promise.all(
        backlog.map((n) => jobs.publisher.sendToQueue(queue, n, { delayMs: n % 10 === 0 ? 3_000 : 0 })),
      );
      await server.kill();
      await app.reaches('recovering');
      await jobs.becomes('recovering');
      callsBefore = jobs.calls.length;
      shut.open();
      await server.start();
      await app.reaches('ready');
    });

    await account(ledger);
    // What was in the handler at the kill counts only when it comes again.
    const handledAfter = () => new Set(jobs.calls.slice(callsBefore).map(({ payload }) => payload));
    await until(() => handledAfter().size === backlog.length, `the queue's messages`, 60_000);
  });
});

/** A pause or a drain hands prefetched messages back. That must neither reorder them nor make them look like poison. */
import { until } from '../../support/wait.js';
import { MIN_MESSAGES } from '../harness/ledger.js';
import { seededRandom } from '../harness/random.js';
import { report } from '../harness/report.js';
import { newLedger, QUEUE_TYPES, startConsumer, theBroker } from '../harness/stage.js';

const KEYS = 16;
const orderBy = ({ body }) => JSON.parse(body).n % KEYS;

function outOfOrder(handled: number[]): number[] {
  const last = new Map<number, number>();
  return handled.filter((n) => {
    const before = last.get(n % KEYS) ?? -1;
    last.set(n % KEYS, n);
    return n <= before;
  });
}

describe('messages are handed back', () => {
  it.each(QUEUE_TYPES)('in their order, by pauses of a %s queue', async (type) => {
    const { url } = await theBroker();
    const [ledger, random] = [newLedger([]), seededRandom()];
    const app = await startConsumer(ledger, { url }, { type, orderBy, prefetch: 200 });
    const subscription = app.connection.subscription('consumer');
    await subscription.pause();
    await ledger.publishMany(app.publisher, 2 * MIN_MESSAGES);
    for (let round = 0; round < 10; round++) {
      await subscription.resume();
      await ledger.progress(random.between(50, 300));
      await subscription.pause();
    }
    await subscription.resume();

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect(outOfOrder(ledger.handled)).toEqual([]);
    report(`10 pauses with \`orderBy\`, ${type} queue`, accounts, 'order kept');
  });

  it.each(QUEUE_TYPES)('in their order, from one single active consumer of a %s queue to the next', async (type) => {
    const { url } = await theBroker();
    const [ledger, random] = [newLedger([]), seededRandom()];
    const queue = { name: ledger.route.queue, type, singleActiveConsumer: true };
    const start = () => startConsumer(ledger, { url }, { queue, orderBy, prefetch: 200 });
    const publisher = await start();
    await publisher.connection.drain();

    let active = await start();
    await ledger.amidTraffic(
      publisher.publisher,
      async () => {
        for (let round = 0; round < 4; round++) {
          const standby = await start();
          void ledger.publishMany(publisher.publisher, 1_000);
          await ledger.progress(random.between(200, 500));
          await active.stop();
          active = standby;
        }
      },
      500,
    );

    const accounts = await ledger.account({ url, stop: active.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect(outOfOrder(ledger.handled)).toEqual([]);
    report(`4 handovers of a single active consumer, ${type} queue`, accounts, 'order kept');
  });

  it.each([32, 500])('only if unfinished, when a drain ends with a burst of %i acks', async (prefetch) => {
    const { url } = await theBroker();
    const ledger = newLedger([]);
    const settings = { type: 'quorum', prefetch } as const;
    for (let round = 0; round < 3; round++) {
      const running: (() => void)[] = [];
      const app = await startConsumer(ledger, { url }, settings, () => new Promise<void>((end) => running.push(end)));
      if (round === 0) await ledger.publishMany(app.publisher);
      await until(() => running.length === prefetch, 'every handler to start', 60_000);
      await app.connection.subscription('consumer').pause();
      const stopped = app.stop();
      // While the oldest is unsettled, each of the others needs an ack of its own.
      for (const end of running.slice(1)) end();
      setImmediate(() => setImmediate(running[0]));
      await stopped;
    }

    const accounts = await ledger.account({ url, stop: (await startConsumer(ledger, { url }, settings)).stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    report(`3 drains that end with ${prefetch} acks at once, quorum queue`, accounts);
  });

  it('more often than maxRedeliveries, and none is taken for poison', async () => {
    const { url } = await theBroker();
    const ledger = newLedger([]);
    const running: (() => void)[] = [];
    let slow = true;
    const work = () => (slow ? new Promise<void>((finish) => running.push(finish)) : undefined);
    const app = await startConsumer(ledger, { url }, { type: 'quorum', orderBy: () => 'one key' }, work);
    const subscription = app.connection.subscription('consumer');
    await ledger.publishMany(app.publisher);

    for (let round = 0; round < 15; round++) {
      const finish = await until(() => running.shift(), 'a handler to start');
      await subscription.pause();
      await subscription.resume();
      finish();
    }
    slow = false;
    running.forEach((finish) => finish());

    const accounts = await ledger.account({ url, stop: app.stop });
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    report('15 pauses over the same prefetched messages, quorum queue', accounts);
  });
});

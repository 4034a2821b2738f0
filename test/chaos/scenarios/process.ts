import { until } from '../../support/wait.js';
import type { ChildSettings } from '../harness/child-app.js';
import { Child } from '../harness/child.js';
import { MIN_MESSAGES, type Ledger } from '../harness/ledger.js';
import { seededRandom } from '../harness/random.js';
import { report, spread } from '../harness/report.js';
import { newLedger, onBroker, QUEUE_TYPES, startConsumer, subscriptionOf, theBroker } from '../harness/stage.js';

/** Fills the queue, for consumers in processes of their own. */
async function withBacklog(ledger: Ledger, settings) {
  const { url } = await theBroker();
  const app = await startConsumer(ledger, { url }, settings);
  await app.connection.drain();
  await ledger.publishMany(app.publisher);
  const subscription = subscriptionOf(ledger, settings);
  return {
    url,
    spawn: (more: Partial<ChildSettings> = {}) => new Child(ledger, { module: { url }, subscription, ...more }),
    finishWith: (child: Child) =>
      ledger.account({ url, refresh: () => child.book(), stop: () => child.kill('SIGTERM') }),
  };
}

describe('the consumer', () => {
  it.each(QUEUE_TYPES)('gets SIGTERM mid-flight, on a %s queue', async (type) => {
    const [ledger, random] = [newLedger(), seededRandom()];
    const { url, spawn, finishWith } = await withBacklog(ledger, { type });
    const receipts = `${ledger.route.queue}.receipts`;
    await onBroker(url, (channel) => channel.assertQueue(receipts));

    const children: Child[] = [];
    const drainsMs: number[] = [];
    for (let round = 0; round < 3; round++) {
      const child = spawn({ workMs: 30, receipts });
      children.push(child);
      await child.notes('handled', random.between(100, 500));
      const signalledAt = performance.now();
      expect(await child.kill('SIGTERM')).toBe('SIGTERM');
      drainsMs.push(performance.now() - signalledAt);
      expect(child.details('handled').sort()).toEqual(child.details('started').sort());
    }
    const finishedWhileDraining = ({ journal }: Child) =>
      journal.slice(journal.findIndex(([event]) => event === 'terminated')).some(([event]) => event === 'handled');
    expect(children.some(finishedWhileDraining)).toBe(true);

    children.push(spawn({ receipts }));
    const accounts = await finishWith(children[3]);
    expect(accounts).toMatchObject({ parked: [], queued: [], duplicates: 0 });
    expect(children.flatMap((child) => child.details('met-closed-dependency'))).toEqual([]);
    expect(await onBroker(url, (channel) => channel.checkQueue(receipts))).toMatchObject({
      messageCount: MIN_MESSAGES,
    });
    report(`Consumer SIGTERM 3 times, ${type} queue`, accounts, `signal to exit: ${spread(drainsMs)}`);
  });

  it('gets SIGKILL, also between copying a retry and acking it', async () => {
    const [ledger, random] = [newLedger([200]), seededRandom()];
    const { spawn, finishWith } = await withBacklog(ledger, {});

    const copied: number[] = [];
    for (let round = 0; round < 2; round++) {
      const killed = spawn({ workMs: 30, failEvery: 10 });
      await killed.notes('handled', random.between(100, 500));
      await killed.kill('SIGKILL');
      const dying = spawn({ failEvery: 10, dieAtCopy: random.between(1, 30) });
      expect(await dying.ended()).toBe('SIGKILL');
      copied.push(...dying.details('copied').map(Number));
    }

    const last = spawn({ failEvery: 10 });
    const cameTwice = (n: number) => ledger.handled.indexOf(n) < ledger.handled.lastIndexOf(n);
    await until(() => (last.book(), copied.every(cameTwice)), 'both the copy and the original', 90_000);
    expect(copied).toHaveLength(2);
    const accounts = await finishWith(last);
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    report('Consumer SIGKILL 4 times, twice between a retry copy and its ack', accounts);
  });

  it.each(QUEUE_TYPES.flatMap((type) => ['just after its boot', 'in its first 50 ms'].map((when) => [when, type])))(
    'dies %s, 60 times, on a %s queue',
    async (when, type) => {
      const [ledger, random] = [newLedger(), seededRandom()];
      const { spawn, finishWith } = await withBacklog(ledger, { type });
      for (let start = 0; start < 60; start++) {
        const child = spawn({ hangs: true, dies: when.includes('boot') ? 'afterInit' : random.between(0, 50) });
        expect([await child.ended(), child.details('died').length]).toEqual(['SIGKILL', 1]);
      }

      const accounts = await finishWith(spawn());
      expect(accounts).toMatchObject({ parked: [], queued: [] });
      report(`The process dies ${when}, 60 times, ${type} queue`, accounts);
    },
  );

  it.each([
    ['quorum', 1],
    ['quorum', 2],
    ['classic', 1],
  ])('is killed by one message on a %s queue every time, with %i replicas', async (type, replicas) => {
    const ledger = newLedger();
    const poison = seededRandom().between(100, 1_000);
    const { url, spawn, finishWith } = await withBacklog(ledger, { type });
    const children: Child[] = [];
    await onBroker(url, async (channel) => {
      const restartUntilParked = async () => {
        while (children.filter(({ end }) => end === undefined).length < replicas) children.push(spawn({ poison }));
        return children.length > 25 || (await channel.checkQueue(`${ledger.route.queue}.dead`)).messageCount > 0;
      };
      await until(restartUntilParked, 'a message to be parked', 200_000);
    });

    const crashed = children.filter((child) => child.details('poisoned').length > 0);
    const [last, ...others] = children.filter((child) => !crashed.includes(child));
    await Promise.all([...crashed.map((child) => child.ended()), ...others.map((child) => child.kill('SIGTERM'))]);
    const accounts = await finishWith(last);
    const crashes = crashed.length;
    expect(accounts).toMatchObject({ parked: [poison], queued: [] });
    // The first delivery, and `maxRedeliveries` more.
    expect(crashes).toBe(11);
    const fault = `One message kills its process, ${type} queue, ${replicas === 1 ? 'one replica' : `${replicas} replicas`}`;
    report(fault, accounts, `parked after ${crashes} crashes`);
  });
});

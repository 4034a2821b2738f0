import { setTimeout as sleep } from 'node:timers/promises';
import type { AmqpPublisher } from 'nestjs-amqp-kit';
import { range } from '../../support/handlers.js';
import { startCluster } from '../../support/private-broker.js';
import { until } from '../../support/wait.js';
import { MIN_MESSAGES } from '../harness/ledger.js';
import { seededRandom } from '../harness/random.js';
import { count, report, spread } from '../harness/report.js';
import { afterScenario, newLedger, onBroker, startConsumer, theBroker } from '../harness/stage.js';

const PATIENCE_MS = 90_000;
/** When a level's target is away, as while a broker starts its queues, the broker tries again only after three minutes. */
const AFTER_RESTART_MS = 200_000;
const PACE_MS = 16;

/** A ledger of delayed messages, which also knows when each is due. */
function delayedLedger() {
  const ledger = newLedger([]);
  const random = seededRandom();
  const dueAt: number[] = [];
  const lateMs: number[] = [];
  const name = `${ledger.route.queue}.later`;

  const publish = (publisher: AmqpPublisher, delayMs: number) => {
    dueAt.push(performance.now() + delayMs);
    return ledger.publish(publisher, { options: { delayMs, timeoutMs: PATIENCE_MS } });
  };
  return {
    ledger,
    lateMs,
    due: `${name}.due`,
    publish,
    start: (url: string | string[], maxMs: number, type: 'classic' | 'quorum' = 'classic') =>
      startConsumer(ledger, { url, delays: { name, maxMs } }, { type }, ({ n }) => {
        lateMs.push(performance.now() - dueAt[n]);
      }),
    publishMany: (publisher: AmqpPublisher, minMs: number, maxMs: number, total = MIN_MESSAGES) =>
      Promise.all(range(total).map(() => publish(publisher, random.between(minMs, maxMs)))),
    allDue: () => until(() => performance.now() > Math.max(...dueAt), 'every message to be due', PATIENCE_MS),
    /** Fails unless every confirmed message was handled, and none early. */
    async account(url: string, stop: () => Promise<unknown>, patienceMs = PATIENCE_MS) {
      const accounts = await ledger.account({ url, stop, patienceMs });
      expect([accounts.failed, accounts.parked, accounts.queued]).toEqual([{}, [], []]);
      expect(lateMs.filter((ms) => ms < 0)).toEqual([]);
      return accounts;
    },
  };
}

describe('delayed messages', () => {
  it('outlast a broker that is killed', async () => {
    const broker = await theBroker();
    const { ledger, start, publishMany, account } = delayedLedger();
    const app = await start(broker.url, 5_000);
    await publishMany(app.publisher, 1_000, 5_000);
    await ledger.progress(200);
    const waiting = MIN_MESSAGES - ledger.handled.length;
    await broker.kill();
    await broker.start();

    expect(waiting).toBeGreaterThan(0);
    const accounts = await account(broker.url, app.stop, AFTER_RESTART_MS);
    report('Delays: broker killed', accounts, `${count(waiting)} were waiting`);
  }, 360_000);

  it('wait while every replica is down, and through deploys that change maxMs', async () => {
    const broker = await theBroker();
    const { ledger, start, publishMany, allDue, account } = delayedLedger();
    const first = await start(broker.url, 5_000);
    await publishMany(first.publisher, 4_000, 5_000, MIN_MESSAGES / 2);
    await first.stop();
    await allDue();
    const overdue = MIN_MESSAGES / 2 - ledger.handled.length;

    const longer = await start(broker.url, 60_000);
    await publishMany(longer.publisher, 15_000, 17_000, MIN_MESSAGES / 2);
    await longer.stop();
    const shorter = await start(broker.url, 1_000);

    expect(overdue).toBeGreaterThan(0);
    const measured = `${count(overdue)} fell due with no replica`;
    report('Delays: every replica down, `maxMs` raised and lowered', await account(broker.url, shorter.stop), measured);
  }, 240_000);

  it('are not held up by a thousand each for a deleted, a full and an unbound destination', async () => {
    const { url } = await theBroker();
    const { ledger, lateMs, due, start, publish, publishMany, account } = delayedLedger();
    const app = await start(url, 5_000);
    const [deleted, full, unbound] = ['deleted', 'full', 'unbound'].map((name) => `${ledger.route.queue}.${name}`);
    await onBroker(url, async (channel) => {
      await channel.assertExchange(deleted, 'fanout');
      await channel.assertExchange(unbound, 'fanout');
      await channel.assertQueue(full, { maxLength: 0, overflow: 'reject-publish' });
    });

    // Each good message follows three bad ones through the same levels. The pace keeps the broker's own load out of the figure.
    for (let round = 0; round < 1_000; round++) {
      const options = { delayMs: 4_300 };
      await Promise.all([
        app.publisher.publish(deleted, '', 0, options),
        app.publisher.sendToQueue(full, 0, options),
        app.publisher.publish(unbound, '', 0, options),
        publish(app.publisher, options.delayMs),
        sleep(PACE_MS),
      ]);
      if (round === 0) await onBroker(url, (channel) => channel.deleteExchange(deleted));
    }
    const parked = () => app.connection.stats().subscriptions[due].parked;
    await until(
      () => parked() === 3_000 && ledger.handled.length >= 1_000,
      'every message to arrive or be parked',
      PATIENCE_MS,
    );
    const measured = `3,000 others parked; the good ones among them were late by: ${spread(lateMs)}`;

    await publishMany(app.publisher, 1, 200, MIN_MESSAGES - 1_000);
    report('Delays: deleted, full and unbound destinations', await account(url, app.stop), measured);
    expect(await onBroker(url, (channel) => channel.checkQueue(`${due}.dead`))).toMatchObject({ messageCount: 3_000 });
  }, 240_000);

  it(`outlast the killing of their queues' leader in a cluster of three`, async () => {
    const cluster = await startCluster();
    afterScenario(() => cluster.close());
    const { nodes } = cluster;
    const { ledger, due, start, publishMany, account } = delayedLedger();
    const app = await start(
      nodes.map(({ url }) => url),
      5_000,
      'quorum',
    );
    const queues = await until(
      async () => {
        const all = JSON.parse(await nodes[0].ctl('list_queues', 'name', 'leader', 'online', '--formatter', 'json'));
        return all.every(({ online }) => online.length === 3) && all;
      },
      'every member to be up',
      PATIENCE_MS,
    );
    const leader = nodes.find(({ name }) => name === queues.find((queue) => queue.name === due).leader)!;

    await publishMany(app.publisher, 1_000, 5_000);
    await ledger.progress(200);
    const waiting = MIN_MESSAGES - ledger.handled.length;
    await leader.kill();

    expect(waiting).toBeGreaterThan(0);
    const accounts = await account(nodes.find((node) => node !== leader)!.url, app.stop, AFTER_RESTART_MS);
    report('Delays: three nodes, quorum leader killed', accounts, `${count(waiting)} were waiting`);
  }, 540_000);
});

import { startCluster, type BrokerNode } from '../../support/private-broker.js';
import { until } from '../../support/wait.js';
import { count, ms, report } from '../harness/report.js';
import { afterScenario, briefly, newLedger, startConsumer } from '../harness/stage.js';

/** Each quorum queue's leader and how many of its members are up, as `node` sees it. */
async function quorumQueues(node: BrokerNode): Promise<{ name: string; leader: string; online: string[] }[]> {
  return JSON.parse(await node.ctl('list_queues', 'name', 'leader', 'online', '--formatter', 'json'));
}

describe('a cluster of three', () => {
  it('has its quorum leader killed, and is then restarted node by node', async () => {
    const cluster = await startCluster();
    afterScenario(() => cluster.close());
    const { nodes } = cluster;
    const ledger = newLedger([2_000]);
    const awaitingRetry = new Set<number>();
    const app = await startConsumer(
      ledger,
      { url: nodes.map((node) => node.url) },
      { type: 'quorum' },
      ({ n }, { attempt }) => {
        if (n % 10 > 0) return briefly();
        if (attempt > 1) return awaitingRetry.delete(n);
        awaitingRetry.add(n);
        throw new Error('the first attempt fails');
      },
    );
    const whole = (node: BrokerNode) =>
      until(
        async () => {
          const queues = await quorumQueues(node);
          return queues.every(({ online }) => online.length === 3) && queues;
        },
        'every member to be up',
        90_000,
      );

    let retriesAtRisk = 0;
    const takeDown = async (node: BrokerNode, how: 'kill' | 'stop') => {
      await until(() => awaitingRetry.size >= 10, 'messages that wait for a retry', 90_000);
      retriesAtRisk += awaitingRetry.size;
      await node[how]();
      const downAt = performance.now();
      // More than the app can have had in hand.
      await ledger.progress(40);
      const outageMs = performance.now() - downAt;
      await node.start();
      await whole(node);
      return outageMs;
    };
    const failoverMs = await ledger.amidTraffic(
      app.publisher,
      async () => {
        const { leader } = (await whole(nodes[0])).find(({ name }) => name === ledger.route.queue)!;
        const outageMs = await takeDown(
          nodes.find(({ name }) => name === leader)!,
          'kill',
        );
        for (const node of nodes) await takeDown(node, 'stop');
        return outageMs;
      },
      200,
    );

    await app.reaches('ready');
    // When a retry queue's target is away, the broker tries again only after three minutes.
    const accounts = await ledger.account({ url: nodes[0].url, stop: app.stop, patienceMs: 200_000 });
    expect(accounts).toMatchObject({ parked: [], queued: [] });
    const measured = `handling again ${ms(failoverMs)} after the kill; ${count(retriesAtRisk)} retries were waiting as nodes went down`;
    report('Three nodes: quorum leader killed, then a rolling restart', accounts, measured);
  }, 540_000);
});

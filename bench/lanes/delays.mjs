import { only } from '../contenders/index.mjs';
import { emptyQueue } from '../fixtures.mjs';
import { atMost } from '../report/targets.mjs';
import { backlog, punctuality } from '../workloads/delays.mjs';

export const order = 90;

const delayed = { group: 'delays', contenders: only('kit-nest'), maxRuns: 1 };
const ON_TIME = [atMost('early', 0), atMost('lateP99Ms', 250)];

/** Also deletes the level that holds the long delays. */
async function withBacklog(url, job) {
  const fixture = await emptyQueue(url, job);
  const { connect } = await import('nestjs-amqp-kit/client');
  return {
    verify: fixture.verify,
    async remove() {
      await fixture.remove();
      const connection = await connect(url, { timeoutMs: 60_000 });
      await (await connection.channel()).queueDelete(`${job.delays.name}.due.retry.${job.longMs}`);
      await connection.close();
    },
  };
}

export const lanes = [
  {
    ...delayed,
    name: 'delays-late',
    title: '10,000 delays from 0 to 60 s',
    workload: punctuality,
    fixture: emptyQueue,
    job: { json: true, count: 10_000, perSecond: 250, delays: { name: 'late', maxMs: 60_000 } },
    seconds: 105,
    targets: ON_TIME,
  },
  {
    ...delayed,
    name: 'delays-million',
    title: 'Short delays while a million wait',
    workload: backlog,
    fixture: withBacklog,
    job: { json: true, warmUp: 20_000, count: 1_000_000, longMs: 86_400_000, delays: { name: 'million' } },
    seconds: 180,
    targets: [...ON_TIME, atMost('growthKiB', 1024)],
  },
];

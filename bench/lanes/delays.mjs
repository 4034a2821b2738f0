import { only } from '../contenders/index.mjs';
import { emptyQueue } from '../fixtures.mjs';
import { atMost } from '../report/targets.mjs';
import { backlog, punctuality } from '../workloads/delays.mjs';

export const order = 90;

const delayed = { group: 'delays', contenders: only('kit-nest'), maxRuns: 1 };
const FULL_QUEUE = 'full';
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

/** Also has a queue that refuses every message. */
async function withFullQueue(url, job) {
  const { connect } = await import('nestjs-amqp-kit/client');
  const connection = await connect(url, { timeoutMs: 60_000 });
  const full = { 'x-max-length': 0, 'x-overflow': 'reject-publish' };
  await (await connection.channel()).queueDeclare(FULL_QUEUE, { durable: true, arguments: full });
  await connection.close();
  return emptyQueue(url, job);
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
    name: 'delays-refused',
    title: 'Delays among 3,000 that are refused',
    workload: punctuality,
    fixture: withFullQueue,
    job: {
      json: true,
      count: 1_000,
      perSecond: 60,
      delays: { name: 'refused', maxMs: 5_000 },
      refusing: [
        ['deleted', ''],
        ['', FULL_QUEUE],
        ['amq.fanout', ''],
      ],
    },
    seconds: 25,
    targets: ON_TIME,
  },
  {
    ...delayed,
    name: 'delays-million',
    title: 'Short delays while a million wait',
    workload: backlog,
    fixture: withBacklog,
    job: { json: true, warmUp: 20_000, count: 1_000_000, longMs: 86_400_000, delays: { name: 'million' } },
    seconds: 80,
    targets: [...ON_TIME, atMost('growthKiB', 1024)],
  },
];

/** These need Java and Maven. Messages go straight to a queue, and the broker's JVM has its usual compilers. */
import { waitFor } from '../../scripts/broker/wait.mjs';
import { adminOf } from '../../scripts/java/admin.mjs';
import { startArtemis } from '../../scripts/java/artemis.mjs';
import { only } from '../contenders/index.mjs';
import { backlogOf } from '../fixtures.mjs';
import { againstPeer, keepsUp } from '../report/targets.mjs';
import { confirming, consuming, keepInFlight } from '../workloads/traffic.mjs';

export const order = 1.6;

const SETTLE_TIMEOUT_MS = 10_000;
const startBroker = () => startArtemis({ jvm: ['-Xms1g', '-Xmx1g', '-XX:+UseParallelGC'] });

/** A queue that starts with `before(job)` messages, and by the broker's own count ends with `after(job)`. */
const queueFixture = (before, after) => async (_url, job) => {
  const admin = adminOf(job.adminUrl);
  await admin.createQueue(job.queue);
  const { open } = await import('../contenders/kit-amqp10.mjs');
  const filler = await open(job);
  await keepInFlight({ ...job, count: before(job) }, filler.confirm);
  await filler.close();
  const holds = async () => (await admin.findQueue(job.queue)).messages === after(job);
  return {
    verify: () => waitFor(holds, `the queue to hold ${after(job)} messages`, SETTLE_TIMEOUT_MS),
    remove: () => admin.deleteQueue(job.queue),
  };
};

const lane = (name, title, { workload }, fixture, job) => ({
  name: `artemis-${name}`,
  group: 'artemis',
  title,
  contenders: only('kit-amqp10', 'rhea'),
  workload,
  fixture,
  startBroker,
  address: ({ url, adminUrl }) => ({ url, adminUrl }),
  job: { ...job, exchange: '', jms: true },
  seconds: 2,
  targets: [againstPeer('rhea', 1.7), keepsUp],
});

const none = () => 0;
const published = ({ warmUp, count }) => warmUp + count;

export const lanes = [
  lane('confirm', 'Confirm, window 500', confirming, queueFixture(none, published), { warmUp: 12_000, count: 22_000 }),
  lane('consume', 'Consume, prefetch 1000', consuming, queueFixture(backlogOf, none), {
    warmUp: 10_000,
    count: 18_000,
  }),
];

import { waitFor } from '../../scripts/broker/wait.mjs';
import { latencyOf } from './meter.mjs';
import { keepInFlight } from './traffic.mjs';

export async function handshake(open, job) {
  const samplesMs = [];
  for (let opened = 0; opened < job.warmUp + job.count; opened++) {
    const start = performance.now();
    const contender = await open(job);
    samplesMs.push(performance.now() - start);
    await contender.close();
  }
  return latencyOf(samplesMs.slice(job.warmUp));
}

/** Boots against a broker that has none of the queues, and again now that it has them all. */
export async function boot(open, job) {
  // Longer than the default, so that a slow boot gives a figure instead of a failure.
  const app = { ...job, handlers: job.count, keys: job.count, startupTimeoutMs: 600_000 };
  const bootMs = async () => {
    let received = 0;
    const start = performance.now();
    const contender = await open(app, () => void received++);
    const elapsed = performance.now() - start;
    await keepInFlight(app, contender.confirm);
    await waitFor(() => received === job.count, 'a message to reach each handler', 30_000);
    await contender.close();
    return elapsed;
  };
  return { firstBootMs: await bootMs(), laterBootMs: await bootMs() };
}

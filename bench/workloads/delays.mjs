import { loadavg } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitFor } from '../../scripts/broker/wait.mjs';
import { keysOf } from '../messages.mjs';
import { quantile } from '../report/statistics.mjs';
import { usedKiB } from './memory.mjs';
import { keepInFlight } from './traffic.mjs';

/** How late delays of up to `job.delays.maxMs` are, from the call to the handler. Each follows one to every `job.refusing` address. */
export async function punctuality(open, job) {
  const { contender, lateness } = await start(open, job);
  const figures = await lateness(job.count, job.perSecond, job.delays.maxMs);
  await contender.close();
  return figures;
}

/** How much the process grows for `job.count` long delays, and how late short ones are while those wait. */
export async function backlog(open, job) {
  const { contender, lateness } = await start(open, job);
  const send = (key, payload, done, fail) => contender.delay(key, payload, job.longMs).then(done, fail);
  await keepInFlight({ ...job, count: job.warmUp }, send);
  const before = await usedKiB();
  await keepInFlight(job, send);
  const growthKiB = (await usedKiB()) - before;
  const figures = await lateness(500, 50, 5_000);
  await contender.close();
  return { growthKiB, ...figures };
}

async function start(open, job) {
  const [key] = keysOf(job);
  const { refusing = [] } = job;
  const lateMs = [];
  const contender = await open(job, ({ dueAt }) => void lateMs.push(performance.now() - dueAt));

  async function lateness(count, perSecond, maxMs) {
    let seed = 1;
    const began = performance.now();
    const confirms = [];
    for (let sent = 0; sent < count; sent++) {
      const aheadMs = began + (sent * 1000) / perSecond - performance.now();
      if (aheadMs > 0) await sleep(aheadMs);
      const delayMs = (seed = (seed * 48_271) % 2_147_483_647) % (maxMs + 1);
      for (const [exchange, itsKey] of refusing) confirms.push(contender.delay(itsKey, {}, delayMs, exchange));
      confirms.push(contender.delay(key, { dueAt: performance.now() + delayMs }, delayMs));
    }
    await Promise.all(confirms);
    await waitFor(() => lateMs.length >= count, 'every delayed message', maxMs + 120_000);
    await waitFor(() => contender.undeliverable() >= count * refusing.length, 'the others to be parked', 120_000);
    const early = lateMs.filter((ms) => ms < 0).length;
    return { early, lateP50Ms: quantile(lateMs, 0.5), lateP99Ms: quantile(lateMs, 0.99), load: loadavg()[0] };
  }
  return { contender, lateness };
}

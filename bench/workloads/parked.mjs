import { startMeter } from './meter.mjs';

/** One call on a dead queue of `job.count`, from its start until all that stays is back in the queue. */
export async function sweep(open, job) {
  const contender = await open(job);
  if (job.afterSummary) await contender.summary();
  const stop = startMeter(job);
  const chosen = await contender[job.call](job.filter);
  const { cpuUs, perSecond } = stop();
  await contender.close();
  const expected = Math.ceil(job.count * job.chooses);
  if (chosen !== expected) throw new Error(`It chose ${chosen} messages, and should have chosen ${expected}.`);
  return { cpuUs, seconds: job.count / perSecond, peakMiB: process.resourceUsage().maxRSS / 1024 };
}

import { startMeter } from './meter.mjs';

/** The parts of the queue after which memory is sampled. */
const SAMPLES = [0.1, 0.9];

/** One call on a dead queue of `job.count`, from its start until all that stays is back in the queue. */
export async function sweep(open, job) {
  const contender = await open(job);
  if (job.afterSummary) await contender.summary();
  const usedKiB = [];
  const onProgress = ({ read }) => {
    if (!(read >= job.count * SAMPLES[usedKiB.length])) return;
    // The second collection waits for the buffers that the first one found dead.
    for (let pass = 0; pass < 2; pass++) globalThis.gc();
    const { heapUsed, arrayBuffers } = process.memoryUsage();
    usedKiB.push((heapUsed + arrayBuffers) / 1024);
  };
  const stop = startMeter(job);
  const chosen = await contender[job.call]({ filter: job.filter, onProgress });
  const { cpuUs, perSecond } = stop();
  await contender.close();
  const expected = Math.ceil(job.count * job.chooses);
  if (chosen !== expected) throw new Error(`It chose ${chosen} messages, and should have chosen ${expected}.`);
  const growth = usedKiB.length === SAMPLES.length && { growthKiB: usedKiB[1] - usedKiB[0] };
  return { cpuUs, seconds: job.count / perSecond, ...growth, peakMiB: process.resourceUsage().maxRSS / 1024 };
}

/** The kinds of lane that move messages: each is a workload with the fixture that it needs. */
import { backlogOf, collectingQueue, emptyQueue, filledQueue } from '../fixtures.mjs';
import { checkerOf, keysOf, payloadOf } from '../messages.mjs';
import { latencyOf, startMeter } from './meter.mjs';

const WARM_UP_WINDOW = 100;
const WARM_UP_ROUNDS = 4;

export const firing = { workload: fire, fixture: collectingQueue };
export const confirming = { workload: confirm, fixture: collectingQueue };
export const consuming = { workload: consume, fixture: filledQueue };
export const requesting = { workload: request, fixture: emptyQueue };

async function fire(open, job) {
  const contender = await open(job);
  const [key] = keysOf(job);
  const payload = payloadOf(job);
  const send = async (count) => {
    for (let sent = 0; sent < count; sent++) {
      const pause = contender.fire(key, payload);
      if (pause) await pause;
    }
    await contender.barrier();
  };
  // In rounds, since code that is compiled before the first barrier is thrown away when it meets one.
  for (let round = 0, left = job.warmUp; round < WARM_UP_ROUNDS; round++) {
    const count = Math.ceil(left / (WARM_UP_ROUNDS - round));
    await send(count);
    left -= count;
  }
  const stop = startMeter(job);
  await send(job.count);
  const figures = stop();
  await contender.close();
  return figures;
}

async function confirm(open, job) {
  const contender = await open({ ...job, confirm: true });
  const figures = await measureCalls(job, contender.confirm);
  await contender.close();
  return figures;
}

async function request(open, job) {
  const contender = await open({ ...job, serve: true });
  const figures = await measureCalls(job, contender.request, checkerOf(job));
  await contender.close();
  return figures;
}

async function consume(open, job) {
  let stop, figures;
  await consumeBacklog(open, job, (received) => {
    if (received === job.warmUp) stop = startMeter(job);
    else if (received === job.warmUp + job.count) figures = stop();
  });
  return figures;
}

export async function consumeBacklog(open, job, onReceived) {
  const check = checkerOf(job);
  const total = backlogOf(job);
  let received = 0;
  let finish;
  const finished = new Promise((resolve) => (finish = resolve));
  const contender = await open(job, (payload, headers) => {
    check(payload, headers);
    onReceived(++received, payload);
    // A turn later, so that the last ack is on its way.
    if (received === total) setImmediate(finish);
  });
  await finished;
  await contender.close();
  if (received !== total) throw new Error(`${received} messages arrived, and ${total} were sent.`);
}

async function measureCalls(job, call, check) {
  // One at a time, there would be too few calls for the JIT. So a narrow lane does most of its warm-up wide.
  const wide = job.window === 1 ? Math.floor(job.warmUp * 0.88) : 0;
  await keepInFlight({ ...job, count: wide, window: WARM_UP_WINDOW }, call, check);
  await keepInFlight({ ...job, count: job.warmUp - wide }, call, check);
  const stop = startMeter(job);
  const samplesMs = await keepInFlight(job, call, check);
  return { ...stop(), ...(job.latency && latencyOf(samplesMs)) };
}

/** Makes `count` calls, `window` at a time, and resolves with their durations if the job asks for latency. */
export function keepInFlight(job, call, check) {
  const { count, window, latency } = job;
  const keys = keysOf(job);
  const payload = payloadOf(job);
  const samplesMs = new Float64Array(latency ? count : 0);
  let started = 0;
  let finished = 0;
  return new Promise((resolve, reject) => {
    const startSlot = () => {
      let since;
      const next = () => {
        if (latency) since = performance.now();
        call(keys[started++ % keys.length], payload, done, reject);
      };
      const done = (result) => {
        if (latency) samplesMs[finished] = performance.now() - since;
        check?.(result);
        if (++finished === count) resolve(samplesMs);
        else if (started < count) next();
      };
      next();
    };
    if (count === 0) resolve(samplesMs);
    for (let slot = 0; slot < window && started < count; slot++) startSlot();
  });
}

import { writeFileSync } from 'node:fs';
import { Session } from 'node:inspector';
import { quantile } from '../report/statistics.mjs';
import { startCounting } from './instructions.mjs';

/** Starts the clocks, and the profiler if asked. The function that it returns stops them and gives the figures. */
export function startMeter({ count, profileFile, instructions }) {
  if (instructions) {
    const stop = startCounting();
    return () => ({ instructions: stop() / count });
  }
  const stopProfiler = profileFile ? startProfiler(profileFile) : undefined;
  const cpu = process.cpuUsage();
  const start = performance.now();
  return () => {
    const seconds = (performance.now() - start) / 1000;
    const { user, system } = process.cpuUsage(cpu);
    stopProfiler?.();
    return { cpuUs: (user + system) / count, perSecond: count / seconds };
  };
}

export const latencyOf = (samplesMs) => ({
  p50Us: quantile(samplesMs, 0.5) * 1000,
  p99Us: quantile(samplesMs, 0.99) * 1000,
});

/** A session in the same thread answers synchronously. */
function startProfiler(file) {
  const session = new Session();
  session.connect();
  session.post('Profiler.enable');
  session.post('Profiler.setSamplingInterval', { interval: 200 });
  session.post('Profiler.start');
  return () => session.post('Profiler.stop', (_, { profile }) => writeFileSync(file, JSON.stringify(profile)));
}

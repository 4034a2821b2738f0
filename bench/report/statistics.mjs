export function quantile(values, fraction) {
  const sorted = Float64Array.from(values).sort();
  const position = (sorted.length - 1) * fraction;
  const below = sorted[Math.floor(position)];
  return below + (sorted[Math.ceil(position)] - below) * (position % 1);
}

/** One figure over a contender's runs, or `undefined` if they don't have it. */
export function summarize(runs, metric) {
  if (runs?.[0]?.[metric] === undefined) return undefined;
  const values = runs.map((run) => run[metric]);
  return { median: quantile(values, 0.5), min: Math.min(...values), max: Math.max(...values), runs: values.length };
}

export const overlap = (a, b) => a.min <= b.max && b.min <= a.max;

export const format = (value) => value.toLocaleString('en', { maximumSignificantDigits: 3 });

export const METRICS = {
  cpuUs: 'CPU µs/message',
  instructions: 'Instructions/message',
  perSecond: 'Messages/s',
  seconds: 'Seconds',
  peakMiB: 'Peak MiB',
  p50Us: 'p50 µs',
  p99Us: 'p99 µs',
  growthKiB: 'Growth KiB',
  connectionKiB: 'KiB/connection',
  keptBodyKiB: 'KiB pinned/body',
  firstBootMs: 'First boot ms',
  laterBootMs: 'Later boot ms',
  early: 'Early',
  lateP50Ms: 'p50 ms late',
  lateP99Ms: 'p99 ms late',
  load: 'Load average',
};

import { only } from '../contenders/index.mjs';
import { flatAgainst } from '../report/targets.mjs';
import { consuming, requesting } from '../workloads/traffic.mjs';

export const order = 4;

/** The same lane at `size` and at ten times that. */
function tenfold(name, what, kind, size, jobAt, seconds = [2.2, 2.2]) {
  return [size, size * 10].map((n, index) => ({
    ...kind,
    name: `${name}-${n}`,
    group: 'scaling',
    title: `${n.toLocaleString('en')} ${what}`,
    contenders: only('kit-nest'),
    job: { json: true, warmUp: 8000, count: 10_000, ...jobAt(n) },
    seconds: seconds[index],
    targets: index === 0 ? [] : [flatAgainst(`${name}-${size}`)],
  }));
}

const TOPIC = { exchangeType: 'topic', wildcards: true };
const CALLS = { warmUp: 5000, count: 6000, persistent: false };

export const lanes = [
  ...tenfold('messages', 'messages', consuming, 6000, (count) => ({ count }), [1.8, 5]),
  ...tenfold('handlers', 'handlers on one queue', consuming, 20, (n) => ({ ...TOPIC, handlers: n, keys: n })),
  ...tenfold('bindings', 'bindings on one queue', consuming, 20, (keys) => ({ ...TOPIC, keys })),
  ...tenfold('calls', 'calls in flight', requesting, 100, (window) => ({ ...CALLS, window })),
];

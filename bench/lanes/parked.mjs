import { parkedQueue } from '../fixtures.mjs';
import { summarize } from '../report/statistics.mjs';
import { sweep } from '../workloads/parked.mjs';

export const order = 95;

const ours = { 'kit-nest': { load: () => import('../contenders/dead-letters.mjs') } };
const shovel = { 'bare-loop': { load: () => import('../contenders/bare-loop.mjs') } };
const COUNT = 100_000;

function withinTwiceTheLoop({ ours: runs, all, peers }) {
  const loop = summarize(peers['bare-loop'] ?? all['parked-replay']?.['bare-loop'], 'seconds');
  if (!loop) return undefined;
  const ratio = summarize(runs, 'seconds').median / loop.median;
  return { what: `Time over the bare loop's`, reached: `${ratio.toFixed(2)}×`, wanted: '≤ 2.00×', met: ratio <= 2 };
}

const lane = (name, title, job, contenders = ours) => ({
  name: `parked-${name}`,
  group: 'parked',
  title,
  contenders,
  workload: sweep,
  fixture: parkedQueue,
  job: { count: COUNT, ...job },
  seconds: 25,
  maxRuns: 3,
  targets: [withinTwiceTheLoop],
});

export const lanes = [
  lane('replay', 'Replay all', { call: 'replay', chooses: 1 }, { ...ours, ...shovel }),
  lane('replay-half', 'Replay every second one', { call: 'replay', chooses: 1 / 2, filter: { error: 'HTTP' } }),
  lane('summary', 'Summary', { call: 'summary', chooses: 1 }),
  lane('search', 'List one in 1,000, after a summary', {
    call: 'list',
    chooses: 1 / 1_000,
    filter: { routingKey: 'rare' },
    afterSummary: true,
  }),
];

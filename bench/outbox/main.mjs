/** `npm run bench:outbox -- [--lanes a,b] [--contenders a,b] [--runs 3] [--scale 1] [--skip-build]`, on private servers. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { startBroker } from '../../scripts/broker/index.mjs';
import { startPostgres } from '../../scripts/postgres/index.mjs';
import { install } from '../install.mjs';
import { format, summarize } from '../report/statistics.mjs';
import { lanes } from './lanes.mjs';

const { values } = parseArgs({
  options: {
    lanes: { type: 'string', default: Object.keys(lanes).join() },
    contenders: { type: 'string' },
    runs: { type: 'string', default: '3' },
    scale: { type: 'string', default: '1' },
    'skip-build': { type: 'boolean' },
  },
});
const [chosen, runs, scale] = [values.lanes.split(','), Number(values.runs), Number(values.scale)];
if (!chosen.every((lane) => Object.hasOwn(lanes, lane)) || !(runs >= 1) || !(scale > 0)) {
  console.error(`--runs and --scale take numbers above 0, and --lanes some of ${Object.keys(lanes).join()}.`);
  process.exit(2);
}

if (!values['skip-build']) await install();
const { default: pg } = await import('pg');
const [broker, postgres] = await Promise.all([startBroker(), startPostgres()]);
const admin = new pg.Client(postgres.url);
await admin.connect();

async function runOnce(lane, name) {
  await admin.query('DROP DATABASE IF EXISTS bench WITH (FORCE)');
  await admin.query('CREATE DATABASE bench');
  const job = { lane, name, scale, url: broker.url, databaseUrl: new URL('/bench', postgres.url).href, queue: 'bench' };
  const child = fork(join(import.meta.dirname, 'worker.mjs'), [JSON.stringify(job)], {
    timeout: 600_000,
    execArgv: ['--expose-gc'],
  });
  let figures;
  child.once('message', (message) => (figures = message));
  await once(child, 'close');
  if (!figures) throw new Error(`${name} failed in the lane ${lane}.`);
  return figures;
}

function rowOf(all) {
  const cellOf = ({ median, min, max }) => `${format(median)} (${format(min)} to ${format(max)})`;
  return Object.fromEntries(Object.keys(all[0]).map((figure) => [figure, cellOf(summarize(all, figure))]));
}

try {
  for (const lane of chosen) {
    const contenders = lanes[lane].contenders.filter((name) => values.contenders?.split(',').includes(name) ?? true);
    const results = new Map(contenders.map((name) => [name, []]));
    for (let round = 0; round < runs; round++) for (const [name, all] of results) all.push(await runOnce(lane, name));
    console.log(`\n${lane}: the median of ${runs}, and the range`);
    console.table(Object.fromEntries([...results].map(([name, all]) => [name, rowOf(all)])));
  }
} finally {
  await admin.end();
  await Promise.all([broker.close(), postgres.close()]);
}

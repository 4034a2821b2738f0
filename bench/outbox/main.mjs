/** `npm run bench:outbox -- [--lanes a,b] [--runs 3] [--scale 1] [--skip-build]`, on a private broker and database. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { startBroker } from '../../scripts/broker/index.mjs';
import { startPostgres } from '../../scripts/postgres/index.mjs';
import { install } from '../install.mjs';
import { summarize } from '../report/statistics.mjs';
import { lanes } from './lanes.mjs';

const { values } = parseArgs({
  options: {
    lanes: { type: 'string', default: Object.keys(lanes).join() },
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
  const child = fork(join(import.meta.dirname, 'worker.mjs'), [JSON.stringify(job)], { timeout: 600_000 });
  let figures;
  child.once('message', (message) => (figures = message));
  await once(child, 'close');
  if (!figures) throw new Error(`${name} failed in the lane ${lane}.`);
  return figures;
}

try {
  for (const lane of chosen) {
    const { unit, contenders } = lanes[lane];
    const results = Object.fromEntries(contenders.map((name) => [name, []]));
    for (let round = 0; round < runs; round++) for (const name of contenders) results[name].push(await runOnce(lane, name));
    const median = (name, figure) => Number(summarize(results[name], figure).median.toPrecision(3));
    console.log(`\n${lane}, median of ${runs}`);
    console.table(Object.fromEntries(contenders.map((name) => [name, { [unit]: median(name, 'value'), 'peak MiB': median(name, 'peakMiB') }])));
  }
} finally {
  await admin.end();
  await Promise.all([broker.close(), postgres.close()]);
}

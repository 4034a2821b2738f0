import { fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { startBroker } from '../scripts/broker/index.mjs';
import { describeEnvironment } from './environment.mjs';
import { EARLIER } from './install.mjs';
import { jobOf, suites } from './lanes/index.mjs';
import { printProfile } from './report/profile.mjs';
import { removeOutput, underCallgrind } from './workloads/instructions.mjs';

/** Measures the lanes on a private broker, and passes the results so far to `save` after each. */
export async function measure(lanes, options, save) {
  const folder = mkdtempSync(join(tmpdir(), 'amqp-kit-bench-'));
  process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(1));
  const used = suites.filter((suite) => suite.lanes.some((lane) => lanes.includes(lane)));
  const broker = await startBroker(used.flatMap((suite) => suite.prepareBroker?.(folder) ?? []));
  const others = new Map();
  try {
    const results = { environment: await describeEnvironment(broker.url, options), lanes: {}, failures: [] };
    for (const lane of lanes) {
      if (lane.startBroker && !others.has(lane.startBroker)) others.set(lane.startBroker, await lane.startBroker());
      const target = others.get(lane.startBroker) ?? broker;
      const address = lane.address?.(target, folder) ?? { url: target.url };
      const job = { ...jobOf(lane, options.scale), ...address, instructions: options.instructions };
      results.lanes[lane.name] = await measureLane(lane, job, target, options, results.failures);
      save(results);
    }
    return results;
  } finally {
    await Promise.all([broker, ...others.values()].map((one) => one.close()));
  }
}

export const runsOf = (lane, runs) => Math.min(runs, lane.maxRuns ?? runs);

export const contendersOf = (lane, chosen) =>
  Object.keys(lane.contenders).filter((name) => chosen?.includes(name) ?? true);

async function measureLane(lane, job, broker, options, failures) {
  const [ours] = Object.keys(lane.contenders);
  const names = options.against ? [ours, EARLIER] : contendersOf(lane, options.contenders);
  const runs = Object.fromEntries(names.map((name) => [name, []]));
  const profileFile = options.profileFolder && join(options.profileFolder, `${lane.name}.cpuprofile`);
  if (profileFile) rmSync(profileFile, { force: true });
  const start = performance.now();
  for (let round = 0; round < runsOf(lane, options.runs); round++) {
    // Each round starts with another contender, so that none always follows the same one.
    for (const name of names.map((_, index) => names[(index + round) % names.length])) {
      if (!(name in runs)) continue;
      try {
        runs[name].push(await runOnce(lane, name, name === ours ? { ...job, profileFile } : job, broker));
      } catch (error) {
        console.error(`${lane.name}, ${name}: FAILED. ${error.message}`);
        failures.push({ lane: lane.name, contender: name });
        delete runs[name];
      }
    }
  }
  console.error(`${lane.name}: ${((performance.now() - start) / 1000).toFixed(1)} s`);
  if (profileFile) printProfile(profileFile);
  return runs;
}

async function runOnce(lane, name, job, broker) {
  const contender = name === EARLIER ? Object.keys(lane.contenders)[0] : name;
  const fixture = await lane.fixture(broker.url, job, lane.contenders[contender]);
  try {
    const figures = await inFreshProcess(lane, contender, job, name === EARLIER ? ['--conditions', EARLIER] : []);
    await fixture.verify();
    return figures;
  } finally {
    await fixture.remove();
  }
}

async function inFreshProcess(lane, contender, job, flags) {
  const slowdown = job.instructions ? 20 : 1;
  const timeout = Math.ceil(30 + 10 * lane.seconds * Math.max(1, job.count / lane.job.count)) * 1000 * slowdown;
  const execArgv = ['--expose-gc', ...flags];
  const child = fork(join(import.meta.dirname, 'worker.mjs'), [JSON.stringify({ lane: lane.name, contender, job })], {
    ...(job.instructions ? underCallgrind(execArgv) : { execArgv }),
    timeout,
    killSignal: 'SIGKILL',
  });
  let figures;
  child.once('message', (message) => (figures = message));
  const [code] = await once(child, 'close');
  removeOutput(child.pid);
  if (child.killed) throw new Error(`Not every message had arrived after ${timeout / 1000} s.`);
  if (code !== 0 || !figures) throw new Error(`Its process ended with code ${code}.`);
  return figures;
}

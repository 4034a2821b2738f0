/** Runs the whole chaos suite, and writes its table into docs/guarantees.md if every scenario ran and passed. */
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { ROOT, run } from '../../scripts/run.mjs';
import { rewriteBlocks } from './generated.mjs';

const PAGE = 'docs/guarantees.md';
/** The file whose scenarios make the rows. A stream scenario makes none, and may be skipped on some machines. */
const SCENARIOS = 'test/chaos/chaos.spec.ts';

const folder = mkdtempSync(join(tmpdir(), 'chaos-'));
try {
  if (process.argv.length > 2) throw new Error('This command takes no arguments, since the table needs a whole run.');
  await rewriteBlocks(join(ROOT, PAGE), { faults: await measure() });
  console.log(`Rewrote the fault table in ${PAGE}.`);
} catch (error) {
  console.error(`${error.message} ${PAGE} is unchanged.`);
  process.exitCode = 1;
} finally {
  rmSync(folder, { recursive: true });
}

async function measure() {
  const [resultsFile, reportFile] = ['results.json', 'report.md'].map((name) => join(folder, name));
  const env = { TEST_SUITE: 'chaos', TEST_DRIVER: 'amqp091', CHAOS_REPORT_FILE: reportFile };
  const started = performance.now();
  const code = await run(join(ROOT, 'node_modules/.bin/jest'), ['--json', '--outputFile', resultsFile], env);
  const seconds = Math.round((performance.now() - started) / 1000);
  if (code !== 0) throw new Error('The chaos suite failed.');

  const { testResults } = JSON.parse(readFileSync(resultsFile, 'utf8'));
  const scenarios = testResults.find(({ name }) => name.endsWith(SCENARIOS));
  if (scenarios === undefined) throw new Error(`${SCENARIOS} didn't run.`);
  const skipped = scenarios.assertionResults.find(({ status }) => status !== 'passed');
  if (skipped !== undefined) throw new Error(`The scenario "${skipped.fullName}" didn't run.`);
  return `${readFileSync(reportFile, 'utf8')}\n\nWith its stream scenarios, the suite took ${seconds} s.`;
}

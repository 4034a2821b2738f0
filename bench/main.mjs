/** `npm run bench`: the command line. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { parseArgs } from 'node:util';
import { ROOT } from '../scripts/run.mjs';
import { install } from './install.mjs';
import { lanes } from './lanes/index.mjs';
import { comparison, comparisonWithEarlier, report } from './report/tables.mjs';
import { contendersOf, measure, runsOf } from './runner.mjs';

const OUTPUT = join(ROOT, '.cache/bench');

const OPTIONS = {
  lanes: { type: 'string' },
  contenders: { type: 'string' },
  against: { type: 'string' },
  runs: { type: 'string', default: '5' },
  scale: { type: 'string', default: '1' },
  out: { type: 'string' },
  instructions: { type: 'boolean' },
  profile: { type: 'boolean' },
  'skip-build': { type: 'boolean' },
  compare: { type: 'boolean' },
  docs: { type: 'boolean' },
  help: { type: 'boolean' },
};

const USAGE = `Usage: npm run bench -- [options]

  --lanes a,b              Lanes or groups. Default: all. "headline" is client,nest, and "rest" is the others.
  --contenders a,b         Default: all
  --against commit         Measures this library beside that commit of it, in turns, and no peer
  --runs n                 Runs of each contender in each lane. Default: 5
  --scale x                Multiplies every message count; 0.05 checks that the lanes work
  --out file.json          Default: a new file in .cache/bench
  --instructions           Counts instructions with valgrind in place of time; slow, but nearly free of noise
  --profile                Writes a .cpuprofile of our last run in each traffic lane, and prints its top functions
  --skip-build             Measures the library as the last run built it
  --compare a.json b.json  Measures nothing; shows how b differs from a
  --docs a.json [b.json…]  Measures nothing; rewrites the tables and the chart in docs/performance.md
`;

const isHeadline = (lane) => lane.group === 'client' || lane.group === 'nest';
const namesOf = (lane) => [lane.name, lane.group, isHeadline(lane) ? 'headline' : 'rest'];
const everyContender = [...new Set(lanes.flatMap((lane) => contendersOf(lane)))];
const read = (file) => JSON.parse(readFileSync(file, 'utf8'));

function refuse(message) {
  console.error(`${message} See npm run bench -- --help.`);
  process.exit(2);
}

function help() {
  const groups = [...new Set(lanes.map((lane) => lane.group))].map((group) => {
    const members = lanes.filter((lane) => lane.group === group);
    const seconds = members.reduce((sum, lane) => sum + lane.seconds * runsOf(lane, 5) * contendersOf(lane).length, 0);
    return `  ${group.padEnd(9)} ${(seconds / 60).toFixed(1)} min  ${members.map((lane) => lane.name).join(' ')}`;
  });
  const heading = 'Groups, their expected time at 5 runs on two idle cores, and their lanes:';
  return [USAGE, heading, ...groups, '', `Contenders: ${everyContender.join(' ')}`].join('\n');
}

function listOf(text, known, what) {
  const names = text?.split(',');
  const unknown = names?.find((name) => !known.includes(name));
  if (unknown !== undefined) refuse(`There is no ${what} "${unknown}".`);
  return names;
}

async function bench(values) {
  const wanted = listOf(values.lanes, lanes.flatMap(namesOf), 'lane or group');
  const contenders = listOf(values.contenders, everyContender, 'contender');
  const [runs, scale] = [Number(values.runs), Number(values.scale)];
  if (!Number.isInteger(runs) || runs < 1) refuse('--runs takes a whole number from 1.');
  if (!Number.isFinite(scale) || scale <= 0) refuse('--scale takes a number above 0.');
  const chosen = lanes
    .filter((lane) => wanted?.some((name) => namesOf(lane).includes(name)) ?? true)
    .filter((lane) => contendersOf(lane, contenders).length > 0);
  if (chosen.length === 0) refuse('None of those contenders is in those lanes.');

  const file = values.out ?? join(OUTPUT, `${new Date().toISOString().replaceAll(':', '-')}.json`);
  for (const folder of [OUTPUT, dirname(file)]) mkdirSync(folder, { recursive: true });
  if (!values['skip-build']) await install(values.against);
  const options = {
    contenders,
    against: values.against,
    instructions: values.instructions,
    runs,
    scale,
    profileFolder: values.profile ? OUTPUT : undefined,
  };
  const results = await measure(chosen, options, (soFar) => writeFileSync(file, `${JSON.stringify(soFar, null, 2)}\n`));
  console.log(
    `\n${values.against ? comparisonWithEarlier(results) : report(results)}\n\nSaved as ${relative('.', file)}`,
  );
  for (const { lane, contender } of results.failures) console.error(`FAILED: ${contender} in ${lane}`);
  if (results.failures.length > 0) process.exitCode = 1;
}

function parse() {
  try {
    return parseArgs({ options: OPTIONS, allowPositionals: true });
  } catch (error) {
    return refuse(`${error.message}.`);
  }
}

const { values, positionals: files } = parse();
if (values.help) {
  console.log(help());
} else if (values.compare) {
  if (files.length !== 2) refuse('--compare takes two files.');
  console.log(comparison(...files.map(read)));
} else if (values.docs) {
  if (files.length === 0) refuse('--docs takes at least one file.');
  const { rewriteDocs } = await import('./report/docs.mjs');
  await rewriteDocs(files.map(read));
} else {
  if (files.length > 0) refuse(`"${files[0]}" is not an option.`);
  await bench(values);
}

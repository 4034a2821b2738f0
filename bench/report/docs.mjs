import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../scripts/run.mjs';
import { rewriteBlocks } from '../../test/docs/generated.mjs';
import { chart } from './chart.mjs';
import { report } from './tables.mjs';

const PAGE = join(ROOT, 'docs/performance.md');

/** Rewrites the generated blocks. Where several saved runs have a lane, the last one counts. */
export async function rewriteDocs(saved) {
  const results = { lanes: Object.assign({}, ...saved.map((run) => run.lanes)) };
  const svg = chart(results);
  if (svg) writeFileSync(join(ROOT, 'docs/performance.svg'), svg);
  await rewriteBlocks(PAGE, {
    chart: svg ? '![Client CPU per message, beside the peers](performance.svg)' : '',
    environment: [...new Set(saved.map(describe))].join('\n\n'),
    tables: report(results, { withTargets: false }),
  });
}

function describe({ environment, failures }) {
  const { date, cpu, cores, platform, node, rabbitmq, packages, runs, scale, profiled } = environment;
  const versions = Object.entries(packages).map(([name, version]) => `${name} ${version}`);
  return [
    `Measured on ${date}: ${cores} cores of ${cpu}, ${platform}, Node ${node}, RabbitMQ ${rabbitmq}. Runs: ${runs}.`,
    `Packages: ${versions.join(', ')}.`,
    ...(scale === 1 ? [] : [`**Message counts were scaled by ${scale}.**`]),
    ...(profiled ? ['**Our runs were profiled, which slows them.**'] : []),
    ...failures.map(({ lane, contender }) => `**${contender} failed in ${lane}.**`),
  ].join('\n');
}

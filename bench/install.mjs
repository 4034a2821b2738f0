import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureDependencies } from '../scripts/dependencies.mjs';
import { ROOT, runOrExit } from '../scripts/run.mjs';
import { archiveCommit } from '../test/compat/history.mjs';

/** The export condition under which the library's name means the build of `--against`. */
export const EARLIER = 'earlier';

/**
 * Installs the peers and compiles the library in among them. There it is imported by its public name, and it finds the
 * same Nest and RxJS as they do.
 */
export async function install(against) {
  await ensureDependencies();
  await ensureDependencies('bench');
  const folder = join(ROOT, 'bench/node_modules/nestjs-amqp-kit');
  rmSync(folder, { recursive: true, force: true });
  await compile(ROOT, join(folder, 'dist/esm'));
  if (against) await compile(await checkOut(against), join(folder, `${EARLIER}/esm`));

  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  for (const [name, files] of Object.entries(manifest.exports)) {
    if (files.import) manifest.exports[name] = { [EARLIER]: files.import.replace('dist', EARLIER), ...files };
  }
  writeFileSync(join(folder, 'package.json'), JSON.stringify(manifest));
}

async function checkOut(commit) {
  const folder = join(ROOT, '.cache/bench/against');
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  archiveCommit(ROOT, commit, `${folder}.tar`);
  await runOrExit('tar', ['-xf', `${folder}.tar`, '-C', folder]);
  return folder;
}

async function compile(sources, output) {
  const flags = ['-p', join(sources, 'tsconfig.esm.json'), '--noCheck', '--declaration', 'false', '--outDir', output];
  await runOrExit(process.execPath, ['node_modules/typescript/bin/tsc', ...flags]);
  writeFileSync(join(output, 'package.json'), '{ "type": "module" }\n');
}

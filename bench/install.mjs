import { copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ensureDependencies } from '../scripts/dependencies.mjs';
import { ROOT, runOrExit } from '../scripts/run.mjs';

/**
 * Installs the peers and compiles the library in among them. There it is imported by its public name, and it finds the
 * same Nest and RxJS as they do.
 */
export async function install() {
  await ensureDependencies();
  await ensureDependencies('bench');
  const folder = join(ROOT, 'bench/node_modules/nestjs-amqp-kit');
  const output = join(folder, 'dist/esm');
  rmSync(folder, { recursive: true, force: true });
  const flags = ['-p', 'tsconfig.esm.json', '--noCheck', '--declaration', 'false', '--outDir', output];
  await runOrExit(process.execPath, ['node_modules/typescript/bin/tsc', ...flags]);
  copyFileSync(join(ROOT, 'package.json'), join(folder, 'package.json'));
  writeFileSync(join(output, 'package.json'), '{ "type": "module" }\n');
}

/** Builds the libraries twice, into dist/cjs and dist/esm. */
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT, runOrExit } from './run.mjs';

for (const format of ['cjs', 'esm']) {
  rmSync(join(ROOT, 'dist', format), { recursive: true, force: true });
  await runOrExit(process.execPath, ['node_modules/typescript/bin/tsc', '-p', `tsconfig.${format}.json`]);
}
writeFileSync(join(ROOT, 'dist/esm/package.json'), '{ "type": "module" }\n');

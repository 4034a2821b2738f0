/** Builds the libraries twice, into dist/cjs and dist/esm. */
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { MANIFEST, ROOT, run } from './run.mjs';

function build(format) {
  rmSync(join(ROOT, 'dist', format), { recursive: true, force: true });
  return run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', `tsconfig.${format}.json`]);
}

const failure = (await Promise.all(['cjs', 'esm'].map(build))).find((code) => code !== 0);
if (failure !== undefined) process.exit(failure);

writeFileSync(join(ROOT, 'dist/esm/package.json'), '{ "type": "module" }\n');
for (const bin of Object.values(MANIFEST.bin)) chmodSync(join(ROOT, bin), 0o755);

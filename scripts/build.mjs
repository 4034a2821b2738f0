/** Builds the libraries twice, into dist/cjs and dist/esm. */
import { chmodSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { writeConsolePage } from './console-page.mjs';
import { MANIFEST, ROOT, run } from './run.mjs';

function build(format) {
  rmSync(join(ROOT, 'dist', format), { recursive: true, force: true });
  return run(process.execPath, ['node_modules/typescript/bin/tsc', '-p', `tsconfig.${format}.json`]);
}

const failure = (await Promise.all(['cjs', 'esm'].map(build))).find((code) => code !== 0);
if (failure !== undefined) process.exit(failure);

for (const format of ['cjs', 'esm']) writeConsolePage(join(ROOT, 'dist', format), format);
writeFileSync(join(ROOT, 'dist/esm/package.json'), '{ "type": "module" }\n');
for (const bin of Object.values(MANIFEST.bin)) chmodSync(join(ROOT, bin), 0o755);

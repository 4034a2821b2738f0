/** Generates Prisma's client, type-checks the adapters against their libraries, and runs the slower tests of the outbox. */
import { ensureDependencies } from './dependencies.mjs';
import { withDatabase } from './postgres/index.mjs';
import { run, runOrExit } from './run.mjs';

const ADAPTERS = 'test/outbox-suite/adapters';

await ensureDependencies();
// Generating needs no engine, and without these Prisma would download one and look for updates.
const offline = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
const generate = [
  'node_modules/prisma/build/index.js',
  'generate',
  '--no-hints',
  '--schema',
  `${ADAPTERS}/schema.prisma`,
];
const failure = await run(process.execPath, generate, offline);
if (failure) process.exit(failure);
await runOrExit(process.execPath, ['node_modules/typescript/bin/tsc', '-p', `${ADAPTERS}/tsconfig.json`]);
// No broker: the chaos test starts its own, and the others use the one in memory.
process.exitCode = await withDatabase((DATABASE_URL, whyNoDatabase) => {
  if (whyNoDatabase) {
    console.error(whyNoDatabase);
    return 1;
  }
  const jest = ['node_modules/jest/bin/jest.js', ...process.argv.slice(2)];
  return run(process.execPath, jest, { DATABASE_URL, TEST_SUITE: 'outbox' });
});

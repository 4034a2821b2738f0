/** Type-checks the libraries against Nest 12, then runs the Nest-facing tests on it. Arguments go to jest. */
import { ensureDependencies } from './dependencies.mjs';
import { run, runOrExit } from './run.mjs';

await ensureDependencies();
await ensureDependencies('test/nest12');
await runOrExit(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'test/nest12/tsconfig.json']);
process.exitCode = await run(process.execPath, ['scripts/test.mjs', ...process.argv.slice(2)], {
  TEST_SUITE: 'nest12',
});

/** Installs, builds and runs the sample with a broker. Arguments go to the sample. */
import { HOW_TO_GET_A_BROKER, NoBrokerError } from './broker/index.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { run, runOrExit } from './run.mjs';
import { withBroker } from './with-broker.mjs';

await ensureDependencies();
console.error('Building the package and the sample…');
await runOrExit(process.execPath, ['scripts/build.mjs']);
await runOrExit(process.execPath, ['node_modules/@nestjs/cli/bin/nest.js', 'build', 'sample']);

try {
  const args = ['dist/apps/sample/main.js', ...process.argv.slice(2)];
  process.exitCode = await withBroker((url) => run(process.execPath, args, { AMQP_URL: url }));
} catch (error) {
  if (!(error instanceof NoBrokerError)) throw error;
  console.error(`${error.message}\n${HOW_TO_GET_A_BROKER}`);
  process.exitCode = 1;
}

/** Installs, builds and runs the sample with a broker and a database, or stand-ins for them. Arguments go to the sample. */
import { HOW_TO_GET_A_BROKER, NoBrokerError } from './broker/index.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { withDatabase } from './postgres/index.mjs';
import { run, runOrExit } from './run.mjs';
import { withBroker } from './with-broker.mjs';

await ensureDependencies();
console.error('Building the package and the sample…');
await runOrExit(process.execPath, ['scripts/build.mjs']);
await runOrExit(process.execPath, ['node_modules/@nestjs/cli/bin/nest.js', 'build', 'sample']);

const args = process.argv.slice(2);
await withDatabase(async (databaseUrl, whyNoDatabase) => {
  if (whyNoDatabase) console.error(`${whyNoDatabase}\n\nRUNNING ON PGLITE INSTEAD OF A POSTGRESQL SERVER.\n`);
  const sample = (env, ...more) =>
    run(process.execPath, ['dist/apps/sample/main.js', ...args, ...more], { ...env, DATABASE_URL: databaseUrl });

  try {
    process.exitCode = await (args.includes('--in-memory') ? sample() : withBroker((url) => sample({ AMQP_URL: url })));
  } catch (error) {
    if (!(error instanceof NoBrokerError)) throw error;
    console.error(
      `${error.message}\n${HOW_TO_GET_A_BROKER}\n\nRUNNING ON THE IN-MEMORY TEST DOUBLE INSTEAD OF RABBITMQ.\n`,
    );
    process.exitCode = await sample({}, '--in-memory');
    console.error('\nThat ran on the in-memory test double, not on RabbitMQ.');
  }
});

/** Runs jest with a broker and a database. Arguments go to jest. */
import { HOW_TO_GET_A_BROKER, NoBrokerError } from './broker/index.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { withDatabase } from './postgres/index.mjs';
import { run } from './run.mjs';
import { withBroker } from './with-broker.mjs';

const jest = (env) => run(process.execPath, ['node_modules/jest/bin/jest.js', ...process.argv.slice(2)], env);

function reportMissing(what, why) {
  console.error(`\nTHERE WAS NO ${what}. ${why}`);
  if (process.env.CI !== 'true') return;
  console.error('\nUnder CI=true, that is a failure.');
  process.exitCode ||= 1;
}

await ensureDependencies();
await withDatabase(async (databaseUrl, whyNoDatabase) => {
  const env = { DATABASE_URL: databaseUrl };
  try {
    process.exitCode = await withBroker((url, streamUrl) =>
      jest({ ...env, AMQP_URL: url, AMQP_STREAM_URL: streamUrl }),
    );
  } catch (error) {
    if (!(error instanceof NoBrokerError)) throw error;
    process.exitCode = await jest(env);
    reportMissing('BROKER', `${error.message}\n${HOW_TO_GET_A_BROKER}`);
  }
  if (whyNoDatabase) reportMissing('DATABASE', whyNoDatabase);
});

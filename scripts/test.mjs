/** Runs jest with a broker. Arguments go to jest. */
import { HOW_TO_GET_A_BROKER, NoBrokerError } from './broker/index.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { run } from './run.mjs';
import { withBroker } from './with-broker.mjs';

const jest = (env) => run(process.execPath, ['node_modules/jest/bin/jest.js', ...process.argv.slice(2)], env);

await ensureDependencies();
try {
  process.exitCode = await withBroker((url, streamUrl) => jest({ AMQP_URL: url, AMQP_STREAM_URL: streamUrl }));
} catch (error) {
  if (!(error instanceof NoBrokerError)) throw error;
  process.exitCode = await jest();
  console.error(`\nTHERE WAS NO BROKER. ${error.message}\n${HOW_TO_GET_A_BROKER}`);
  if (process.env.CI === 'true') {
    console.error('\nUnder CI=true, that is a failure.');
    process.exitCode ||= 1;
  }
}

/** Runs the tests with clients in Java and Python. Arguments go to jest. */
import { preparePeers } from '../test/interop/peers/programs.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { run } from './run.mjs';
import { withBroker } from './with-broker.mjs';

await ensureDependencies();
// The downloads go on while the broker starts.
const preparing = preparePeers();
preparing.catch(() => undefined);
process.exitCode = await withBroker(async (url, streamUrl) => {
  const env = {
    TEST_SUITE: 'peers',
    PEERS: JSON.stringify(await preparing),
    AMQP_URL: url,
    AMQP_STREAM_URL: streamUrl,
  };
  return run(process.execPath, ['node_modules/jest/bin/jest.js', ...process.argv.slice(2)], env);
});

/** Runs the suite `brokers` on a private Artemis and a private ActiveMQ Classic. `TEST_BROKER` chooses one; arguments go to jest. */
import { JMS_BROKERS, JMS_PEER } from '../test/jms/brokers.mjs';
import { ensureDependencies } from './dependencies.mjs';
import { javaProgram } from './java/index.mjs';
import { run } from './run.mjs';

const names = process.env.TEST_BROKER ? [process.env.TEST_BROKER] : Object.keys(JMS_BROKERS);
if (!Object.hasOwn(JMS_BROKERS, names[0])) {
  console.error(`TEST_BROKER must be one of ${Object.keys(JMS_BROKERS).join(', ')}.`);
  process.exit(2);
}

await ensureDependencies();
// One after another, since Maven doesn't lock its local repository. The next broker is fetched during the tests of the last.
await javaProgram(JMS_PEER);
let fetching = javaProgram(JMS_BROKERS[names[0]].program);

for (const [index, name] of names.entries()) {
  await fetching;
  if (index + 1 < names.length) (fetching = javaProgram(JMS_BROKERS[names[index + 1]].program)).catch(() => undefined);
  console.error(`Starting a private ${JMS_BROKERS[name].title}…`);
  const broker = await JMS_BROKERS[name].start();
  const env = {
    TEST_SUITE: 'brokers',
    TEST_DRIVER: 'amqp10',
    TEST_BROKER: name,
    AMQP_URL: broker.url,
    BROKER_ADMIN_URL: broker.adminUrl,
  };
  const code = await run(process.execPath, ['node_modules/jest/bin/jest.js', ...process.argv.slice(2)], env);
  await broker.close();
  process.exitCode ||= code;
  // It was ended by a signal, such as Ctrl-C.
  if (code > 128) break;
}

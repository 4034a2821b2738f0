/** Installs the package into fresh apps and uses it there: from a tarball, or with `--git` from the checkout's HEAD. */
import { pathToFileURL } from 'node:url';
import { parseArgs } from 'node:util';
import { HOW_TO_GET_A_BROKER, NoBrokerError, startBroker } from '../../scripts/broker/index.mjs';
import { Sandbox } from '../../scripts/broker/sandbox.mjs';
import { ROOT } from '../../scripts/run.mjs';
import { checkBareApp, checkNestApp } from './apps.mjs';
import { checkTarball, pack } from './tarball.mjs';

const { git } = parseArgs({ options: { git: { type: 'boolean' } } }).values;
const sandbox = new Sandbox();
let broker;
try {
  // A broker of its own, because the README's example takes names that someone else's may use.
  broker = await startBroker();
  const source = git ? `git+${pathToFileURL(ROOT).href.replace(/\/$/, '')}` : await pack(sandbox);

  const inVhost = async (name) => {
    await broker.ctl('add_vhost', name);
    await broker.ctl('set_permissions', '--vhost', name, 'guest', '.*', '.*', '.*');
    return { sandbox, source, url: `${broker.url}/${name}` };
  };
  const checks = ['nest11', 'nest12'].map(async (name) => checkNestApp(name, await inVhost(name)));
  // From git, npm packs the same tarball, and builds it anew for each app.
  if (!git) checks.push(checkTarball(sandbox, source), checkBareApp({ sandbox, source, url: broker.url }));

  for (const { status, reason } of await Promise.allSettled(checks)) if (status === 'rejected') fail(reason);
} catch (error) {
  fail(error);
} finally {
  await Promise.all([sandbox.close(), broker?.close()]);
}

function fail(error) {
  console.error(`\nFAILED ${error.message}`);
  if (error instanceof NoBrokerError) console.error(HOW_TO_GET_A_BROKER);
  process.exitCode = 1;
}

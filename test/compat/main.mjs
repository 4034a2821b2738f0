/** Holds today's build to every release in `releases.mjs`. CONTRIBUTING.md has the two promises. */
import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { HOW_TO_GET_A_BROKER, NoBrokerError } from '../../scripts/broker/index.mjs';
import { Sandbox } from '../../scripts/broker/sandbox.mjs';
import { ROOT } from '../../scripts/run.mjs';
import { withBroker } from '../../scripts/with-broker.mjs';
import { Folder } from '../install/folder.mjs';
import { App } from './app.mjs';
import { buildRelease, buildToday } from './builds.mjs';
import { lostNames } from './checks/lost-names.mjs';
import { readReports } from './checks/reports.mjs';
import { unseenErrorCodes, untriedCommands } from './checks/untried.mjs';
import { unusedNames } from './checks/unused-names.mjs';
import { RELEASES } from './releases.mjs';
import { runTests } from './run-tests.mjs';

/** Makes `require` take the CommonJS build, as jest does. */
const COMMONJS_BUILD = '--no-experimental-require-module';
const HELP_TIMEOUT_MS = 30_000;

if (process.env.AMQP_URL && !process.env.AMQP_STREAM_URL) {
  console.error('AMQP_URL goes unused, since these checks need AMQP_STREAM_URL too.');
  delete process.env.AMQP_URL;
}

const sandbox = new Sandbox();
try {
  const releases = await installReleases();
  const today = await App.install(sandbox, await buildToday(sandbox), namesOf(releases.map(({ build }) => build)));
  const selfTest = runTests(new Folder(sandbox, ROOT), 'the checks can fail', ['test/compat/self-test.mjs']);
  await all([selfTest, ...[...releases, today].map((app) => app.compile())]);
  for (const release of releases) await checkNames(release, today);

  await withBroker(async (url, streamUrl) => {
    const env = { AMQP_URL: url, AMQP_STREAM_URL: streamUrl };
    await all([checkToday(today, env), checkReleases(releases, today, env)]);
  });
} catch (error) {
  fail(error);
} finally {
  await sandbox.close();
}

/** Each release gets its own program and those of the releases before it. */
async function installReleases() {
  const builds = [];
  const apps = [];
  for (const commit of RELEASES) {
    builds.push(await buildRelease(sandbox, commit));
    apps.push(await App.install(sandbox, builds.at(-1), namesOf(builds)));
  }
  return apps;
}

function namesOf(builds) {
  return builds.map(({ name }) => name);
}

async function checkNames(release, today) {
  const { build, sources } = release;
  const reports = readReports(build.api);
  expectNone(`names of ${build.name} that left api/`, lostNames(reports, readReports(today.build.api)));
  const texts = Object.fromEntries(sources.map((path) => [path, readFileSync(path, 'utf8')]));
  const { count, unused } = unusedNames(reports, texts);
  expectNone(`names of ${build.name} (of ${count}) that no program uses`, unused);

  // A report reads the same whether a class is exported as a value or only as a type.
  const [released, kept] = await Promise.all([release, today].map((app) => app.values(Object.keys(reports))));
  const lost = released.filter((value) => !kept.includes(value));
  expectNone(`values of ${build.name} that are gone at run time`, lost);
}

async function checkToday(today, env) {
  await today.run('the programs pass', env);
  // The command line has no CommonJS build.
  await today.run('the programs pass on the CommonJS build', env, { nodeFlags: [COMMONJS_BUILD], except: 'cli' });
}

async function checkReleases(releases, today, env) {
  for (const release of releases) {
    const { name, api } = release.build;
    const trail = await release.run('the programs pass', env);
    const help = (...command) =>
      execFileSync(process.execPath, [release.bin, ...command, '--help'], {
        encoding: 'utf8',
        timeout: HELP_TIMEOUT_MS,
      });
    expectNone(`error codes of ${name} that no program meets`, unseenErrorCodes(readReports(api), trail));
    expectNone(`commands, flags and exit codes of ${name} that no program meets`, untriedCommands(help, trail));

    const apps = { COMPAT_RELEASE: release.path, COMPAT_TODAY: today.path };
    await runTests(today, `it works side by side with ${name}`, ['dist/side-by-side/rolling.js'], { ...env, ...apps });
  }
}

/** Lets all finish before it fails, so that each cleans up on the broker. */
async function all(checks) {
  const errors = (await Promise.allSettled(checks)).flatMap(({ reason }) => reason ?? []);
  errors.slice(1).forEach(fail);
  if (errors.length > 0) throw errors[0];
}

function expectNone(what, found) {
  if (found.length === 0) console.log(`ok there are no ${what}`);
  else fail(new Error([`There are ${what}:`, ...found].join('\n  ')));
}

function fail(error) {
  console.error(`\nFAILED ${error.message}`);
  if (error instanceof NoBrokerError) console.error(HOW_TO_GET_A_BROKER);
  process.exitCode = 1;
}

/** Shows on small samples that each check finds what it is for, and lets harmless changes pass. */
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { existsSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { test } from 'node:test';
import { pathToFileURL } from 'node:url';
import { MANIFEST, ROOT } from '../../scripts/run.mjs';
import { lostNames } from './checks/lost-names.mjs';
import { unseenErrorCodes, untriedCommands } from './checks/untried.mjs';
import { unusedNames } from './checks/unused-names.mjs';
import { archiveCommit } from './history.mjs';

const REPORT = `
  interface Base { url: string; startup?: { wait?: boolean } }
  export interface Options extends Base { mode?: 'check' | 'skip'; from?: number | Date; hosts?: readonly Host[] }
  interface Host { port?: number }
  export class Client { static open(options: Options, name?: string): Promise<Client>; close(): void }
  export type AmqpErrorCode = keyof typeof CODES;
  const CODES: { readonly CLOSED: true; readonly NACKED: true };
  export function version(): string;`;

const PROGRAM = `
  import { Client, version, type AmqpErrorCode, type Options } from '${MANIFEST.name}';
  const options: Options = { url: version(), startup: { wait: true }, mode: 'check', from: 1, hosts: [{ port: 1 }] };
  const codes: AmqpErrorCode[] = ['CLOSED', 'NACKED'];
  const namesakes = { wait: true, mode: 'skip', close() {} };
  Client.open({ ...options, mode: 'skip' }, 'name').then((client) => client.close());`;

const HELP = `Commands:\n  dead list <queue>  Lists\n\nOptions:\n  -y, --yes  Agrees\n\nExit codes: 0 done, 2 wrong usage`;

const reportsOf = (text) => ({ [MANIFEST.name]: text });
const bare = (names) => names.map((name) => name.replace(`${MANIFEST.name} `, ''));

function edited(text, from, to) {
  assert.ok(text.includes(from), `The sample has no ${from}`);
  return text.replace(from, to);
}

test('a name that leaves the reports is found', () => {
  for (const [from, to, name] of [
    ['export function', 'function', 'version'],
    ['export class Client { static', 'export interface Client {', 'Client'],
    ['close(): void', '', 'Client.close'],
    [', name?: string', '', 'Client.open(name)'],
    ['wait?: boolean', 'waits?: boolean', 'Options.startup.wait'],
    ['port?: number', 'host?: string', 'Options.hosts.port'],
    [` | 'skip'`, '', 'Options.mode: "skip"'],
    [' | Date', '', 'Options.from: Date'],
    ['readonly NACKED: true', '', 'AmqpErrorCode: "NACKED"'],
  ]) {
    assert.deepEqual(bare(lostNames(reportsOf(REPORT), reportsOf(edited(REPORT, from, to)))), [name]);
  }
  const withEntryPoint = { ...reportsOf(REPORT), extra: 'export function more(): void;' };
  assert.deepEqual(lostNames(withEntryPoint, reportsOf(REPORT)), ['extra more']);
});

test('additions and renamed private types are no loss', () => {
  const grown = [
    [`'skip'`, `'skip' | 'declare'`],
    ['close(): void', 'close(now: true): void; close(): void; drain(): void'],
    ['interface Host {', 'export interface Host { name?: string;'],
    ['interface Base {', 'interface Root {'],
    ['extends Base', 'extends Root'],
    ['readonly CLOSED', 'readonly TIMEOUT: true; readonly CLOSED'],
  ].reduce((text, edit) => edited(text, ...edit), REPORT);
  assert.deepEqual(lostNames(reportsOf(REPORT), { ...reportsOf(grown), extra: 'export const more: 1;' }), []);
});

test('a name that the program leaves out is found', () => {
  const unusedIn = (text) => bare(unusedNames(reportsOf(REPORT), { [join(ROOT, 'program.ts')]: text }).unused);
  assert.deepEqual(unusedIn(PROGRAM), []);
  for (const [from, to, names] of [
    ['version()', `''`, ['version', 'version()']],
    ['startup: { wait: true }', 'startup: {}', ['Base.startup.wait']],
    [`...options, mode: 'skip'`, '...options', [`Options.mode: 'skip'`]],
    [`, 'NACKED'`, '', [`AmqpErrorCode: 'NACKED'`]],
    [`, 'name'`, '', ['Client.open(name?)']],
    ['client.close()', 'namesakes.close()', ['Client.close()']],
  ]) {
    assert.deepEqual(unusedIn(edited(PROGRAM, from, to)), names);
  }
});

test('an error code that the program never meets is found', () => {
  assert.deepEqual(unseenErrorCodes(reportsOf(REPORT), [{ errorCode: 'CLOSED' }]), ['NACKED']);
});

test('a command, flag or exit code that the program never meets is found', () => {
  const run = (line, exitCode = 0) => ({ args: line.split(' '), exitCode });
  const untried = (...trail) => untriedCommands(() => HELP, trail);
  assert.deepEqual(untried(run('dead list q -y'), run('dead list q --yes'), run('dead', 2)), []);
  assert.deepEqual(untried(run('dead list q -y'), run('dead list --yes', 2)), ['--yes', 'dead list --yes']);
  assert.deepEqual(untried(run('-y --yes'), run('dead list -y --yes --help')), [
    'dead list',
    'dead list -y',
    'dead list --yes',
    'exit code 2',
  ]);
  assert.throws(() => untriedCommands(() => 'Another layout', []), /The help has nothing like/);
});

test('a shallow clone fetches a release, or says what it needs', (context) => {
  const folder = mkdtempSync(join(tmpdir(), 'amqp-kit-'));
  context.after(() => rmSync(folder, { recursive: true }));
  const [origin, clone, archive] = ['origin', 'clone', 'release.tar'].map((name) => join(folder, name));
  const settings = ['user.name=test', 'user.email=test@example.invalid', 'commit.gpgsign=false'];
  const git = (...args) =>
    execFileSync('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], {
      encoding: 'utf8',
      stdio: 'pipe',
      timeout: 30_000,
    }).trim();
  git('init', origin);
  for (const message of ['older', 'old', 'new']) git('-C', origin, 'commit', '--allow-empty', '--message', message);
  git('clone', '--depth=1', pathToFileURL(origin).href, clone);
  const [older, old] = git('-C', origin, 'rev-parse', 'HEAD~2', 'HEAD~1').split('\n');

  archiveCommit(clone, old, archive);
  assert.ok(existsSync(archive));
  git('-C', clone, 'remote', 'remove', 'origin');
  assert.throws(() => archiveCommit(clone, older, archive), new RegExp(`git fetch --depth=1 <remote> ${older}`));
});

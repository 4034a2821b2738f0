/** A private PostgreSQL: a free loopback port, throwaway data, and nothing left behind. */
import { execFile, execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { chownSync, readFileSync, realpathSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { createEnvironment, folderOnPath, installFromCondaForge } from '../broker/conda.mjs';
import { freePort, LOOPBACK } from '../broker/ports.mjs';
import { isRunning, Sandbox } from '../broker/sandbox.mjs';
import { waitFor } from '../broker/wait.mjs';

const VERSION = '18';
/** Links into root's package cache would be closed to `nobody`. */
const COPY = ['--always-copy'];

export const HOW_TO_GET_A_DATABASE = `To get a database, do one of these:
  - put micromamba, mamba or conda on PATH, and PostgreSQL is installed into .cache/ for you
  - put PostgreSQL's initdb on PATH
  - set DATABASE_URL to a database of your own`;

/** PostgreSQL is not installed and can't be. */
export class NoDatabaseError extends Error {}

/** Resolves with `{ url, port, crash, start, close }`. `crash` skips the checkpoint, so `start` recovers from the log. */
export async function startPostgres() {
  const installed = await findPostgres();
  const sandbox = new Sandbox();
  try {
    const user = unprivilegedUser(sandbox);
    const bin = await withinReach(installed, sandbox, user);
    const [data, passwordFile, logFile] = ['data', 'password', 'log'].map((name) => join(sandbox.folder, name));
    const [password, port] = [randomUUID(), await freePort()];
    const options = { env: { PATH: process.env.PATH, LC_ALL: 'C', TZ: 'UTC0' }, cwd: sandbox.folder, ...user };
    writeFileSync(passwordFile, password, { mode: 0o644 });
    const setup = ['-D', data, '-U', 'postgres', '-A', 'scram-sha-256', '--pwfile', passwordFile, '-E', 'UTF8', '-N'];
    await promisify(execFile)(join(bin, 'initdb'), setup, { ...options, timeout: 120_000 });

    const settings = [
      `listen_addresses=${LOOPBACK}`,
      `port=${port}`,
      'unix_socket_directories=',
      'max_connections=200',
    ];
    const args = ['-D', data, ...[...settings, 'dynamic_shared_memory_type=mmap'].flatMap((one) => ['-c', one])];
    let server;
    const start = async () => {
      writeFileSync(logFile, '');
      server = sandbox.spawn(join(bin, 'postgres'), args, { ...options, logFile });
      const isReady = () => {
        const log = readFileSync(logFile, 'utf8');
        if (!isRunning(server)) throw new Error(`PostgreSQL ended as it started:\n${log}`);
        return log.includes('ready to accept connections');
      };
      await waitFor(isReady, 'PostgreSQL to start', 60_000);
    };
    const crash = async () => {
      server.kill('SIGQUIT');
      await waitFor(() => !isRunning(server), 'PostgreSQL to end', 30_000);
    };
    await start();
    const url = `postgres://postgres:${password}@${LOOPBACK}:${port}/postgres`;
    return { url, port, crash, start, close: () => crash().finally(() => sandbox.close()) };
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}

/** Calls `use` with `DATABASE_URL`, or else with the URL of a private server. If none can be had, with the reason. */
export async function withDatabase(use) {
  if (process.env.DATABASE_URL) return use(process.env.DATABASE_URL);
  console.error('Starting a private PostgreSQL…');
  let server;
  try {
    server = await startPostgres();
  } catch (error) {
    if (!(error instanceof NoDatabaseError)) throw error;
    return use(undefined, `${error.message}\n${HOW_TO_GET_A_DATABASE}`);
  }
  try {
    return await use(server.url);
  } finally {
    await server.close();
  }
}

/** PostgreSQL and PgBouncer refuse to run as root. Then this gives the sandbox to `nobody`, and returns that user's ids. */
export function unprivilegedUser(sandbox) {
  if (process.getuid() !== 0) return {};
  const [uid, gid] = ['-u', '-g'].map((flag) => Number(execFileSync('id', [flag, 'nobody'])));
  chownSync(sandbox.folder, uid, gid);
  return { uid, gid };
}

/** Resolves with the folder of the programs, which are installed on first use. */
async function findPostgres() {
  try {
    return realpathSync(join(await installFromCondaForge('PostgreSQL', 'postgresql', VERSION, COPY), 'bin'));
  } catch (error) {
    const folder = folderOnPath('initdb');
    if (folder === undefined) throw new NoDatabaseError(error.message);
    console.error(`${error.message}\nUsing the PostgreSQL in ${folder}.`);
    return dirname(realpathSync(join(folder, 'initdb')));
  }
}

/** A checkout in root's home is closed to `nobody`. An installation can't be moved, so the sandbox then gets its own. */
async function withinReach(bin, sandbox, user) {
  if (user.uid === undefined || spawnSync(join(bin, 'postgres'), ['--version'], user).status === 0) return bin;
  const prefix = join(sandbox.folder, 'installation');
  await createEnvironment(prefix, `postgresql=${VERSION}`, COPY).catch((cause) => {
    throw new NoDatabaseError(`The user nobody can't run the PostgreSQL in ${bin}, and no other can be installed.`, {
      cause,
    });
  });
  return join(prefix, 'bin');
}

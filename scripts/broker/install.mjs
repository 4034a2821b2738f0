import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { basename, delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

const DEFAULT_VERSION = '4.2.5';
const INSTALL_TIMEOUT_MS = 15 * 60_000;
const CACHE = join(dirname(fileURLToPath(import.meta.url)), '..', '..', '.cache');

// The script that Debian and Fedora put on PATH switches to the system's user and folders. It wraps these.
const UNWRAPPED_SCRIPTS = '/usr/lib/rabbitmq/bin';

export const HOW_TO_GET_A_BROKER = `To get a broker, do one of these:
  - put micromamba, mamba or conda on PATH, and RabbitMQ is installed into .cache/ for you
  - put rabbitmq-server on PATH
  - run "docker compose up --detach --wait" and set AMQP_URL=amqp://127.0.0.1
  - set AMQP_URL to a broker of your own`;

/** RabbitMQ is not installed and can't be. */
export class NoBrokerError extends Error {}

/**
 * Finds RabbitMQ, installing it on first use. `RABBITMQ_VERSION` asks for one version and no other.
 * Resolves with the folder of its scripts and the PATH that they need.
 */
export async function findRabbitMq() {
  const wanted = process.env.RABBITMQ_VERSION;
  try {
    const prefix = await installFromCondaForge(wanted || DEFAULT_VERSION);
    return { scripts: join(prefix, 'lib/rabbitmq/sbin'), path: join(prefix, 'bin') + delimiter + process.env.PATH };
  } catch (error) {
    const folder = wanted ? undefined : folderOnPath('rabbitmq-server');
    if (folder === undefined) throw new NoBrokerError(error.message);
    console.error(`${error.message}\nUsing the rabbitmq-server in ${folder}.`);
    const wrapped = folder.endsWith('/sbin') && existsSync(join(UNWRAPPED_SCRIPTS, 'rabbitmq-server'));
    return { scripts: wrapped ? UNWRAPPED_SCRIPTS : folder, path: process.env.PATH };
  }
}

/**
 * A conda environment can't be moved, so each install goes to a folder of its own and is published by a symlink.
 * Of two concurrent installs the first link wins, and a half-finished one is never seen.
 */
async function installFromCondaForge(version) {
  if (!/^\d+(\.\d+)*$/.test(version)) throw new Error(`RABBITMQ_VERSION must look like ${DEFAULT_VERSION}.`);
  const link = join(CACHE, `rabbitmq-${version}`);
  if (existsSync(link)) return link;

  const conda = ['micromamba', 'mamba', 'conda'].find(folderOnPath);
  if (conda === undefined) throw new Error(`RabbitMQ ${version} can't be installed: no micromamba, mamba or conda.`);

  console.error(`Installing RabbitMQ ${version} from conda-forge into .cache/ with ${conda}…`);
  await mkdir(CACHE, { recursive: true });
  const folder = await mkdtemp(`${link}-`);
  try {
    const source = ['--override-channels', '--channel', 'conda-forge', `rabbitmq-server=${version}`];
    await promisify(execFile)(conda, ['create', '--yes', '--quiet', '--prefix', join(folder, 'env'), ...source], {
      timeout: INSTALL_TIMEOUT_MS,
    });
    await symlink(join(basename(folder), 'env'), link);
  } catch (error) {
    await rm(folder, { recursive: true, force: true });
    if (!existsSync(link))
      throw new Error(`RabbitMQ ${version} can't be installed. ${error.message}`, { cause: error });
  }
  return link;
}

function folderOnPath(program) {
  return (process.env.PATH ?? '').split(delimiter).find((folder) => existsSync(join(folder, program)));
}

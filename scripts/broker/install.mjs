import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { folderOnPath, installFromCondaForge } from './conda.mjs';

const DEFAULT_VERSION = '4.2.5';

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
    const version = wanted || DEFAULT_VERSION;
    if (!/^\d+(\.\d+)*$/.test(version)) throw new Error(`RABBITMQ_VERSION must look like ${DEFAULT_VERSION}.`);
    const prefix = await installFromCondaForge('RabbitMQ', 'rabbitmq-server', version);
    return { scripts: join(prefix, 'lib/rabbitmq/sbin'), path: join(prefix, 'bin') + delimiter + process.env.PATH };
  } catch (error) {
    const folder = wanted ? undefined : folderOnPath('rabbitmq-server');
    if (folder === undefined) throw new NoBrokerError(error.message);
    console.error(`${error.message}\nUsing the rabbitmq-server in ${folder}.`);
    const wrapped = folder.endsWith('/sbin') && existsSync(join(UNWRAPPED_SCRIPTS, 'rabbitmq-server'));
    return { scripts: wrapped ? UNWRAPPED_SCRIPTS : folder, path: process.env.PATH };
  }
}

/** The clients in other languages, and how to start each. What they need is fetched once, into `.cache/`. */
import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { cached, javaProgram } from '../../../scripts/java/index.mjs';

const HERE = dirname(fileURLToPath(import.meta.url));
const PYTHON = process.env.PEERS_PYTHON ?? 'python3';

const JAVA = {
  sources: ['Peer.java', 'SpringPeer.java', 'StreamPeer.java'].map((file) => join(HERE, file)),
  libraries: [
    'org.springframework.amqp:spring-rabbit:4.2.1',
    'tools.jackson.core:jackson-databind:3.3.1',
    'com.rabbitmq:stream-client:1.13.2',
  ],
};

/** Resolves with the `command`, `args` and `env` of each peer, by name. */
export async function preparePeers() {
  const [spring, pika] = await Promise.all([javaPeer('SpringPeer'), pythonPeer('pika_peer.py')]);
  return { spring, pika, stream: await javaPeer('StreamPeer'), celery: await pythonPeer('celery_peer.py') };
}

async function javaPeer(main) {
  return { command: 'java', args: await javaProgram({ ...JAVA, main }) };
}

async function pythonPeer(script) {
  const requirements = join(HERE, 'requirements.txt');
  const { stdout: version } = await promisify(execFile)(PYTHON, ['--version']);
  const packages = await cached('python', [version, await readFile(requirements, 'utf8')], (folder) => {
    const flags = ['--quiet', '--no-compile', '--disable-pip-version-check', '--target', folder];
    return promisify(execFile)(PYTHON, ['-m', 'pip', 'install', ...flags, '-r', requirements], { timeout: 600_000 });
  });
  const env = { PYTHONPATH: packages, PYTHONDONTWRITEBYTECODE: '1' };
  return { command: PYTHON, args: ['-u', join(HERE, script)], env };
}

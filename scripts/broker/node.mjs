import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { isListening, LOOPBACK } from './ports.mjs';
import { isRunning } from './sandbox.mjs';
import { waitFor } from './wait.mjs';

const START_TIMEOUT_MS = 180_000;
const STOP_TIMEOUT_MS = 90_000;
const CTL_TIMEOUT_MS = 90_000;

/** One RabbitMQ node. Its ports and data stay the same from one start to the next. */
export class RabbitNode {
  #sandbox;
  #scripts;
  #env;
  #logFile;
  #process;

  constructor({ sandbox, scripts, env, name, ports, config, plugins }) {
    this.name = name;
    this.ports = ports;
    this.url = `amqp://guest:guest@${LOOPBACK}:${ports.amqp}`;

    const folder = join(sandbox.folder, name);
    this.#sandbox = sandbox;
    this.#scripts = scripts;
    this.#logFile = join(folder, 'output.log');
    this.#env = {
      ...env,
      RABBITMQ_NODENAME: name,
      RABBITMQ_DIST_PORT: String(ports.distribution),
      RABBITMQ_CONF_ENV_FILE: join(folder, 'rabbitmq-env.conf'),
      RABBITMQ_CONFIG_FILE: join(folder, 'rabbitmq.conf'),
      RABBITMQ_ADVANCED_CONFIG_FILE: join(folder, 'advanced.config'),
      RABBITMQ_ENABLED_PLUGINS_FILE: join(folder, 'enabled_plugins'),
      RABBITMQ_MNESIA_BASE: join(folder, 'data'),
      RABBITMQ_LOG_BASE: join(folder, 'log'),
      RABBITMQ_LOGS: '-',
      // Makes the start script exec the Erlang VM, so that the child's pid is the broker's.
      RUNNING_UNDER_SYSTEMD: 'true',
    };

    mkdirSync(folder);
    writeFileSync(this.#env.RABBITMQ_CONFIG_FILE, `${config.join('\n')}\n`);
    writeFileSync(this.#env.RABBITMQ_ENABLED_PLUGINS_FILE, `[${plugins.join(',')}].\n`);
  }

  get running() {
    return this.#process !== undefined && isRunning(this.#process);
  }

  /** Resolves as soon as the node accepts connections. */
  async start() {
    if (this.running) throw new Error(`${this.name} is running already.`);
    const options = { env: this.#env, logFile: this.#logFile };
    this.#process = this.#sandbox.spawn(join(this.#scripts, 'rabbitmq-server'), [], options);
    const offset = this.log().length;
    const accepting = () => {
      if (!this.running) throw new Error(`${this.name} exited while starting.`);
      return isListening(this.ports.amqp);
    };
    try {
      await waitFor(accepting, `${this.name} to start`, START_TIMEOUT_MS);
    } catch (error) {
      throw new Error(`${error.message} Its log:\n${this.log().slice(offset, offset + 5000)}`, { cause: error });
    }
  }

  /** A graceful shutdown, in which the broker closes its connections. */
  stop() {
    return this.#end('SIGTERM');
  }

  kill() {
    return this.#end('SIGKILL');
  }

  /** Runs `rabbitmqctl` against this node and resolves with what it printed. */
  ctl(...args) {
    return this.cli('rabbitmqctl', ...args);
  }

  /** Likewise for any of RabbitMQ's tools, such as `rabbitmq-queues`. */
  async cli(tool, ...args) {
    const options = { env: this.#env, cwd: this.#sandbox.folder, timeout: CTL_TIMEOUT_MS };
    const { stdout } = await promisify(execFile)(join(this.#scripts, tool), ['--quiet', ...args], options);
    return stdout;
  }

  log() {
    return readFileSync(this.#logFile, 'utf8');
  }

  async #end(signal) {
    this.#process?.kill(signal);
    await waitFor(() => !this.running, `${this.name} to end on ${signal}`, STOP_TIMEOUT_MS);
  }
}

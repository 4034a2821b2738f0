import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { isListening, LOOPBACK } from './ports.mjs';
import { BrokerProcess } from './process.mjs';

const CTL_TIMEOUT_MS = 90_000;

/** One RabbitMQ node. Its ports and data stay the same from one start to the next. */
export class RabbitNode extends BrokerProcess {
  #sandbox;
  #scripts;
  #env;

  constructor({ sandbox, scripts, env, name, ports, config, plugins }) {
    const folder = join(sandbox.folder, name);
    super(name, join(folder, 'output.log'));
    this.ports = ports;
    this.url = `amqp://guest:guest@${LOOPBACK}:${ports.amqp}`;

    this.#sandbox = sandbox;
    this.#scripts = scripts;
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

  /** Resolves as soon as the node accepts connections. */
  start() {
    return this.launch(
      (logFile) => this.#sandbox.spawn(join(this.#scripts, 'rabbitmq-server'), [], { env: this.#env, logFile }),
      () => isListening(this.ports.amqp),
    );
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
}

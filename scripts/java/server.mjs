import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { LOOPBACK } from '../broker/ports.mjs';
import { isRunning } from '../broker/sandbox.mjs';
import { waitFor } from '../broker/wait.mjs';

const START_TIMEOUT_MS = 180_000;
const STOP_TIMEOUT_MS = 90_000;

/** A broker in a JVM, which prints `READY` once it serves. Its ports and data stay the same from one start to the next. */
export class JavaBroker {
  #sandbox;
  #args;
  #logFile;
  #process;

  /** `args` go to `java`. */
  constructor({ sandbox, name, ports, args }) {
    this.name = name;
    this.ports = ports;
    this.url = `amqp://guest:guest@${LOOPBACK}:${ports.amqp}`;
    this.adminUrl = `http://${LOOPBACK}:${ports.admin}`;
    this.#sandbox = sandbox;
    this.#args = args;
    this.#logFile = join(sandbox.folder, 'output.log');
  }

  get running() {
    return this.#process !== undefined && isRunning(this.#process);
  }

  async start() {
    if (this.running) throw new Error(`${this.name} is running already.`);
    const offset = this.#process === undefined ? 0 : this.log().length;
    this.#process = this.#sandbox.spawn('java', this.#args, { env: process.env, logFile: this.#logFile });
    const ready = () => {
      if (!this.running) throw new Error(`${this.name} exited while starting.`);
      return /^READY$/m.test(this.log().slice(offset));
    };
    try {
      await waitFor(ready, `${this.name} to start`, START_TIMEOUT_MS);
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

  /** Kills it and removes its data. */
  close() {
    return this.#sandbox.close();
  }

  log() {
    return readFileSync(this.#logFile, 'utf8');
  }

  async #end(signal) {
    this.#process?.kill(signal);
    await waitFor(() => !this.running, `${this.name} to end on ${signal}`, STOP_TIMEOUT_MS);
  }
}

import { existsSync, readFileSync } from 'node:fs';
import { isRunning } from './sandbox.mjs';
import { waitFor } from './wait.mjs';

const START_TIMEOUT_MS = 180_000;
const STOP_TIMEOUT_MS = 90_000;

/** A broker's process in a sandbox, which can be started again after it has ended. */
export class BrokerProcess {
  #logFile;
  #process;

  constructor(name, logFile) {
    this.name = name;
    this.#logFile = logFile;
  }

  get running() {
    return this.#process !== undefined && isRunning(this.#process);
  }

  /** `spawn` gets the log file and returns the process. `isReady` gets a function that reads this start's log. */
  async launch(spawn, isReady) {
    if (this.running) throw new Error(`${this.name} is running already.`);
    const offset = existsSync(this.#logFile) ? this.log().length : 0;
    const logged = () => this.log().slice(offset);
    this.#process = spawn(this.#logFile);
    const ready = () => {
      if (!this.running) throw new Error(`${this.name} exited while starting.`);
      return isReady(logged);
    };
    try {
      await waitFor(ready, `${this.name} to start`, START_TIMEOUT_MS);
    } catch (error) {
      throw new Error(`${error.message} Its log:\n${logged().slice(0, 5000)}`, { cause: error });
    }
  }

  /** A graceful shutdown, in which the broker closes its connections. */
  stop() {
    return this.#end('SIGTERM');
  }

  kill() {
    return this.#end('SIGKILL');
  }

  log() {
    return readFileSync(this.#logFile, 'utf8');
  }

  async #end(signal) {
    this.#process?.kill(signal);
    await waitFor(() => !this.running, `${this.name} to end on ${signal}`, STOP_TIMEOUT_MS);
  }
}

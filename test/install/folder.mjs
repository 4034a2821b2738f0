import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { basename, delimiter, join } from 'node:path';
import { isRunning } from '../../scripts/broker/sandbox.mjs';
import { waitFor } from '../../scripts/broker/wait.mjs';
import { ROOT } from '../../scripts/run.mjs';

const STEP_TIMEOUT_MS = 120_000;
export const INSTALL_TIMEOUT_MS = 600_000;

/** An app must find nothing of the checkout's, and `npm run` has put its tools on the PATH. */
const ENV = {
  ...process.env,
  PATH: process.env.PATH.split(delimiter)
    .filter((folder) => !folder.startsWith(join(ROOT, 'node_modules')))
    .join(delimiter),
  NODE_PATH: undefined,
  AMQP_URL: undefined,
  AMQP_MANAGEMENT_URL: undefined,
  NO_COLOR: '1',
};

/** A folder in which commands run, each under a deadline. Whatever still runs ends with the sandbox. */
export class Folder {
  #sandbox;

  constructor(sandbox, path) {
    this.#sandbox = sandbox;
    this.path = path;
  }

  /** Resolves with all that the command printed, if it exits with `code` and that matches `prints`. */
  async step(what, [command, ...args], { code = 0, prints = /(?:)/, env, timeoutMs = STEP_TIMEOUT_MS } = {}) {
    const title = `${basename(this.path)}: ${what}`;
    const logFile = join(this.#sandbox.folder, `${randomUUID()}.log`);
    const started = performance.now();
    const child = this.#sandbox.spawn(command, args, { cwd: this.path, env: { ...ENV, ...env }, logFile });
    const output = () => readFileSync(logFile, 'utf8');
    try {
      await waitFor(() => !isRunning(child), 'it to end', timeoutMs);
      if (child.exitCode !== code) throw new Error(`It ended with ${child.exitCode ?? child.signalCode}, not ${code}.`);
      if (!prints.test(output())) throw new Error(`It didn't print ${prints}.`);
    } catch (error) {
      throw new Error(`${title}\n${error.message}\n$ ${[command, ...args].join(' ')}\n${output()}`, { cause: error });
    }
    console.log(`ok ${title} (${((performance.now() - started) / 1000).toFixed(1)} s)`);
    return output();
  }
}

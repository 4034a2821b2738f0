import { spawn } from 'node:child_process';
import { closeSync, mkdtempSync, openSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { waitFor } from './wait.mjs';

const KEEPER = join(dirname(fileURLToPath(import.meta.url)), 'keeper.mjs');

export const isRunning = (child) => child.exitCode === null && child.signalCode === null;

/** A throwaway folder and the processes that work in it. None of them outlives this process. */
export class Sandbox {
  folder = mkdtempSync(join(tmpdir(), 'amqp-kit-'));
  #keeper = spawn(process.execPath, [KEEPER, this.folder], { detached: true, stdio: ['pipe', 'ignore', 'inherit'] });
  #children = [];

  constructor() {
    // A sandbox that nobody closed must not hold its owner open: the owner's exit is what cleans it up.
    this.#keeper.unref();
    this.#keeper.stdin.unref();
  }

  /** The child gets a process group of its own, so that Ctrl-C lets an app drain before its broker goes. */
  spawn(command, args, { env, logFile, cwd = this.folder, uid, gid }) {
    if (this.#keeper.stdin.writableEnded) throw new Error(`Can't start ${command}: its sandbox is closed.`);
    const log = openSync(logFile, 'a');
    const child = spawn(command, args, { env, cwd, uid, gid, detached: true, stdio: ['ignore', log, log] });
    closeSync(log);
    if (child.pid === undefined) {
      child.once('error', () => undefined);
      throw new Error(`Can't start ${command}. Is it installed?`);
    }
    child.unref();
    this.#children.push(child);
    this.#keeper.stdin.write(`+${child.pid}\n`);
    child.once('exit', () => {
      if (this.#keeper.stdin.writable) this.#keeper.stdin.write(`-${child.pid}\n`);
    });
    return child;
  }

  async close() {
    this.#keeper.stdin.end();
    await waitFor(() => ![this.#keeper, ...this.#children].some(isRunning), 'the broker to be cleaned up', 30_000);
  }
}

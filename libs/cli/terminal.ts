import { createInterface } from 'node:readline';
import { EXIT } from './exit.js';
import { plain, withoutPasswords } from './text.js';

const PROGRESS_EVERY_MS = { terminal: 200, log: 2_000 };
const CLEAR_LINE = '\r\x1b[K';

/** The process's streams and signals. Results go to stdout, and all else to stderr. */
export class Terminal {
  /** The exit code of the signal that came, if any. */
  interruption: number | undefined;
  /** Why stdout takes no more. A reader that has left, as `head` does, is no fault. */
  outputError: Error | undefined;

  readonly #stop = new AbortController();
  #outputEnded = false;
  #progressAt = performance.now();
  #showsProgress = false;
  #isLong = false;
  /** A reader that has stalled, as a pager does, must not hold up a Ctrl-C. */
  #stopWaiting: (() => void) | undefined;

  constructor() {
    process.stdout.on('error', (error: NodeJS.ErrnoException) => this.#endOutput(error));
    process.stderr.on('error', () => undefined);
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => this.#interrupt(EXIT[signal]));
  }

  /** Aborts on the first Ctrl-C, and when stdout takes no more. */
  get signal(): AbortSignal {
    return this.#stop.signal;
  }

  get canAsk(): boolean {
    return process.stdin.isTTY && process.stderr.isTTY;
  }

  /** Resolves once the reader has taken it, so that a slow one holds the work up instead of filling memory. */
  print(lines: readonly string[]): Promise<void> {
    if (this.#outputEnded || lines.length === 0) return Promise.resolve();
    if (process.stdout.isTTY) this.#clearProgress();
    return new Promise((resolve) => {
      this.#stopWaiting = resolve;
      process.stdout.write(`${lines.map(plain).join('\n')}\n`, (error) => {
        if (error) this.#endOutput(error);
        resolve();
      });
    });
  }

  /** A line on stderr. */
  note(line: string): void {
    this.#clearProgress();
    process.stderr.write(`${plain(withoutPasswords(line))}\n`);
  }

  /** Call it as often as you like: quick work shows nothing, a terminal gets one changing line, and a log few. */
  progress(describe: () => string): void {
    const { isTTY } = process.stderr;
    const now = performance.now();
    if (now - this.#progressAt < PROGRESS_EVERY_MS[isTTY ? 'terminal' : 'log']) return;
    this.#progressAt = now;
    this.#isLong = true;
    if (!isTTY) return this.note(describe());
    process.stderr.write(CLEAR_LINE + plain(describe()));
    this.#showsProgress = true;
  }

  /** Says what goes on now, if the work has been long enough to show progress. */
  status(line: string): void {
    if (!this.#isLong) return;
    this.#progressAt = -Infinity;
    this.progress(() => line);
  }

  /** Only a yes is a yes. The terminal stays in line mode, so Ctrl-C is a signal as ever. */
  async confirm(question: string): Promise<boolean> {
    this.#clearProgress();
    process.stderr.write(`${plain(question)} [y/N] `);
    for await (const answer of createInterface({ input: process.stdin, signal: this.signal })) {
      return /^y(es)?$/i.test(answer.trim());
    }
    return false;
  }

  /** Leaves once stderr has all that was written, whatever is still open. */
  exit(code: number): void {
    this.#clearProgress();
    process.stderr.write('', () => process.exit(code));
  }

  #interrupt(exitCode: number): void {
    if (this.interruption !== undefined) process.exit(exitCode);
    this.interruption = exitCode;
    this.note('Stopping. Interrupt again to quit at once, which loses nothing but may reorder parked messages.');
    this.#stop.abort();
    this.#stopWaiting?.();
  }

  #endOutput(error: NodeJS.ErrnoException): void {
    if (this.#outputEnded) return;
    this.#outputEnded = true;
    if (error.code !== 'EPIPE' && error.code !== 'ECONNRESET') this.outputError = error;
    this.#stop.abort();
  }

  #clearProgress(): void {
    if (this.#showsProgress) process.stderr.write(CLEAR_LINE);
    this.#showsProgress = false;
  }
}

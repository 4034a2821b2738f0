import { createInterface } from 'node:readline';
import { EXIT_CODE } from './exit.js';
import { escapeUnprintable, maskPasswords } from './text.js';

const PROGRESS_EVERY_MS = { terminal: 200, log: 2_000 };
const BAR_WIDTH = 20;
const CLEAR_LINE = '\r\x1b[K';

function barOf(fraction = NaN): string {
  if (Number.isNaN(fraction)) return '';
  const share = Math.min(1, fraction);
  const bar = '█'.repeat(Math.floor(share * BAR_WIDTH)).padEnd(BAR_WIDTH, '░');
  return `${bar} ${String(Math.floor(share * 100)).padStart(3)}%  `;
}

/** The process's standard streams and signals. Results go to stdout, and everything else to stderr. */
export class Terminal {
  /** The exit code for the SIGINT or SIGTERM that was received, if any. */
  signalExitCode: number | undefined;
  /** Why writing to stdout failed. Stays unset if the reader just closed the pipe, as `head` does. */
  outputError: Error | undefined;

  readonly #abortController = new AbortController();
  #outputEnded = false;
  #lastProgressAt = performance.now();
  #progressVisible = false;
  #progressStarted = false;
  /** Ends the wait in `print()`, so that a stalled reader, such as a pager, can't delay Ctrl-C. */
  #resolvePendingPrint: (() => void) | undefined;

  constructor() {
    process.stdout.on('error', (error: NodeJS.ErrnoException) => this.#endOutput(error));
    process.stderr.on('error', () => undefined);
    for (const signal of ['SIGINT', 'SIGTERM'] as const) process.on(signal, () => this.#onSignal(EXIT_CODE[signal]));
  }

  /** Aborts on the first Ctrl-C or SIGTERM, or when stdout can no longer be written to. */
  get abortSignal(): AbortSignal {
    return this.#abortController.signal;
  }

  get isInteractive(): boolean {
    return process.stdin.isTTY && process.stderr.isTTY;
  }

  /**
   * Resolves once stdout has accepted the lines, so that a slow reader slows the command down instead of filling
   * memory.
   */
  print(lines: readonly string[]): Promise<void> {
    if (this.#outputEnded || lines.length === 0) return Promise.resolve();
    if (process.stdout.isTTY) this.#clearProgress();
    return new Promise((resolve) => {
      this.#resolvePendingPrint = resolve;
      process.stdout.write(`${lines.map(escapeUnprintable).join('\n')}\n`, (error) => {
        if (error) this.#endOutput(error);
        resolve();
      });
    });
  }

  /** Writes a line to stderr, with passwords masked. */
  log(line: string): void {
    this.#clearProgress();
    process.stderr.write(`${escapeUnprintable(maskPasswords(line))}\n`);
  }

  /**
   * Throttled, so it can be called at any rate. A quick command shows nothing, a terminal gets one line that is updated
   * in place, with a bar if `fraction` is known, and a log gets an occasional line.
   */
  showProgress(describe: () => string, fraction?: number): void {
    const { isTTY, columns } = process.stderr;
    const now = performance.now();
    if (now - this.#lastProgressAt < PROGRESS_EVERY_MS[isTTY ? 'terminal' : 'log']) return;
    this.#lastProgressAt = now;
    this.#progressStarted = true;
    if (!isTTY) return this.log(describe());
    const line = barOf(fraction) + escapeUnprintable(describe());
    // A line that wraps couldn't be cleared.
    process.stderr.write(CLEAR_LINE + line.slice(0, columns > 1 ? columns - 1 : undefined));
    this.#progressVisible = true;
  }

  /** Shows a progress line at once, but only if the command has already run long enough to show progress. */
  showStatus(line: string): void {
    if (!this.#progressStarted) return;
    this.#lastProgressAt = -Infinity;
    this.showProgress(() => line);
  }

  /** True only for "y" or "yes". The terminal stays in line mode, so Ctrl-C still raises SIGINT. */
  async confirm(question: string): Promise<boolean> {
    this.#clearProgress();
    process.stderr.write(`${escapeUnprintable(question)} [y/N] `);
    for await (const answer of createInterface({ input: process.stdin, signal: this.abortSignal })) {
      return /^y(es)?$/i.test(answer.trim());
    }
    return false;
  }

  /** Exits once stderr is flushed, even if handles are still open. */
  exit(code: number): void {
    this.#clearProgress();
    process.stderr.write('', () => process.exit(code));
  }

  #onSignal(exitCode: number): void {
    if (this.signalExitCode !== undefined) process.exit(exitCode);
    this.signalExitCode = exitCode;
    this.log('Stopping. Interrupt again to quit at once, which loses nothing but may reorder parked messages.');
    this.#abortController.abort();
    this.#resolvePendingPrint?.();
  }

  #endOutput(error: NodeJS.ErrnoException): void {
    if (this.#outputEnded) return;
    this.#outputEnded = true;
    if (error.code !== 'EPIPE' && error.code !== 'ECONNRESET') this.outputError = error;
    this.#abortController.abort();
  }

  #clearProgress(): void {
    if (this.#progressVisible) process.stderr.write(CLEAR_LINE);
    this.#progressVisible = false;
  }
}

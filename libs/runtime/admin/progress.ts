import { REAL_TIME } from '../support/clock.js';
import { isThenable } from '../support/promises.js';
import type { DeadLetterProgress } from './selection.js';

const REPORT_EVERY_MS = 100;

/** Counts what a call has done, and tells its `onProgress` now and then. */
export class ProgressReporter {
  count = 0;

  #read = 0;
  #total = 0;
  #reportedAt = -Infinity;

  constructor(private readonly listener: ((progress: DeadLetterProgress) => unknown) | undefined) {}

  /** `total` is `Infinity` where it can't be learnt. */
  onRead(read: number, total: number): void {
    this.#read = read;
    this.#total = total;
    if (this.listener && REAL_TIME.now - this.#reportedAt >= REPORT_EVERY_MS) this.#report();
  }

  /** Reports for the last time, and gives the count. */
  finish(): number {
    this.#report();
    return this.count;
  }

  #report(): void {
    this.#reportedAt = REAL_TIME.now;
    const total = this.#total === Infinity ? undefined : this.#total;
    const result = this.listener?.({ read: this.#read, total, count: this.count });
    // Nothing waits for an async listener, and its failure must not end the process.
    if (isThenable(result)) result.then(undefined, () => undefined);
  }
}

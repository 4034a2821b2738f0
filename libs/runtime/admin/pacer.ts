import { REAL_TIME } from '../support/clock.js';
import { unlessAborted } from './aborting.js';

/** Timers fire late, so this much of a delay is made up for. A longer one is not, or a burst would follow it. */
const CATCH_UP_MS = 20;

/** Spaces steps evenly. */
export class Pacer {
  readonly #gapMs: number;
  #dueAt: number | undefined;

  constructor(
    perSecond: number,
    private readonly signal: AbortSignal | undefined,
  ) {
    this.#gapMs = 1_000 / perSecond;
  }

  /** Resolves when the next step is due, or as soon as the signal aborts. */
  async turn(): Promise<void> {
    const dueAt = Math.max(this.#dueAt ?? REAL_TIME.now, REAL_TIME.now - CATCH_UP_MS);
    this.#dueAt = dueAt + this.#gapMs;
    while (dueAt > REAL_TIME.now && !this.signal?.aborted) {
      let cancel: (() => void) | undefined;
      const due = new Promise<void>((resolve) => (cancel = REAL_TIME.after(dueAt - REAL_TIME.now, resolve)));
      await unlessAborted(due, this.signal);
      cancel?.();
    }
  }
}

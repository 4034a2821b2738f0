export interface BackoffPolicy {
  /** The longest wait early in an outage. Default: 500. */
  fastDelayMs: number;
  /** How long an outage counts as early. Default: 30,000. */
  fastPeriodMs: number;
  /** The longest wait after that, and after a refusal. Default: 5,000. */
  maxDelayMs: number;
}

export const DEFAULT_BACKOFF: Readonly<BackoffPolicy> = { fastDelayMs: 500, fastPeriodMs: 30_000, maxDelayMs: 5_000 };

const FIRST_DELAY_MS = 20;
/** After a success that lasted less than this, the next attempt waits too, or a flapping peer would make us spin. */
const STABLE_MS = 1_000;
/** The longest wait for a flapping peer, which was there a moment ago. */
const FLAPPING_DELAY_MS = 125;

/** The waits between attempts at one thing: none at first, then growing, with jitter. */
export class Backoff {
  #failures = 0;
  #failingSince: number | undefined;
  #succeededAt: number | undefined;

  constructor(private readonly policy: BackoffPolicy = DEFAULT_BACKOFF) {}

  /** `since` is on the clock of `performance.now()`. */
  succeeded(since = performance.now()): void {
    this.#succeededAt = since;
    this.#failingSince = undefined;
  }

  /** The wait after a failure. `refused` says that only a change elsewhere can help, so there is no hurry. */
  nextMs(refused = false): number {
    const now = performance.now();
    const flapping = this.#succeededAt !== undefined && now - this.#succeededAt < STABLE_MS;
    if (this.#succeededAt !== undefined && !flapping) this.#failures = 0;
    this.#succeededAt = undefined;
    this.#failingSince ??= now;
    if (this.#failures++ === 0) return 0;

    const early = !refused && now - this.#failingSince < this.policy.fastPeriodMs;
    const ceiling = early ? this.policy.fastDelayMs : this.policy.maxDelayMs;
    const grown = Math.min(FIRST_DELAY_MS * 2 ** (this.#failures - 2), flapping ? FLAPPING_DELAY_MS : Infinity);
    // The jitter stays clear of the ceiling, which leaves time for the attempt itself.
    return Math.min(ceiling, grown) * (0.4 + Math.random() * 0.4);
  }
}

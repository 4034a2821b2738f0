import type { Delivery } from '../../../core/driver.js';
import { FILTER_HEADER } from '../../../core/stream.js';

/** Long enough for the rest of a chunk to arrive. */
const SUSPICION_MS = 2_000;

/** Picks messages by their filter value. The broker filters by chunk, so other messages come too. */
export class ValueFilter {
  #hasSeenValue = false;
  #isSuspicious = false;

  constructor(
    readonly values: readonly string[],
    readonly matchUnfiltered: boolean,
    private readonly header: string | undefined,
    /**
     * Called once, if the broker sends messages and none shows a value. The stream protocol takes a value beside the
     * message and never hands it out, so a publisher that uses it may have put none into the message.
     */
    private readonly onHiddenValues: () => void,
  ) {}

  takes({ properties: { headers } }: Delivery): boolean {
    const value = headers?.[FILTER_HEADER] ?? (this.header === undefined ? undefined : headers?.[this.header]);
    if (typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint') {
      this.#hasSeenValue = true;
      return this.values.includes(String(value));
    }
    if (!this.matchUnfiltered && !this.#hasSeenValue && !this.#isSuspicious) {
      this.#isSuspicious = true;
      setTimeout(() => this.#hasSeenValue || this.onHiddenValues(), SUSPICION_MS).unref();
    }
    return this.matchUnfiltered;
  }
}

import type { AmqpError } from '../../core/errors.js';
import { MIB } from '../../core/message.js';
import type { CopyProperties } from '../message/copies.js';
import type { Copier } from '../publishing/copier.js';
import { Monitor } from '../support/monitor.js';
import { unlessStalled } from './aborting.js';

/** Also the most duplicates that a kill can leave. */
export const MAX_COPIES_IN_FLIGHT = 500;
const MAX_BYTES_IN_FLIGHT = 8 * MIB;

export interface Copy {
  readonly queue: string;
  readonly body: Uint8Array;
  readonly properties: CopyProperties;
}

/** Sends many copies in their order, with only so many unconfirmed. */
export class CopyWindow {
  /** Why the first copy that failed did. */
  failure: AmqpError | undefined;

  #count = 0;
  #bytes = 0;
  readonly #changes = new Monitor();
  /** Gives up on the copies under way. */
  readonly #copying = new AbortController();

  /** Once `signal` has aborted, a copy that isn't confirmed soon fails. */
  constructor(
    private readonly copier: Copier,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** Returns a promise if there is no room for the next one, and resolves it when there is. */
  send({ queue, body, properties }: Copy, onOutcome: (error: AmqpError | undefined) => void): Promise<void> | void {
    const bytes = body.length;
    this.#count++;
    this.#bytes += bytes;
    void this.copier.copy(queue, body, properties, this.#copying.signal).then((error) => {
      this.failure ??= error;
      this.#count--;
      this.#bytes -= bytes;
      onOutcome(error);
      this.#changes.notify();
    });
    if (!this.#hasRoom()) return this.#await(() => this.#hasRoom());
  }

  /** Resolves when every copy has its outcome. */
  flush(): Promise<void> {
    return this.#await(() => this.#count === 0);
  }

  #hasRoom(): boolean {
    return this.#count < MAX_COPIES_IN_FLIGHT && this.#bytes < MAX_BYTES_IN_FLIGHT;
  }

  async #await(condition: () => boolean): Promise<void> {
    const met = this.#changes.until(condition);
    await unlessStalled(met, this.signal).catch(() => this.#copying.abort(this.signal?.reason));
    await met;
  }
}

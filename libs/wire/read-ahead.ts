import type { Delivery } from '../core/driver.js';
import { MIB } from '../core/message.js';
import { cameBackToQuorumQueue } from './rabbitmq.js';

const MAX_BATCH = 2_000;
const MAX_BATCH_BYTES = 8 * MIB;
/** Batches start small, since the size of the messages is unknown and the caller may soon have found what it wants. */
const GROWTH = 8;
const MIN_CATCH_UP = 8;

/** Takes at most `count` messages from the queue, and none only if it is empty. */
export type FetchBatch = (count: number) => Promise<Delivery[]>;

/** Serves a browser's messages one by one, from batches that are bounded in number and, by the batch before, in bytes. */
export class ReadAhead {
  /** The last first, so that each is let go as it is served. */
  #batch: Delivery[] = [];
  #limit = 1;
  #fetched = 0;
  #lastCameBack = false;
  #latest: Promise<Delivery | undefined> = Promise.resolve(undefined);

  constructor(
    private readonly fetch: FetchBatch,
    /** Throws once the messages can no longer be settled. */
    private readonly checkOpen: () => void,
  ) {}

  next(wanted: number): Promise<Delivery | undefined> {
    return (this.#latest = this.#latest.then(() => {
      this.checkOpen();
      return this.#batch.pop() ?? this.#fill(wanted).then(() => this.#batch.pop());
    }));
  }

  /**
   * For the end. A quorum queue serves what came back before all else, in the order in which it came back. So what we hand
   * back would land behind the rest of an earlier, longer listing, unless we take those too.
   */
  async takeRestOfReturned(holdsAny: () => boolean): Promise<void> {
    await this.#latest;
    // Whatever is taken beyond them must go round next time as well, so the steps stay small.
    while (this.#lastCameBack && holdsAny()) await this.#fill(Math.max(MIN_CATCH_UP, this.#fetched >> 2));
    this.#batch = [];
  }

  async #fill(wanted: number): Promise<void> {
    const batch = await this.fetch(Math.min(wanted, this.#limit));
    const bytes = batch.reduce((sum, { body }) => sum + body.length, 1);
    const fitting = Math.floor((MAX_BATCH_BYTES * batch.length) / bytes);
    this.#limit = Math.max(1, Math.min(this.#limit * GROWTH, MAX_BATCH, fitting));
    this.#fetched += batch.length;
    this.#batch = batch.reverse();
    this.#lastCameBack = batch.length > 0 && cameBackToQuorumQueue(batch[0]);
  }
}

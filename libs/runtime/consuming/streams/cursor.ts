import type { Delivery } from '../../../core/driver.js';
import { Fifo } from '../../support/fifo.js';

/** How far one stream has been read. Messages may finish out of order; the position never passes one that hasn't. */
export class Cursor {
  /** In the order of their offsets, from the oldest that hasn't finished. */
  #begun = new Fifo<Delivery>();
  /** Those that finished ahead of an older one. Most messages finish in order, and never come here. */
  readonly #early = new Set<Delivery>();
  /** Offsets are read only when asked for, since a driver may make them lazily. */
  #newest: Delivery | undefined;
  #before: bigint | undefined;

  /** The offset up to which everything has finished; -1 before offset 0, `undefined` while nothing is known. */
  get done(): bigint | undefined {
    const oldest = this.#begun.first;
    return oldest ? (oldest.offset ?? 0n) - 1n : (this.#newest?.offset ?? this.#before);
  }

  get isQuiet(): boolean {
    return this.#begun.size === 0;
  }

  /** For a new receiver, which delivers from just past `done`. What was unfinished comes again. */
  restart(done: bigint | undefined): void {
    this.#begun = new Fifo();
    this.#early.clear();
    this.#newest = undefined;
    this.#before = done;
  }

  begin(delivery: Delivery): void {
    this.#begun.push((this.#newest = delivery));
  }

  finish(delivery: Delivery): void {
    const [begun, early] = [this.#begun, this.#early];
    if (delivery === begun.first) {
      do begun.shift();
      while (early.size > 0 && early.delete(begun.first));
    } else if (early.add(delivery).size > begun.size / 2) {
      // Or one stuck message would keep all later ones in memory.
      begun.extract((other) => early.has(other));
      early.clear();
    }
  }

  /** For a message that needs no handling. */
  pass(delivery: Delivery): void {
    this.#newest = delivery;
  }
}

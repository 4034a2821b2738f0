import type { Delivery } from '../../../core/driver.js';

/** How far one stream has been read. Messages may finish out of order; the position never passes one that hasn't. */
export class Cursor {
  /** In the order of their offsets. The prefetch bounds them. */
  readonly #unfinished = new Set<Delivery>();
  /** Offsets are read only when asked for, since a driver may make them lazily. */
  #newest: Delivery | undefined;
  #before: bigint | undefined;

  /** The offset up to which everything has finished; -1 before offset 0, `undefined` while nothing is known. */
  get done(): bigint | undefined {
    for (const { offset = 0n } of this.#unfinished) return offset - 1n;
    return this.#newest?.offset ?? this.#before;
  }

  get isQuiet(): boolean {
    return this.#unfinished.size === 0;
  }

  /** For a new receiver, which delivers from just past `done`. What was unfinished comes again. */
  restart(done: bigint | undefined): void {
    this.#unfinished.clear();
    this.#newest = undefined;
    this.#before = done;
  }

  begin(delivery: Delivery): void {
    this.#unfinished.add((this.#newest = delivery));
  }

  finish(delivery: Delivery): void {
    this.#unfinished.delete(delivery);
  }

  /** For a message that needs no handling. */
  pass(delivery: Delivery): void {
    this.#newest = delivery;
  }
}

/** Fewer used slots than this aren't worth a new array. */
const MIN_SLACK = 256;

/** A queue whose `shift` stays cheap however long it grows. */
export class Fifo<T> {
  #items: (T | undefined)[] = [];
  #head = 0;

  get size(): number {
    return this.#items.length - this.#head;
  }

  get first(): T | undefined {
    return this.#items[this.#head];
  }

  at(index: number): T | undefined {
    return this.#items[this.#head + index];
  }

  toArray(): T[] {
    return this.#items.slice(this.#head) as T[];
  }

  push(item: T): void {
    this.#items.push(item);
  }

  shift(): T | undefined {
    if (this.size === 0) return undefined;
    const item = this.#items[this.#head];
    this.#items[this.#head++] = undefined;
    if (this.#head >= MIN_SLACK && this.#head * 2 >= this.#items.length) {
      this.#items = this.#items.slice(this.#head);
      this.#head = 0;
    }
    return item;
  }

  /** Puts `items` in front, in their order. */
  prepend(items: readonly T[]): void {
    this.#items = [...items, ...this.#items.slice(this.#head)];
    this.#head = 0;
  }

  /** Removes and returns the items that `leaves` picks. */
  extract(leaves: (item: T) => boolean): T[] {
    const staying: T[] = [];
    const leaving: T[] = [];
    for (const item of this.toArray()) (leaves(item) ? leaving : staying).push(item);
    this.#items = staying;
    this.#head = 0;
    return leaving;
  }
}

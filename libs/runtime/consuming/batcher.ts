import type { BatchOptions } from '../options/handler-options.js';

/** Gathers items until there are enough or the first has waited long enough. */
export class Batcher<T> {
  #items: T[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly options: BatchOptions,
    private readonly onBatch: (items: T[]) => void,
  ) {}

  add(item: T): void {
    this.#items.push(item);
    if (this.#items.length >= this.options.size) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), this.options.waitMs);
  }

  flush(): void {
    const items = this.take();
    if (items.length > 0) this.onBatch(items);
  }

  /** Empties it without making a batch. */
  take(): T[] {
    const items = this.#items;
    this.#items = [];
    clearTimeout(this.#timer);
    this.#timer = undefined;
    return items;
  }
}

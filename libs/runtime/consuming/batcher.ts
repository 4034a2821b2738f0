import type { Delivery } from '../../core/driver.js';
import type { BatchOptions } from '../options/handler-options.js';
import { REAL_TIME } from '../support/clock.js';

/** Gathers items until there are enough or the first has waited long enough. */
export class Batcher<T extends { readonly delivery: Delivery }> {
  #items: T[] = [];
  #cancelWait: (() => void) | undefined;

  constructor(
    private readonly options: BatchOptions,
    private readonly onBatch: (items: T[]) => void,
  ) {}

  add(item: T): void {
    this.#items.push(item);
    if (this.#items.length >= this.options.size) this.flush();
    else this.#cancelWait ??= (item.delivery.clock ?? REAL_TIME).after(this.options.waitMs, () => this.flush());
  }

  flush(): void {
    const items = this.take();
    if (items.length > 0) this.onBatch(items);
  }

  /** Empties it without making a batch. */
  take(): T[] {
    const items = this.#items;
    this.#items = [];
    this.#cancelWait?.();
    this.#cancelWait = undefined;
    return items;
  }
}

import { MIB } from '../core/message.js';
import { Fifo } from '../runtime/index.js';
import { weightOf, type Message } from './broker/message.js';
import type { Routed } from './broker/virtual-host.js';

const MAX_BYTES = 64 * MIB;

interface Publish {
  readonly message: Message;
  readonly outcome: Routed;
}

/** The latest publishes, within a count and a size. */
export class PublishRecord {
  dropped = 0;

  readonly #publishes = new Fifo<Publish>();
  #bytes = 0;

  constructor(private readonly maxCount: number) {}

  get all(): Publish[] {
    return this.#publishes.toArray();
  }

  add(publish: Publish): void {
    this.#publishes.push(publish);
    this.#bytes += weightOf(publish.message);
    while (this.#publishes.size > this.maxCount || this.#bytes > MAX_BYTES) {
      this.#bytes -= weightOf((this.#publishes.shift() as Publish).message);
      this.dropped++;
    }
  }
}

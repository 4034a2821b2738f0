import { MIB } from '../core/message.js';
import { Fifo } from '../runtime/index.js';
import { memoryBytesOf, type Message } from './broker/message.js';
import type { RoutingOutcome } from './broker/virtual-host.js';

const MAX_BYTES = 64 * MIB;

interface RecordedPublish {
  readonly message: Message;
  readonly outcome: RoutingOutcome;
}

/** The most recent publishes. The oldest are dropped once the count or the total size exceeds its limit. */
export class PublishHistory {
  droppedCount = 0;

  readonly #publishes = new Fifo<RecordedPublish>();
  #bytes = 0;

  constructor(private readonly maxCount: number) {}

  get all(): RecordedPublish[] {
    return this.#publishes.toArray();
  }

  add(publish: RecordedPublish): void {
    this.#publishes.push(publish);
    this.#bytes += memoryBytesOf(publish.message);
    while (this.#publishes.size > this.maxCount || this.#bytes > MAX_BYTES) {
      this.#bytes -= memoryBytesOf((this.#publishes.shift() as RecordedPublish).message);
      this.droppedCount++;
    }
  }
}

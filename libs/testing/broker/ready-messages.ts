import { Fifo } from '../../runtime/index.js';
import { memoryBytesOf } from './message.js';
import type { QueueEntry } from './message-store.js';

/**
 * A quorum queue has two priority levels, high and normal. High goes first, except that every third delivery takes the
 * older of the two levels' first messages.
 */
const QUORUM_MIN_HIGH_PRIORITY = 5;
const QUORUM_FAIRNESS_INTERVAL = 3;

/** The messages of one priority. Requeued messages are older than all undelivered ones, so they go first. */
class PriorityLevel {
  readonly requeued: QueueEntry[] = [];
  readonly undelivered = new Fifo<QueueEntry>();

  get first(): QueueEntry | undefined {
    return this.requeued[0] ?? this.undelivered.first;
  }
}

/** A queue's ready messages, in the order of delivery. */
export class ReadyMessages {
  size = 0;
  bodyBytes = 0;
  /** An estimate of the memory that the messages use. */
  memoryBytes = 0;

  /** The highest priority first. */
  readonly #levels: PriorityLevel[];
  #deliveryNumber = 1;

  constructor(private readonly maxPriority: number | 'quorum') {
    this.#levels = Array.from({ length: maxPriority === 'quorum' ? 2 : maxPriority + 1 }, () => new PriorityLevel());
  }

  get first(): QueueEntry | undefined {
    return this.#nextLevel?.first;
  }

  /** By priority, then by age. */
  get entries(): QueueEntry[] {
    return this.#levels.flatMap(({ requeued, undelivered }) => [...requeued, ...undelivered.toArray()]);
  }

  push(entry: QueueEntry): void {
    this.#levelOf(entry).undelivered.push(entry);
    this.#updateTotals(entry, 1);
  }

  /** Puts a delivered message back in its original position. */
  requeue(entry: QueueEntry): void {
    const { requeued } = this.#levelOf(entry);
    requeued.splice(requeued.findLastIndex(({ sequence }) => sequence < entry.sequence) + 1, 0, entry);
    this.#updateTotals(entry, 1);
  }

  shift(): QueueEntry | undefined {
    const level = this.#nextLevel;
    if (level?.requeued.length === 0) this.#deliveryNumber++;
    const entry = level?.requeued.shift() ?? level?.undelivered.shift();
    if (entry) this.#updateTotals(entry, -1);
    return entry;
  }

  get #nextLevel(): PriorityLevel | undefined {
    if (this.maxPriority === 'quorum') {
      const levelWithRequeued = this.#levels.find((level) => level.requeued.length > 0);
      const [high, normal] = this.#levels;
      if (levelWithRequeued) return levelWithRequeued;
      const normalIsOlder = normal.first && high.first && normal.first.sequence < high.first.sequence;
      if (this.#deliveryNumber % QUORUM_FAIRNESS_INTERVAL === 0 && normalIsOlder) return normal;
    }
    return this.#levels.find((level) => level.first);
  }

  #levelOf({ message }: QueueEntry): PriorityLevel {
    const priority = message.priority ?? 0;
    if (this.maxPriority === 'quorum') return this.#levels[priority >= QUORUM_MIN_HIGH_PRIORITY ? 0 : 1];
    return this.#levels[Math.max(0, this.maxPriority - priority)];
  }

  #updateTotals({ message }: QueueEntry, sign: 1 | -1): void {
    this.size += sign;
    this.bodyBytes += sign * message.body.length;
    this.memoryBytes += sign * memoryBytesOf(message);
  }
}

import { Fifo } from '../../runtime/index.js';
import { weightOf } from './message.js';
import type { Entry } from './store.js';

/** A quorum queue has two classes of priority, and gives every third turn to the older of their heads. */
const QUORUM_UPPER_FROM = 5;
const QUORUM_ROUND = 3;

/** Messages of one priority. Those that came back are older than all that never left, so they go first. */
class Line {
  readonly returned: Entry[] = [];
  readonly fresh = new Fifo<Entry>();

  get first(): Entry | undefined {
    return this.returned[0] ?? this.fresh.first;
  }
}

/** A queue's ready messages, in the order of delivery. */
export class Backlog {
  size = 0;
  bodyBytes = 0;
  /** Roughly the memory that they take. */
  weight = 0;

  /** The highest priority first. */
  readonly #lines: Line[];
  #turn = 1;

  constructor(private readonly priorities: number | 'quorum') {
    this.#lines = Array.from({ length: priorities === 'quorum' ? 2 : priorities + 1 }, () => new Line());
  }

  get first(): Entry | undefined {
    return this.#next?.first;
  }

  /** By priority, then by age. */
  get entries(): Entry[] {
    return this.#lines.flatMap(({ returned, fresh }) => [...returned, ...fresh.toArray()]);
  }

  push(entry: Entry): void {
    this.#lineOf(entry).fresh.push(entry);
    this.#count(entry, 1);
  }

  /** Back to its old place. */
  restore(entry: Entry): void {
    const { returned } = this.#lineOf(entry);
    returned.splice(returned.findLastIndex(({ place }) => place < entry.place) + 1, 0, entry);
    this.#count(entry, 1);
  }

  shift(): Entry | undefined {
    const line = this.#next;
    if (line?.returned.length === 0) this.#turn++;
    const entry = line?.returned.shift() ?? line?.fresh.shift();
    if (entry) this.#count(entry, -1);
    return entry;
  }

  get #next(): Line | undefined {
    if (this.priorities === 'quorum') {
      const returned = this.#lines.find((line) => line.returned.length > 0);
      const [upper, lower] = this.#lines;
      if (returned) return returned;
      const lowerIsOlder = lower.first && upper.first && lower.first.place < upper.first.place;
      if (this.#turn % QUORUM_ROUND === 0 && lowerIsOlder) return lower;
    }
    return this.#lines.find((line) => line.first);
  }

  #lineOf({ message }: Entry): Line {
    const priority = message.priority ?? 0;
    if (this.priorities === 'quorum') return this.#lines[priority >= QUORUM_UPPER_FROM ? 0 : 1];
    return this.#lines[Math.max(0, this.priorities - priority)];
  }

  #count({ message }: Entry, sign: 1 | -1): void {
    this.size += sign;
    this.bodyBytes += sign * message.body.length;
    this.weight += sign * weightOf(message);
  }
}

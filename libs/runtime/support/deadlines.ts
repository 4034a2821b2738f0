import { inCleanContext } from './async-context.js';

/** Something with a deadline. The fields belong to `Deadlines`. */
export abstract class Expiring {
  dueAt = 0;
  earlier: Expiring | undefined;
  later: Expiring | undefined;
  list: DeadlineList | undefined;

  abstract expire(): void;
}

/** Entries with the same duration fall due in the order of their arrival, so a list and one timer serve them all. */
interface DeadlineList {
  readonly durationMs: number;
  first: Expiring | undefined;
  last: Expiring | undefined;
  timer: NodeJS.Timeout | undefined;
}

/** Past this many durations, a list goes as soon as it is empty. */
const MAX_IDLE_LISTS = 16;

/** Deadlines for many short-lived things, without a timer for each. */
export class Deadlines {
  readonly #lists = new Map<number, DeadlineList>();

  /** Starts the entry's time, or starts it again. */
  set(entry: Expiring, durationMs: number): void {
    if (entry.list !== undefined) this.clear(entry);
    let list = this.#lists.get(durationMs);
    if (list === undefined) {
      list = { durationMs, first: undefined, last: undefined, timer: undefined };
      this.#lists.set(durationMs, list);
      this.#arm(list, durationMs);
    }
    entry.dueAt = performance.now() + durationMs;
    entry.list = list;
    entry.earlier = list.last;
    if (list.last === undefined) list.first = entry;
    else list.last.later = entry;
    list.last = entry;
  }

  clear(entry: Expiring): void {
    const { list, earlier, later } = entry;
    if (list === undefined) return;
    if (earlier === undefined) list.first = later;
    else earlier.later = later;
    if (later === undefined) list.last = earlier;
    else later.earlier = earlier;
    entry.list = entry.earlier = entry.later = undefined;
    if (list.first === undefined && this.#lists.size > MAX_IDLE_LISTS) this.#drop(list);
  }

  /** Expires everything now, and leaves no timer. */
  expireAll(): void {
    for (const list of [...this.#lists.values()]) this.#expire(list, performance.now() + list.durationMs);
  }

  #expire(list: DeadlineList, upTo: number): void {
    for (let entry = list.first; entry !== undefined && entry.dueAt <= upTo; entry = list.first) {
      this.clear(entry);
      entry.expire();
    }
    if (list.first === undefined) this.#drop(list);
    else this.#arm(list, list.first.dueAt - performance.now());
  }

  #arm(list: DeadlineList, delayMs: number): void {
    clearTimeout(list.timer);
    // The timer serves many callers, so it must not carry the async context of the first.
    const expire = () => this.#expire(list, performance.now());
    list.timer = inCleanContext(() => setTimeout(expire, Math.max(1, Math.ceil(delayMs))));
  }

  #drop(list: DeadlineList): void {
    clearTimeout(list.timer);
    if (this.#lists.get(list.durationMs) === list) this.#lists.delete(list.durationMs);
  }
}

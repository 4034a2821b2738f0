/** Something with a deadline. The fields belong to `Deadlines`. */
export abstract class Expiring {
  dueAt = 0;
  earlier: Expiring | undefined;
  later: Expiring | undefined;
  line: Line | undefined;

  abstract expire(): void;
}

/** Entries with the same duration fall due in the order of their arrival, so a list and one timer serve them all. */
interface Line {
  readonly durationMs: number;
  first: Expiring | undefined;
  last: Expiring | undefined;
  timer: NodeJS.Timeout | undefined;
}

/** Past this many durations, a line goes as soon as it is empty. */
const MAX_IDLE_LINES = 16;

/** Deadlines for many short-lived things, without a timer for each. */
export class Deadlines {
  readonly #lines = new Map<number, Line>();

  /** Starts the entry's time, or starts it again. */
  set(entry: Expiring, durationMs: number): void {
    if (entry.line !== undefined) this.clear(entry);
    let line = this.#lines.get(durationMs);
    if (line === undefined) {
      line = { durationMs, first: undefined, last: undefined, timer: undefined };
      this.#lines.set(durationMs, line);
      this.#arm(line, durationMs);
    }
    entry.dueAt = performance.now() + durationMs;
    entry.line = line;
    entry.earlier = line.last;
    if (line.last === undefined) line.first = entry;
    else line.last.later = entry;
    line.last = entry;
  }

  clear(entry: Expiring): void {
    const { line, earlier, later } = entry;
    if (line === undefined) return;
    if (earlier === undefined) line.first = later;
    else earlier.later = later;
    if (later === undefined) line.last = earlier;
    else later.earlier = earlier;
    entry.line = entry.earlier = entry.later = undefined;
    if (line.first === undefined && this.#lines.size > MAX_IDLE_LINES) this.#drop(line);
  }

  /** Expires everything now, and leaves no timer. */
  expireAll(): void {
    for (const line of [...this.#lines.values()]) this.#expire(line, performance.now() + line.durationMs);
  }

  #expire(line: Line, upTo: number): void {
    for (let entry = line.first; entry !== undefined && entry.dueAt <= upTo; entry = line.first) {
      this.clear(entry);
      entry.expire();
    }
    if (line.first === undefined) this.#drop(line);
    else this.#arm(line, line.first.dueAt - performance.now());
  }

  #arm(line: Line, delayMs: number): void {
    clearTimeout(line.timer);
    line.timer = setTimeout(() => this.#expire(line, performance.now()), Math.max(1, Math.ceil(delayMs)));
  }

  #drop(line: Line): void {
    clearTimeout(line.timer);
    if (this.#lines.get(line.durationMs) === line) this.#lines.delete(line.durationMs);
  }
}

import { Fifo } from '../support/fifo.js';

export interface Keyed {
  /** Tasks with the same key run one at a time, in order. `undefined` is no key. */
  readonly key: unknown;
}

/** Starts tasks within a concurrency limit. A task that waits for its key takes no slot. */
export class Scheduler<T extends Keyed> {
  #running = 0;
  #starting = false;
  readonly #ready = new Fifo<T>();
  /** For each key that is ready or running, the tasks behind it. */
  readonly #behind = new Map<unknown, Fifo<T>>();

  constructor(
    private readonly concurrency: number,
    /** Must see to it that `done` is called, at once or later. */
    private readonly start: (task: T) => void,
  ) {}

  add(task: T): void {
    if (task.key !== undefined) {
      const queue = this.#behind.get(task.key);
      if (queue !== undefined) return queue.push(task);
      this.#behind.set(task.key, new Fifo());
    }
    if (this.#running < this.concurrency && this.#ready.size === 0) {
      this.#running++;
      this.start(task);
    } else {
      this.#ready.push(task);
    }
  }

  done(task: T): void {
    this.#running--;
    this.#passKeyOn(task);
    if (this.#ready.size > 0) this.#startReady();
  }

  /** The tasks that haven't started. */
  get waiting(): T[] {
    return [this.#ready, ...this.#behind.values()].flatMap((queue) => queue.toArray());
  }

  /** Removes and returns the tasks that haven't started. */
  withdraw(): T[] {
    const behind = [...this.#behind.values()].flatMap((queue) => queue.extract(() => true));
    const ready = this.#ready.extract(() => true);
    for (const { key } of ready) this.#behind.delete(key);
    return [...ready, ...behind];
  }

  #passKeyOn({ key }: T): void {
    if (key === undefined) return;
    const next = this.#behind.get(key)?.shift();
    if (next === undefined) this.#behind.delete(key);
    else this.#ready.push(next);
  }

  /** A loop, since a long queue of synchronous tasks would overflow the stack if each started the next. */
  #startReady(): void {
    if (this.#starting) return;
    this.#starting = true;
    while (this.#running < this.concurrency) {
      const task = this.#ready.shift();
      if (task === undefined) break;
      this.#running++;
      this.start(task);
    }
    this.#starting = false;
  }
}

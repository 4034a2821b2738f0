import { Fifo } from '../../runtime/index.js';

/** Lets a fixed number of tasks run at once, in their order. The handlers' concurrency bounds how many wait. */
export class Slots {
  readonly #waiting = new Fifo<() => void>();

  constructor(private free: number) {}

  async run<T>(task: () => Promise<T>): Promise<T> {
    if (this.free > 0) this.free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    try {
      return await task();
    } finally {
      const next = this.#waiting.shift();
      if (next) next();
      else this.free++;
    }
  }
}

import { Fifo } from '../../runtime/index.js';
import { real } from '../real-time.js';

/**
 * Simulates the network's asynchrony: tasks run in order, in a later turn of the event loop. So no call is answered
 * synchronously, and a busy broker starves neither timers nor I/O.
 */
export class TaskScheduler {
  /** How many tasks have ever been scheduled. */
  scheduledCount = 0;

  readonly #tasks = new Fifo<() => void>();
  #runRequested = false;

  get isEmpty(): boolean {
    return this.#tasks.size === 0;
  }

  schedule(task: () => void): void {
    this.scheduledCount++;
    this.#tasks.push(task);
    this.#requestRun();
  }

  #requestRun(): void {
    if (this.#runRequested || this.isEmpty) return;
    this.#runRequested = true;
    real.setImmediate(() => {
      try {
        for (let remaining = this.#tasks.size; remaining > 0; remaining--) this.#tasks.shift()?.();
      } finally {
        this.#runRequested = false;
        this.#requestRun();
      }
    });
  }
}

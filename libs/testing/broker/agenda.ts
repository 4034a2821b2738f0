import { Fifo } from '../../runtime/index.js';
import { real } from '../real-time.js';

/**
 * Stands in for the network: steps run in order, in a later turn of the event loop. So nothing is answered from within
 * its call, and a busy broker starves neither timers nor I/O.
 */
export class Agenda {
  /** How many steps there have been. */
  added = 0;

  readonly #steps = new Fifo<() => void>();
  #scheduled = false;

  get empty(): boolean {
    return this.#steps.size === 0;
  }

  add(step: () => void): void {
    this.added++;
    this.#steps.push(step);
    this.#schedule();
  }

  #schedule(): void {
    if (this.#scheduled || this.empty) return;
    this.#scheduled = true;
    real.setImmediate(() => {
      try {
        for (let left = this.#steps.size; left > 0; left--) this.#steps.shift()?.();
      } finally {
        this.#scheduled = false;
        this.#schedule();
      }
    });
  }
}

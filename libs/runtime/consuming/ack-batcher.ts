import type { Delivery } from '../../core/driver.js';

const LINGER_MS = 10;

/**
 * Gathers the acks of answered requests. Their callers have their replies and wait for nothing more, while an ack of
 * its own costs each call a write to a second socket. A quarter of the prefetch is the most that waits.
 */
export class AckBatcher {
  readonly #most: number;
  #waiting: Delivery[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(prefetch: number) {
    this.#most = Math.floor(prefetch / 4);
  }

  add(delivery: Delivery): void {
    // A broker with a clock of its own is in this process: there is no write to spare, and a test would wait for the ack.
    if (this.#waiting.push(delivery) > this.#most || delivery.clock) this.flush();
    else this.#timer ??= setTimeout(() => this.flush(), LINGER_MS);
  }

  flush(): void {
    const waiting = this.#waiting;
    this.#waiting = [];
    clearTimeout(this.#timer);
    this.#timer = undefined;
    for (const delivery of waiting) delivery.settle('accept');
  }
}

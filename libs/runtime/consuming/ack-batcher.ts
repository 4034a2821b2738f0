import type { Delivery } from '../../core/driver.js';

const LINGER_MS = 10;

/**
 * Sends the acks of answered requests in batches, of at most a quarter of the prefetch. No caller waits for these acks,
 * and sending each at once would cost every request a write to a second socket.
 */
export class AckBatcher {
  readonly #maxWaiting: number;
  #waiting: Delivery[] = [];
  #timer: NodeJS.Timeout | undefined;

  constructor(prefetch: number) {
    this.#maxWaiting = Math.floor(prefetch / 4);
  }

  add(delivery: Delivery): void {
    // A broker with a clock of its own is in this process: there is no write to spare, and a test would wait for the ack.
    if (this.#waiting.push(delivery) > this.#maxWaiting || delivery.clock) this.flush();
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

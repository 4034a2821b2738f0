import type { Delivery } from '../../core/driver.js';
import { identityOf } from '../message/message-id.js';
import type { DeliveryAttempt } from './delivery-attempt.js';

/**
 * The retries in place that were waiting when their messages were handed back ahead of the consumer timeout. Each goes on
 * where it was, or a message whose delays outlast the timeout would start over for ever.
 */
export class InterruptedRetries {
  readonly #retries = new Map<string, { readonly attempt: number; readonly dueAt: number }>();

  /** Forgets the earlier ones, whose messages must have gone to another replica. */
  remember(delayed: Iterable<[attempt: DeliveryAttempt, dueAt: number]>): void {
    this.#retries.clear();
    for (const [{ delivery, number }, dueAt] of delayed)
      this.#retries.set(identityOf(delivery), { attempt: number, dueAt });
  }

  /** The attempt that failed last, and when the next is due on the clock of `performance.now()`. */
  take(delivery: Delivery): { readonly attempt: number; readonly dueAt: number } | undefined {
    if (this.#retries.size === 0) return undefined;
    const identity = identityOf(delivery);
    const retry = this.#retries.get(identity);
    this.#retries.delete(identity);
    return retry;
  }
}

import type { Delivery } from '../../core/driver.js';
import { identityOf } from '../message/message-id.js';
import type { DeliveryAttempt } from './delivery-attempt.js';

export interface DueAttempt {
  readonly number: number;
  /** On its message's clock. */
  readonly dueAt: number;
}

/**
 * The retries in place that were waiting when their messages were handed back ahead of the consumer timeout. Each goes on
 * where it was, or a message whose delays outlast the timeout would start over for ever.
 */
export class InterruptedRetries {
  readonly #retries = new Map<string, DueAttempt>();

  /** Forgets the earlier ones, whose messages must have gone to another replica. */
  remember(waiting: Iterable<readonly [DeliveryAttempt, DueAttempt]>): void {
    this.#retries.clear();
    for (const [{ delivery }, due] of waiting) this.#retries.set(identityOf(delivery), due);
  }

  take(delivery: Delivery): DueAttempt | undefined {
    if (this.#retries.size === 0) return undefined;
    const identity = identityOf(delivery);
    const due = this.#retries.get(identity);
    this.#retries.delete(identity);
    return due;
  }
}

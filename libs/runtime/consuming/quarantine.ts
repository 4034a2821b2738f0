import type { Delivery } from '../../core/driver.js';
import type { QueuePlan } from '../plan/plan.js';
import { Fifo } from '../support/fifo.js';
import type { Intake } from './intake.js';

/** RabbitMQ 4's default: it deletes a message that comes back after this many redeliveries. */
const BROKER_DELIVERY_LIMIT = 20;

export interface Arrival {
  readonly delivery: Delivery;
  readonly sequence: number;
}

/** What to do with a message that has passed: run it, run it with nothing beside it, or park it unseen. */
export type Ruling = 'run' | 'alone' | 'park';

/**
 * Finds the message that keeps killing its consumer. Each crash raises the delivery count of everything prefetched, so
 * the count alone doesn't tell. Suspects therefore run one at a time, in the order of delivery: those ahead of the
 * culprit finish and leave, and from then on the culprit comes back first. So only the first suspect past the limit is
 * parked; it explains the count of those behind it, and they get their run.
 */
export class Quarantine {
  readonly #waiting = new Fifo<Arrival>();
  readonly #suspectFrom: number;
  readonly #parkFrom: number;
  /** The last delivery before the broker deletes the message: a parked innocent is better than a lost one. */
  readonly #lastChance: number;
  #active = false;
  #explained = false;

  constructor(
    plan: QueuePlan,
    private readonly intake: Intake,
    private readonly pass: (delivery: Delivery, sequence: number, ruling: Ruling) => void,
  ) {
    const given = plan.queue.spec.arguments['x-delivery-limit'];
    const assumed = plan.maxRedeliveries < BROKER_DELIVERY_LIMIT ? BROKER_DELIVERY_LIMIT : Infinity;
    this.#lastChance = typeof given === 'number' ? (given > 0 ? given : Infinity) : assumed;
    this.#parkFrom = Math.min(plan.maxRedeliveries + 1, Math.max(1, this.#lastChance - 1));
    // Late enough that a few ordinary restarts don't slow a queue to one message at a time.
    this.#suspectFrom = Math.max(1, Math.floor(this.#parkFrom / 2));
  }

  admit(delivery: Delivery, sequence: number): void {
    if (!this.#active && this.intake.accepting && delivery.deliveryCount < this.#suspectFrom) {
      return this.pass(delivery, sequence, 'run');
    }
    this.#waiting.push({ delivery, sequence });
    if (!this.#active) void this.#examine();
  }

  withdraw(): Arrival[] {
    return this.#waiting.extract(() => true);
  }

  async #examine(): Promise<void> {
    this.#active = true;
    for (let next = this.#waiting.first; next !== undefined && this.intake.accepting; next = this.#waiting.first) {
      const ruling = this.#rule(next.delivery.deliveryCount);
      if (ruling !== 'run') await this.#quiet();
      if (!this.intake.accepting) break;
      this.#waiting.shift();
      this.pass(next.delivery, next.sequence, ruling);
      if (ruling !== 'run') await this.#quiet();
    }
    this.#active = false;
  }

  #rule(count: number): Ruling {
    if (count < this.#suspectFrom) {
      this.#explained = false;
      return 'run';
    }
    if (count < this.#parkFrom || (this.#explained && count < this.#lastChance)) return 'alone';
    this.#explained = true;
    return 'park';
  }

  /** Nothing runs, and the acks so far have left the process. */
  async #quiet(): Promise<void> {
    await this.intake.progress.until(() => this.intake.busy === 0 || !this.intake.accepting);
    await new Promise(setImmediate);
  }
}

import type { Delivery } from '../../core/driver.js';
import type { QueuePlan } from '../plan/plan.js';
import { Fifo } from '../support/fifo.js';
import type { ConsumerSession } from './consumer-session.js';

/** RabbitMQ 4's default: it deletes a message that comes back after this many redeliveries. */
const BROKER_DELIVERY_LIMIT = 20;
/** Deliveries kept in hand, since the fault that drives the count up can interrupt the parking too. */
const SPARE_DELIVERIES = 2;
/** How long the first suspect waits for the rest of the prefetch to arrive, when it is to run last. */
const GATHER_MS = 250;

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
 * parked; it explains the count of those behind it, and they get their run. Likewise, the end of an earlier receiver
 * in this process explains the counts, unless a suspect was running then.
 *
 * With several replicas, one from behind the culprit could come first at another replica. So where no order is asked
 * for, every other round runs the first suspect last, and those behind it leave too before they reach the limit.
 */
export class PoisonDetector {
  readonly #waiting = new Fifo<Arrival>();
  readonly #suspectFrom: number;
  readonly #parkFrom: number;
  /** The broker is about to delete the message: a parked innocent is better than a lost one. */
  readonly #lastChance: number;
  readonly #prefetch: number;
  readonly #mayReorder: boolean;
  #active = false;
  #explained: boolean;
  /** A suspect is running, or was when the receiver was lost. */
  #onTrial = false;

  constructor(
    plan: QueuePlan,
    private readonly intake: ConsumerSession,
    previous: PoisonDetector | undefined,
    private readonly pass: (delivery: Delivery, sequence: number, ruling: Ruling) => void,
  ) {
    const given = plan.queue.spec.arguments['x-delivery-limit'];
    const assumed = plan.maxRedeliveries < BROKER_DELIVERY_LIMIT ? BROKER_DELIVERY_LIMIT : Infinity;
    const limit = typeof given === 'number' ? (given > 0 ? given : Infinity) : assumed;
    this.#parkFrom = Math.min(plan.maxRedeliveries + 1, Math.max(1, limit - 1));
    this.#lastChance = Math.min(limit, Math.max(this.#parkFrom + 1, limit - SPARE_DELIVERIES));
    // Late enough that a few ordinary restarts don't slow a queue to one message at a time.
    this.#suspectFrom = Math.max(1, Math.floor(this.#parkFrom / 2));
    this.#prefetch = plan.prefetch;
    this.#mayReorder = !intake.keepsOrder && plan.handlers.every(({ concurrency }) => concurrency > 1);
    this.#explained = previous !== undefined && !previous.#onTrial;
  }

  admit(delivery: Delivery, sequence: number): void {
    if (!this.#active && this.intake.accepting && delivery.deliveryCount < this.#suspectFrom) {
      this.#explained = false;
      return this.pass(delivery, sequence, 'run');
    }
    // It waits for nothing, a drain included: one more hand-back may be its end.
    if (delivery.deliveryCount >= this.#lastChance) return this.pass(delivery, sequence, 'park');
    if (this.intake.stopped) return void this.intake.settle(delivery, 'release');
    this.#waiting.push({ delivery, sequence });
    if (this.#active) this.intake.progress.notify();
    else void this.#examine(delivery.deliveryCount);
  }

  withdraw(): Arrival[] {
    return this.#waiting.extract(() => true);
  }

  async #examine(firstCount: number): Promise<void> {
    this.#active = true;
    const isOtherRound = firstCount < this.#parkFrom && (firstCount - this.#suspectFrom) % 2 === 1;
    if (isOtherRound && this.#mayReorder && !this.#explained) await this.#putFirstLast();
    for (let next = this.#waiting.first; next !== undefined && this.intake.accepting; next = this.#waiting.first) {
      const ruling = this.#rule(next.delivery.deliveryCount);
      if (ruling !== 'run') await this.#quiet();
      if (!this.intake.accepting) break;
      this.#waiting.shift();
      this.#onTrial = ruling !== 'run';
      this.pass(next.delivery, next.sequence, ruling);
      if (this.#onTrial) await this.#quiet();
      this.#onTrial &&= !this.intake.open;
    }
    this.#active = false;
  }

  async #putFirstLast(): Promise<void> {
    const { intake } = this;
    await intake.progress.until(() => this.#waiting.size >= this.#prefetch || !intake.accepting, GATHER_MS);
    const first = this.#waiting.shift();
    if (first !== undefined) this.#waiting.push(first);
  }

  #rule(count: number): Ruling {
    if (count < this.#suspectFrom) {
      this.#explained = false;
      return 'run';
    }
    if (count < this.#parkFrom || this.#explained) return 'alone';
    this.#explained = true;
    return 'park';
  }

  /** Nothing runs, and the acks so far have left the process. */
  async #quiet(): Promise<void> {
    await this.intake.progress.until(() => this.intake.busy === 0 || !this.intake.accepting);
    await new Promise(setImmediate);
  }
}

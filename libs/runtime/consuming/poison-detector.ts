import type { Delivery } from '../../core/driver.js';
import type { QueuePlan } from '../plan/plan.js';
import { Fifo } from '../support/fifo.js';
import type { ConsumerSession } from './consumer-session.js';

/** RabbitMQ 4's default: it deletes a message that comes back after this many redeliveries. */
const BROKER_DELIVERY_LIMIT = 20;
/** How many deliveries before the limit a message is parked at the latest, since a crash can interrupt the parking too. */
const SPARE_DELIVERIES = 2;
/** How long the first suspect waits for the rest of the prefetch to arrive, when it is to run last. */
const GATHER_MS = 250;

export interface Arrival {
  readonly delivery: Delivery;
  readonly sequence: number;
}

/** Run the message as usual, run it with nothing beside it, or park it without a call. */
export type Treatment = 'run' | 'alone' | 'park';

/**
 * Finds the poison message: one that crashes the process each time it is handled.
 *
 * A crash raises the delivery count of every prefetched message, so a high count only makes a message a suspect.
 * Suspects run one at a time, in order. Those ahead of the poison message finish and leave, so it then comes first.
 * That is why only the first suspect past the limit is parked: it explains the counts of those behind it, which still run.
 * An earlier receiver that ended in this process explains the counts too, unless a suspect was running at the time.
 *
 * With several replicas, a message from behind the poison one could come first at another replica. So where order
 * doesn't matter, every other round runs the first suspect last, and the rest leave before they reach the limit.
 */
export class PoisonDetector {
  readonly #waiting = new Fifo<Arrival>();
  readonly #suspectFrom: number;
  readonly #parkFrom: number;
  /** From this count on the broker is about to delete a message, so it is parked even if it may be a good one. */
  readonly #lastChance: number;
  readonly #prefetch: number;
  readonly #mayReorder: boolean;
  #active = false;
  #countsExplained: boolean;
  /** A suspect is running, or was when the receiver was lost. */
  #suspectRunning = false;

  constructor(
    plan: QueuePlan,
    private readonly session: ConsumerSession,
    previous: PoisonDetector | undefined,
    private readonly dispatch: (delivery: Delivery, sequence: number, treatment: Treatment) => void,
  ) {
    const given = plan.queue.spec.arguments['x-delivery-limit'];
    const assumed = plan.maxRedeliveries < BROKER_DELIVERY_LIMIT ? BROKER_DELIVERY_LIMIT : Infinity;
    const limit = typeof given === 'number' ? (given > 0 ? given : Infinity) : assumed;
    this.#parkFrom = Math.min(plan.maxRedeliveries + 1, Math.max(1, limit - 1));
    this.#lastChance = Math.min(limit, Math.max(this.#parkFrom + 1, limit - SPARE_DELIVERIES));
    // Late enough that a few ordinary restarts don't slow a queue to one message at a time.
    this.#suspectFrom = Math.max(1, Math.floor(this.#parkFrom / 2));
    this.#prefetch = plan.prefetch;
    this.#mayReorder = !session.keepsOrder && plan.handlers.every(({ concurrency }) => concurrency > 1);
    this.#countsExplained = previous !== undefined && !previous.#suspectRunning;
  }

  admit(delivery: Delivery, sequence: number): void {
    if (!this.#active && this.session.accepting && delivery.deliveryCount < this.#suspectFrom) {
      this.#countsExplained = false;
      return this.dispatch(delivery, sequence, 'run');
    }
    // Parked at once, even during a drain: handing it back once more could get it deleted.
    if (delivery.deliveryCount >= this.#lastChance) return this.dispatch(delivery, sequence, 'park');
    if (this.session.stopped) return void this.session.settle(delivery, 'release');
    this.#waiting.push({ delivery, sequence });
    if (this.#active) this.session.progress.notify();
    else void this.#examine(delivery.deliveryCount);
  }

  withdraw(): Arrival[] {
    return this.#waiting.extract(() => true);
  }

  async #examine(firstCount: number): Promise<void> {
    this.#active = true;
    const isOtherRound = firstCount < this.#parkFrom && (firstCount - this.#suspectFrom) % 2 === 1;
    if (isOtherRound && this.#mayReorder && !this.#countsExplained) await this.#putFirstLast();
    for (let next = this.#waiting.first; next !== undefined && this.session.accepting; next = this.#waiting.first) {
      const treatment = this.#treatmentOf(next.delivery.deliveryCount);
      if (treatment !== 'run') await this.#quiet();
      if (!this.session.accepting) break;
      this.#waiting.shift();
      this.#suspectRunning = treatment !== 'run';
      this.dispatch(next.delivery, next.sequence, treatment);
      if (this.#suspectRunning) await this.#quiet();
      this.#suspectRunning &&= !this.session.open;
    }
    this.#active = false;
  }

  async #putFirstLast(): Promise<void> {
    const { session } = this;
    await session.progress.until(() => this.#waiting.size >= this.#prefetch || !session.accepting, GATHER_MS);
    const first = this.#waiting.shift();
    if (first !== undefined) this.#waiting.push(first);
  }

  #treatmentOf(count: number): Treatment {
    if (count < this.#suspectFrom) {
      this.#countsExplained = false;
      return 'run';
    }
    if (count < this.#parkFrom || this.#countsExplained) return 'alone';
    this.#countsExplained = true;
    return 'park';
  }

  /** Resolves once nothing runs and the acks so far have left the process. */
  async #quiet(): Promise<void> {
    await this.session.progress.until(() => this.session.busy === 0 || !this.session.accepting);
    await new Promise(setImmediate);
  }
}

import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Delivery } from '../../core/driver.js';
import type { Redeliveries } from '../message/stored-format.js';
import type { QueuePlan, RedeliveryPlan } from '../plan/plan.js';
import { Fifo } from '../support/fifo.js';
import type { ConsumerSession } from './consumer-session.js';
import { historyOf, NO_HISTORY, type History } from './redeliveries.js';
import type { StartGate } from './start-gate.js';

/** A process that dies sooner than this after it began to consume, as when its port is taken, blames no message. */
export const PROBATION_MS = 1_000;
/** How long to wait for deliveries that may never come, since another replica may get them. */
const ARRIVAL_MS = 500;
/** How long other messages wait for copies, which a broker alarm can hold up. */
const COPIES_MS = 2_000;

export interface Arrival {
  readonly delivery: Delivery;
  readonly sequence: number;
  readonly history: History;
}

/** What the detector can do with a message. */
export interface Treatments {
  /** With `alone`, also not in a batch with others. */
  run(delivery: Delivery, sequence: number, alone: boolean): void;
  park(arrival: Arrival): void;
  /**
   * Moves it to the back of the queue. Resolves with false if that can't be done now, and leaves it unsettled. With `waits`
   * it outlasts an alarm.
   */
  requeue(arrival: Arrival, redeliveries: Redeliveries, waits?: boolean): Promise<boolean>;
}

/**
 * Finds the poison message, which crashes the process each time it is handled, and saves its neighbours.
 *
 * A crash returns every prefetched message, so a high count only makes a message a suspect. Suspects run one at a time,
 * in order. Those ahead of the poison message finish and leave, so after the next crash it comes first. That is why only
 * the first returned suspect is blamed. An earlier receiver that ended in this process explains the returns too, unless a
 * suspect was running at the time.
 *
 * Where order doesn't matter, the blamed message moves to the back of the queue with its count. That gives a classic queue
 * a count, and lets the neighbours leave. It is parked only after a last run by itself has ended in a crash too.
 */
export class PoisonDetector {
  /** True while it holds messages back. */
  examining = false;

  readonly #waiting = new Fifo<Arrival>();
  readonly #limits: RedeliveryPlan;
  readonly #probationEndsAt: number;
  /** Whether the cause of the returns that come now is known. */
  #explained: boolean;
  /** A suspect is running, or was when the receiver was lost. */
  #suspectRunning = false;
  /** The moves to the back of the queue that other messages wait for. */
  readonly #requeuing = new Set<Arrival>();
  #hasRescued = false;

  constructor(
    private readonly plan: QueuePlan,
    private readonly session: ConsumerSession,
    previous: PoisonDetector | undefined,
    private readonly gate: StartGate,
    private readonly treatments: Treatments,
  ) {
    this.#limits = plan.redelivery;
    this.#explained = previous !== undefined && (previous.session.open || !previous.#suspectRunning);
    this.#probationEndsAt = previous ? previous.#probationEndsAt : performance.now() + PROBATION_MS;
  }

  /** The place of the first message that it holds back, among the session's deliveries. */
  get firstWaiting(): number {
    return this.#waiting.first?.sequence ?? Infinity;
  }

  admit(delivery: Delivery, sequence: number): void {
    const history = historyOf(delivery, this.plan, sequence < this.session.prefetch);
    if (history === NO_HISTORY && !this.examining && this.session.accepting && this.gate.opening === undefined) {
      this.#explained = false;
      return this.treatments.run(delivery, sequence, false);
    }
    const arrival = { delivery, sequence, history };
    const { requeueFrom, parkFrom } = this.#limits;
    // At once, even during a drain: handing it back once more could get it deleted.
    if (history.brokerCount >= Math.min(requeueFrom, parkFrom)) void this.#rescue(arrival);
    else this.#enqueue(arrival);
    this.session.progress.notify();
  }

  withdraw(): Arrival[] {
    return this.#waiting.extract(() => true);
  }

  /** Resolves once those of the first `expected` deliveries that were close to the limit are safe. */
  async awaitRescues(expected: number): Promise<void> {
    const { session } = this;
    const arrived = (count: number) =>
      session.progress.until(() => session.received >= count || !session.accepting, ARRIVAL_MS);
    // No message has come back more often than the first.
    await arrived(1);
    if (!this.#hasRescued) return;
    await arrived(expected);
    await session.progress.until(() => session.copying === 0, COPIES_MS);
    await this.#flushAcks();
  }

  /** Its returns were not laid to any one message, so they make it no more than a suspect. */
  async #rescue(arrival: Arrival): Promise<void> {
    const { count, brokerCount, stored } = arrival.history;
    const { requeueFrom, parkFrom, suspectFrom } = this.#limits;
    const carried = { ...stored, count: Math.max(stored.count, Math.min(count, suspectFrom)) };
    this.#hasRescued = true;
    const isLastChance = brokerCount >= parkFrom;
    // An alarm is no reason to park it: the dead queue's copy would have to wait just as long.
    if (brokerCount >= requeueFrom && (await this.#requeue(arrival, carried, isLastChance))) return;
    if (isLastChance) this.treatments.park(arrival);
    else this.#enqueue(arrival);
  }

  #enqueue(arrival: Arrival): void {
    if (this.session.stopped) return void this.session.settle(arrival.delivery, 'release');
    this.#waiting.push(arrival);
    if (!this.examining) void this.#examine();
  }

  async #requeue(arrival: Arrival, redeliveries: Redeliveries, waits = false): Promise<boolean> {
    this.#requeuing.add(arrival);
    if (!this.examining) void this.#examine();
    const moved = await this.treatments.requeue(arrival, redeliveries, waits);
    this.#requeuing.delete(arrival);
    this.session.progress.notify();
    return moved;
  }

  /** Takes the waiting messages in their order. */
  async #examine(): Promise<void> {
    const { session } = this;
    this.examining = true;
    while (session.accepting && (this.#waiting.size > 0 || this.#requeuing.size > 0)) {
      const next = this.#waiting.first;
      if (next && this.#needsCount(next.history)) {
        void this.#count(this.#waiting.shift() as Arrival);
      } else if (this.#requeuing.size > 0) {
        await this.#awaitRequeues();
      } else if (this.gate.opening) {
        await this.gate.opening;
      } else if (next && next.history.count >= this.#limits.suspectFrom) {
        await this.#trySuspect(next);
      } else if (next) {
        this.#explained &&= next.history.returned;
        this.#waiting.shift();
        this.treatments.run(next.delivery, next.sequence, false);
      }
    }
    this.examining = false;
  }

  /** Whether only a copy can record that it has come back. */
  #needsCount({ returned, brokerCount, stored }: History): boolean {
    return returned && brokerCount === 0 && !this.#explained && stored.count < this.#limits.suspectFrom;
  }

  async #count(arrival: Arrival): Promise<void> {
    const { count } = arrival.history;
    if (await this.#requeue(arrival, { count, lastRun: count >= this.#limits.max })) return;
    this.#enqueue({ ...arrival, history: NO_HISTORY });
  }

  /** A copy may arrive before its confirm. If it crashed the process before the original's ack had arrived, there would be two. */
  async #awaitRequeues(): Promise<void> {
    const { session } = this;
    const hasMore = () => this.#waiting.first !== undefined && this.#needsCount(this.#waiting.first.history);
    const over = () => this.#requeuing.size === 0 || hasMore() || !session.accepting;
    if (!(await session.progress.until(over, COPIES_MS))) this.#requeuing.clear();
    await this.#flushAcks();
  }

  async #trySuspect(suspect: Arrival): Promise<void> {
    const { session } = this;
    const { count, returned, stored, doubtful } = suspect.history;
    const { requeues, max, requeueFrom, parkFrom } = this.#limits;
    const isOverLimit = count > max && (!doubtful || parkFrom === Infinity);
    const isBlamed = returned && !this.#explained && (requeues || isOverLimit);
    const probationMs = isBlamed ? this.#probationEndsAt - performance.now() : 0;
    if (probationMs > 0) await session.progress.until(() => !session.accepting, probationMs);
    await this.#quiet();
    if (!session.accepting) return;

    this.#waiting.shift();
    this.#explained = returned && (this.#explained || isBlamed);
    const isPoison = isBlamed && (stored.lastRun || requeueFrom === Infinity);
    const carried = { count: Math.min(count, max), lastRun: count >= max };
    const moved = isBlamed && !isPoison && (await this.treatments.requeue(suspect, carried));
    if (moved) return this.#quiet();
    if (isPoison || (isBlamed && isOverLimit)) this.treatments.park(suspect);
    else if (!session.accepting) return this.#enqueue(suspect);
    else this.treatments.run(suspect.delivery, suspect.sequence, true);
    this.#suspectRunning = true;
    await this.#quiet();
    this.#suspectRunning = !session.open;
  }

  /** Resolves once nothing runs and the acks so far have reached the broker. */
  async #quiet(): Promise<void> {
    const { session } = this;
    await session.progress.until(() => session.busy === 0 || !session.accepting);
    await session.progress.until(() => session.copying === 0 || !session.accepting, COPIES_MS);
    await this.#flushAcks();
  }

  /** A busy broker drops the acks that it hasn't read when their connection dies. */
  async #flushAcks(): Promise<void> {
    const { receiver, progress } = this.session;
    await nextTurn();
    if (receiver?.flush === undefined) return;
    let isFlushed = false;
    void receiver.flush().then(() => {
      isFlushed = true;
      progress.notify();
    });
    await progress.until(() => isFlushed, COPIES_MS);
  }
}

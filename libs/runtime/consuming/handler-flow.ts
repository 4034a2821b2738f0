import type { Clock } from '../../core/driver.js';
import type { FlowControl } from '../pipeline/extension.js';
import type { QueuePlan } from '../plan/plan.js';
import { isShortLived, longestHoldMs } from '../plan/redelivery-plan.js';
import { inCleanContext } from '../support/async-context.js';
import type { DeliveryAttempt } from './delivery-attempt.js';

/** What a handler's flow needs of its queue's consumer. */
export interface Pausable {
  readonly plan: QueuePlan;
  pause(reason: string): Promise<void>;
  resume(reason: string): void;
  limitPrefetch(owner: object, limit: number): void;
}

/** A call that is due, and waits for a hold to end. */
interface HeldCall {
  readonly attempts: readonly DeliveryAttempt[];
  readonly key: unknown;
  readonly start: () => void;
  readonly cancel: () => void;
}

/** One handler's pauses, holds and timers. */
export class HandlerFlow implements FlowControl {
  /** Whether a call that is due must go through `whenReleased`. */
  isHeld = false;

  readonly #holds = new Set<string>();
  /** For each held key, the function that releases it. */
  readonly #keys = new Map<unknown, () => void>();
  readonly #pauses = new Set<string>();
  readonly #timers = new Set<() => void>();
  readonly #calls = new Set<HeldCall>();
  #releasing = false;
  #ended = false;

  constructor(
    private readonly name: string,
    private readonly consumer: Pausable,
  ) {}

  get queue(): QueuePlan {
    return this.consumer.plan;
  }

  get heldAttempts(): DeliveryAttempt[] {
    return [...this.#calls].flatMap(({ attempts }) => attempts);
  }

  async pause(reason: string): Promise<void> {
    if (this.#ended) return;
    this.#pauses.add(reason);
    await this.consumer.pause(this.#qualified(reason));
  }

  resume(reason: string): void {
    if (this.#pauses.delete(reason)) this.consumer.resume(this.#qualified(reason));
  }

  hold(reason: string, expectedMs = 0): void {
    this.#holds.add(reason);
    this.isHeld = true;
    const { consumerTimeoutMs, queue } = this.queue;
    if (expectedMs > longestHoldMs(consumerTimeoutMs) && !isShortLived(queue.spec)) void this.pause(`long ${reason}`);
  }

  release(reason: string): void {
    this.resume(`long ${reason}`);
    if (this.#holds.delete(reason)) this.#startHeld();
  }

  holdKey(key: unknown): () => void {
    const release = (): void => {
      if (this.#keys.get(key) !== release) return;
      this.#keys.delete(key);
      this.#startHeld();
    };
    this.#keys.set(key, release);
    this.isHeld = true;
    return release;
  }

  limitPrefetch(limit: number): void {
    this.consumer.limitPrefetch(this, this.#ended ? Infinity : limit);
  }

  after(delayMs: number, clock: Clock, action: () => void): () => void {
    const fire = (): void => {
      this.#timers.delete(cancel);
      inCleanContext(action);
    };
    const cancel = this.#ended ? () => undefined : clock.after(delayMs, fire);
    this.#timers.add(cancel);
    return () => void (this.#timers.delete(cancel) && cancel());
  }

  /** Resolves when `call` has ended, or when it is withdrawn instead. */
  whenReleased(attempts: readonly DeliveryAttempt[], key: unknown, call: () => Promise<void> | undefined) {
    if (this.#holds.size === 0 && !this.#releasing && !this.#keys.has(key)) return Promise.resolve(call());
    if (this.#ended) {
      // The timer that would end the hold is gone.
      for (const attempt of attempts) attempt.settle('release');
      return Promise.resolve();
    }
    return new Promise<void>((resolve) =>
      this.#calls.add({ attempts, key, start: () => resolve(call()), cancel: resolve }),
    );
  }

  /** Removes the held calls. */
  withdraw(): DeliveryAttempt[] {
    const calls = [...this.#calls];
    this.#calls.clear();
    for (const { cancel } of calls) cancel();
    return calls.flatMap(({ attempts }) => attempts);
  }

  /** The handler is cancelled, or the app drains. */
  end(): void {
    this.#ended = true;
    for (const cancel of this.#timers) cancel();
    this.#timers.clear();
    this.limitPrefetch(Infinity);
    for (const reason of this.#pauses) this.resume(reason);
  }

  /** Held calls start in their order, until one of them causes a new hold. */
  #startHeld(): void {
    if (this.#releasing) return;
    this.#releasing = true;
    for (const call of this.#calls) {
      if (this.#holds.size > 0) break;
      if (this.#keys.has(call.key)) continue;
      this.#calls.delete(call);
      call.start();
    }
    this.#releasing = false;
    this.isHeld = this.#holds.size + this.#keys.size > 0;
  }

  #qualified(reason: string): string {
    return `${reason} of ${this.name}`;
  }
}

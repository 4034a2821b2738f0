import { inCleanContext } from '../support/async-context.js';
import type { DeliveryAttempt } from './delivery-attempt.js';

/** A call that has run for this long counts as stuck. */
export const STUCK_MS = 5 * 60_000;

/** An entry of a linked list, which is cheaper per call than a `Set`. */
export interface RunningCall {
  readonly attempt: DeliveryAttempt;
  readonly startedAt: number;
  isStuck: boolean;
  earlier: RunningCall | undefined;
  later: RunningCall | undefined;
}

/** One handler's calls that have returned a promise and not yet ended, oldest first. */
export class RunningCalls {
  #oldest: RunningCall | undefined;
  #newest: RunningCall | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly onStuck: ((attempt: DeliveryAttempt) => void) | undefined) {}

  get oldestMs(): number | undefined {
    return this.#oldest && Math.round(performance.now() - this.#oldest.startedAt);
  }

  get newest(): RunningCall | undefined {
    return this.#newest;
  }

  /** How many are for messages that the broker has taken back. */
  get lost(): number {
    let count = 0;
    for (let call = this.#oldest; call; call = call.later) if (!call.attempt.session.open) count++;
    return count;
  }

  add(attempt: DeliveryAttempt): RunningCall {
    const call = { attempt, startedAt: performance.now(), isStuck: false, earlier: this.#newest, later: undefined };
    if (this.#newest) this.#newest.later = call;
    else this.#oldest = call;
    if (this.#timer === undefined && this.onStuck) this.#watch(STUCK_MS);
    return (this.#newest = call);
  }

  delete(call: RunningCall): void {
    const { earlier, later } = call;
    if (earlier) earlier.later = later;
    else this.#oldest = later;
    if (later) later.earlier = earlier;
    else this.#newest = earlier;
    call.earlier = call.later = undefined;
  }

  #watch(delayMs: number): void {
    this.#timer = inCleanContext(() => setTimeout(() => this.#findStuck(), delayMs).unref());
  }

  #findStuck(): void {
    this.#timer = undefined;
    for (let call = this.#oldest; call; call = call.later) {
      const leftMs = call.startedAt + STUCK_MS - performance.now();
      if (leftMs > 0) return this.#watch(Math.ceil(leftMs));
      if (!call.isStuck) this.onStuck?.(call.attempt);
      call.isStuck = true;
    }
  }
}

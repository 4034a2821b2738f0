import { REAL_TIME } from './clock.js';

interface Waiter {
  readonly holds: () => boolean;
  readonly finish: (held: boolean) => void;
}

/**
 * A condition variable. Whoever changes state calls `notify`; whoever needs a state waits for it with `until`.
 * The supervising loops are written as "wait until the wanted and the actual state differ, then act".
 */
export class Monitor {
  readonly #waiters = new Set<Waiter>();
  readonly #observers = new Set<() => void>();

  /** Resolves with true as soon as `holds` does, or with false after `timeoutMs`. */
  until(holds: () => boolean, timeoutMs?: number, clock = REAL_TIME): Promise<boolean> {
    if (holds()) return Promise.resolve(true);
    return new Promise((resolve) => {
      const finish = (held: boolean): void => {
        cancel?.();
        this.#waiters.delete(waiter);
        resolve(held);
      };
      const waiter = { holds, finish };
      const cancel = timeoutMs === undefined ? undefined : clock.after(Math.max(0, timeoutMs), () => finish(false));
      this.#waiters.add(waiter);
    });
  }

  /**
   * Calls `act` at a moment when `holds` does, or else after `timeoutMs`. After `until`, the state may have passed again, which
   * would look like a timeout.
   */
  async when<Result>(holds: () => boolean, timeoutMs: number, act: () => Result | Promise<Result>): Promise<Result> {
    const deadline = performance.now() + timeoutMs;
    let inTime = true;
    while (inTime && !holds()) inTime = await this.until(holds, deadline - performance.now());
    return act();
  }

  /** Calls `observer` on every change, until the returned function is called. */
  observe(observer: () => void): () => void {
    this.#observers.add(observer);
    return () => void this.#observers.delete(observer);
  }

  notify(): void {
    if (this.#observers.size > 0) for (const observer of this.#observers) observer();
    if (this.#waiters.size > 0) for (const waiter of this.#waiters) if (waiter.holds()) waiter.finish(true);
  }
}

/** Node's real timers, captured before a test can replace the global ones with fakes. */
import { performance } from 'node:perf_hooks';
import timers from 'node:timers';

const { setTimeout, clearTimeout, setImmediate } = timers;

export const real = { setTimeout, clearTimeout, setImmediate, now: performance.now.bind(performance) };

export function nextEventLoopTurn(): Promise<void> {
  return new Promise((resolve) => setImmediate(resolve));
}

export function sleep(ms: number): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/** Rejects with `late()` if `work` is still going on at `deadline`. */
export function before<T>(deadline: number, work: Promise<T>, late: () => Error): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(late()), Math.max(0, deadline - real.now()));
    void work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Whether the global timers are those of `@sinonjs/fake-timers`, which jest and vitest use. */
export function timersAreFake(): boolean {
  return 'clock' in globalThis.setTimeout;
}

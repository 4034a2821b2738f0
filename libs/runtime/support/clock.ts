import type { Clock } from '../../core/driver.js';
import { MAX_TIMER_MS } from '../../core/schema.js';

export const REAL_TIME: Clock = {
  get now() {
    return performance.now();
  },
  after(delayMs, action) {
    const timer = setTimeout(action, delayMs);
    return () => clearTimeout(timer);
  },
};

/** Real time, with timers that don't keep the process alive. */
export const BACKGROUND_TIME: Clock = {
  get now() {
    return performance.now();
  },
  after(delayMs, action) {
    const timer = setTimeout(action, Math.min(delayMs, MAX_TIMER_MS)).unref();
    return () => clearTimeout(timer);
  },
};

/** As milliseconds this is 1973, and as seconds the year 5138. */
const SECONDS_BELOW = 1e11;

/** For a time since 1970 that may be in seconds, as a token's `exp` claim is, or in milliseconds. */
export function epochMsOf(time: number): number {
  return time < SECONDS_BELOW ? time * 1000 : time;
}

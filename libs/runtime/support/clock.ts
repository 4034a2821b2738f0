import type { Clock } from '../../core/driver.js';

export const REAL_TIME: Clock = {
  after(delayMs, action) {
    const timer = setTimeout(action, delayMs);
    return () => clearTimeout(timer);
  },
};

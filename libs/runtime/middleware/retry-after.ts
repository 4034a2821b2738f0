import type { Clock } from '../../core/driver.js';
import { RetryAfterError } from '../../core/errors.js';
import type { Extension } from '../pipeline/extension.js';

/** Obeys a `RetryAfterError`. With `pause`, the handler is held until the latest time that any such error has named. */
export function retryAfter(): Extension {
  return {
    retry({ failure }, next, flow) {
      if (failure.end === 'answer') return next;
      let pause: { readonly endsAt: number; readonly cancel: () => void } | undefined;

      function holdUntil(endsAt: number, clock: Clock): void {
        const leftMs = endsAt - clock.now;
        pause?.cancel();
        pause = undefined;
        if (leftMs <= 0) return flow.release('retry after');
        pause = { endsAt, cancel: flow.after(Math.ceil(leftMs), clock, () => holdUntil(endsAt, clock)) };
        flow.hold('retry after', leftMs);
      }

      return (message, error, asked) => {
        if (!(error instanceof RetryAfterError)) return next(message, error, asked);
        const { delayMs } = error;
        if (!error.pause) return next(message, error, asked) && { delayMs };
        const endsAt = message.clock.now + delayMs;
        if (delayMs > 0 && endsAt > (pause?.endsAt ?? -Infinity)) holdUntil(endsAt, message.clock);
        return { delayMs, free: true, place: 'process' };
      };
    },
  };
}

import type { Clock } from '../../core/driver.js';
import type { Extension } from '../pipeline/extension.js';
import { isShortLived, longestHoldMs } from '../plan/redelivery-plan.js';
import { BACKGROUND_TIME } from '../support/clock.js';
import { Fifo } from '../support/fifo.js';

/**
 * A call is counted a moment before its handler runs, and that moment varies. So in real time the window is this much
 * longer, and none that the handler could measure has too many calls.
 */
const MARGIN = 0.01;

/** The `rateLimit` option. It keeps the time of each start in the window, and holds the handler while that is full. */
export function rateLimit(): Extension {
  return {
    check({ options, batch }, { queue, prefetch, redelivery, consumerTimeoutMs }) {
      const isLong = (options.rateLimit?.perMs ?? 0) * (1 + MARGIN) > longestHoldMs(consumerTimeoutMs);
      const isLimited = queue.spec.arguments['x-queue-type'] === 'quorum' && redelivery.requeueFrom === Infinity;
      // A message is handed back once for each call ahead of it. Half of its returns are left for other causes.
      const safePrefetch = Math.ceil(redelivery.parkFrom / 2) * (batch?.size ?? 1);
      if (!isLong || !isLimited || isShortLived(queue.spec) || prefetch <= safePrefetch) return undefined;
      return (
        `a rateLimit with so long a window hands waiting messages back to ${queue.label} after each call, which would use ` +
        `up their delivery limit. Set prefetch to ${safePrefetch} or less`
      );
    },

    consume({ options }, next, flow) {
      if (options.rateLimit === undefined) return next;
      const { max, perMs } = options.rateLimit;
      const starts = new Fifo<number>();

      function holdWhileFull(clock: Clock): void {
        const windowMs = clock === BACKGROUND_TIME ? perMs * (1 + MARGIN) : perMs;
        const { now } = clock;
        while ((starts.first ?? Infinity) + windowMs <= now) starts.shift();
        if (starts.size < max) return flow.release('rate limit');
        const waitMs = (starts.first ?? now) + windowMs - now;
        flow.hold('rate limit', waitMs);
        flow.after(Math.ceil(waitMs), clock, () => holdWhileFull(clock));
      }

      return (call) => {
        const { clock } = call.messages[0];
        const before = clock.now;
        try {
          return next(call);
        } finally {
          // The first calls take a while to reach the handler. A slow handler must not lower the rate, though.
          starts.push(Math.min(clock.now, before + perMs * 2 * MARGIN));
          holdWhileFull(clock);
        }
      };
    },
  };
}

import type { Cancel } from './transport.js';

/**
 * After a stall of the event loop, timers run before sockets are read. Going on to the check phase lets an answer that
 * arrived in time cancel its deadline.
 */
export function deadline(ms: number, onExpiry: () => void): Cancel {
  let immediate: NodeJS.Immediate | undefined;
  const timer = setTimeout(() => (immediate = setImmediate(onExpiry)), ms);
  return () => {
    clearTimeout(timer);
    clearImmediate(immediate);
  };
}

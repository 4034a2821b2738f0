import { waitFor } from '../../scripts/broker/wait.mjs';

type Falsy = false | 0 | '' | null | undefined;

/** Polls until `condition` gives something truthy, and resolves with that. `what` completes "waiting for …". */
export function until<T>(
  condition: () => T | Falsy | Promise<T | Falsy>,
  what: string,
  timeoutMs = 15_000,
): Promise<T> {
  return waitFor(condition, what, timeoutMs, 5);
}

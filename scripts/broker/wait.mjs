import { setTimeout as sleep } from 'node:timers/promises';

/** Polls until `condition` gives something truthy, and resolves with that. A throw ends the wait. */
export async function waitFor(condition, what, timeoutMs, intervalMs = 25) {
  const deadline = performance.now() + timeoutMs;
  const timedOut = () => new Error(`Gave up waiting for ${what} after ${timeoutMs} ms.`);
  let timer;
  const expiry = new Promise((_, reject) => (timer = setTimeout(() => reject(timedOut()), timeoutMs)));
  const poll = async () => {
    while (performance.now() < deadline) {
      const result = await condition();
      if (result) return result;
      await sleep(intervalMs);
    }
    throw timedOut();
  };
  // The race is for a condition that never settles.
  return Promise.race([poll(), expiry]).finally(() => clearTimeout(timer));
}

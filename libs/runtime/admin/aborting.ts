import { AmqpError } from '../../core/errors.js';
import { onAbort } from '../support/abort.js';
import { within } from '../support/promises.js';

/** How long an aborted sweep still waits for a step that is under way. Finishing it avoids a duplicate. */
const GRACE_MS = 3_000;

/** `work`, or `undefined` as soon as `signal` has aborted. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T | undefined> {
  if (signal === undefined) return work;
  return new Promise((resolve, reject) => {
    if (signal.aborted) resolve(undefined);
    void work.then(resolve, reject).finally(onAbort(signal, () => resolve(undefined)));
  });
}

/** `work`, which after an abort has a short time left. Past that, calls `onStalled` and fails with `TIMEOUT`. */
export async function unlessStalled<T>(
  work: Promise<T>,
  signal: AbortSignal | undefined,
  onStalled?: () => void,
): Promise<T> {
  if (signal === undefined) return work;
  const finished = await unlessAborted(
    work.then((value) => ({ value })),
    signal,
  );
  if (finished) return finished.value;
  return within(work, GRACE_MS, undefined, () => {
    onStalled?.();
    return new AmqpError('TIMEOUT', `it was aborted, and the broker gave no answer within ${GRACE_MS} ms of that`);
  });
}

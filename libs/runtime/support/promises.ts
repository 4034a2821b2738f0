import { onAbort } from './abort.js';

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}

/** For what a user's function returned where nothing can wait. Throws on a promise, whose rejection it also takes over. */
export function synchronous<T>(result: T, what: string): T {
  if (!isThenable(result)) return result;
  result.then(undefined, () => undefined);
  throw new Error(`it returned a promise, but ${what} must be synchronous`);
}

/** `work`, or the error from `late` once `timeoutMs` have passed or `signal` aborts. */
export function within<T>(
  work: PromiseLike<T>,
  timeoutMs: number,
  signal: AbortSignal | undefined,
  late: () => Error,
  { keepsProcessAlive = true } = {},
): Promise<T> {
  return new Promise<T>((resolve, reject) => {
    const done = (): void => {
      clearTimeout(timer);
      unlisten?.();
    };
    const giveUp = (): void => {
      done();
      reject(late());
    };
    const timer = setTimeout(giveUp, signal?.aborted ? 0 : timeoutMs);
    if (!keepsProcessAlive) timer.unref();
    const unlisten = signal && onAbort(signal, giveUp);
    void Promise.resolve(work).then(resolve, reject).finally(done);
  });
}

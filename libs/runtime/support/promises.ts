import { onAbort } from './abort.js';

export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}

/** A value that is there at once, unless it had to be waited for. */
export type Eventually<T> = T | Promise<T>;

/** `then` for a value that may be there already, in which case it makes no promise. */
export function andThen<T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

/** Runs `work`, and calls `onEnd` when it has finished or failed. It makes a promise only if `work` does. */
export function afterwards(work: () => unknown, onEnd: (failure?: { readonly error: unknown }) => void): unknown {
  const succeed = (value: unknown): unknown => {
    onEnd();
    return value;
  };
  const fail = (error: unknown): never => {
    onEnd({ error });
    throw error;
  };
  let result: unknown;
  try {
    result = work();
  } catch (error) {
    fail(error);
  }
  return isThenable(result) ? Promise.resolve(result).then(succeed, fail) : succeed(result);
}

/** Checks the result of a user's function that must be synchronous. Throws on a promise, and ignores its rejection. */
export function synchronous<T>(result: T, what: string): T {
  if (!isThenable(result)) return result;
  result.then(undefined, () => undefined);
  throw new Error(`it returned a promise, but ${what} must be synchronous`);
}

/** `work`, or the error from `late` once `timeoutMs` have passed or a signal aborts. */
export function within<T>(
  work: PromiseLike<T>,
  timeoutMs: number,
  signal: AbortSignal | undefined | readonly (AbortSignal | undefined)[],
  late: () => Error,
  { keepsProcessAlive = true } = {},
): Promise<T> {
  const signals = [signal].flat().filter((one) => one !== undefined);
  return new Promise<T>((resolve, reject) => {
    const done = (): void => {
      clearTimeout(timer);
      for (const stop of unlisten) stop();
    };
    const giveUp = (): void => {
      done();
      reject(late());
    };
    const timer = setTimeout(giveUp, signals.some(({ aborted }) => aborted) ? 0 : timeoutMs);
    if (!keepsProcessAlive) timer.unref();
    const unlisten = signals.map((one) => onAbort(one, giveUp));
    void Promise.resolve(work).then(resolve, reject).finally(done);
  });
}

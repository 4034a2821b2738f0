import { reportOrThrow } from './unobserved.js';

/**
 * A promise that reports a failed publish instead of crashing the process, unless someone chains on and so takes it over.
 * `publish(…).then(log)` has no one to see a failure, and must be as harmless as a bare `publish(…)`.
 */
export class ReportingPromise<T> implements Promise<T> {
  readonly [Symbol.toStringTag] = 'Promise';
  #takenOver = false;

  constructor(private readonly promise: Promise<T>) {
    promise.catch(() => setImmediate(() => this.#takenOver || this.#leaveUnhandled()));
  }

  then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.#takenOver = true;
    return chain(this.promise, onValue, onError);
  }

  catch<B = never>(onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<T | B> {
    return this.then(undefined, onError);
  }

  finally(onEnd?: (() => void) | null): Promise<T> {
    this.#takenOver = true;
    return new ReportingPromise(this.promise.finally(onEnd));
  }

  /** The user's own error becomes an unhandled rejection. */
  #leaveUnhandled(): void {
    void this.promise.catch(reportOrThrow);
  }
}

/** `promise.then(…)`, which reports its rejection unless `onError` handles it. */
export function chain<T, A, B>(
  promise: Promise<T>,
  onValue: ((value: T) => A | PromiseLike<A>) | null | undefined,
  onError: ((error: unknown) => B | PromiseLike<B>) | null | undefined,
): Promise<A | B> {
  const next = promise.then(onValue, onError);
  return onError ? next : new ReportingPromise(next);
}

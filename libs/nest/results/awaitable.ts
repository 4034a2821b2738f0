import {
  lastValueFrom,
  Observable,
  tap,
  TimeoutError,
  type Observer,
  type OperatorFunction,
  type Subscriber,
  type Subscription,
  type TeardownLogic,
} from 'rxjs';
import { inThisContext } from '../../runtime/index.js';
import { chain, ReportingPromise } from './reporting-promise.js';
import { markFailure, reportOrThrow, type Unobserved } from './unobserved.js';

type Step<A, B> = OperatorFunction<A, B>;

/** `pipe`, for up to six operators, with a result that can be awaited for its last value. */
export interface AwaitablePipe<T> {
  (): AwaitableObservable<T>;
  <A>(a: Step<T, A>): AwaitableObservable<A>;
  <A, B>(a: Step<T, A>, b: Step<A, B>): AwaitableObservable<B>;
  <A, B, C>(a: Step<T, A>, b: Step<A, B>, c: Step<B, C>): AwaitableObservable<C>;
  <A, B, C, D>(a: Step<T, A>, b: Step<A, B>, c: Step<B, C>, d: Step<C, D>): AwaitableObservable<D>;
  <A, B, C, D, E>(a: Step<T, A>, b: Step<A, B>, c: Step<B, C>, d: Step<C, D>, e: Step<D, E>): AwaitableObservable<E>;
  <A, B, C, D, E, F>(
    a: Step<T, A>,
    b: Step<A, B>,
    c: Step<B, C>,
    d: Step<C, D>,
    e: Step<D, E>,
    f: Step<E, F>,
  ): AwaitableObservable<F>;
}

/**
 * An Observable of work that has started already, which can also be awaited. Subscribing starts nothing, and a failure
 * that no one observes is logged instead of thrown.
 */
export type AwaitableObservable<T, R = T> = { pipe: AwaitablePipe<T> } & Observable<T> & Promise<R>;

export abstract class Awaitable<T, R> extends Observable<T> implements Promise<R> {
  constructor(protected readonly report: Unobserved) {
    super(attach);
  }

  get [Symbol.toStringTag](): string {
    return 'AwaitableObservable';
  }

  /** The same object, under the type that knows what `pipe` returns. */
  get public(): AwaitableObservable<T, R> {
    return this as unknown as AwaitableObservable<T, R>;
  }

  /** True until the work has succeeded or failed. */
  abstract get pending(): boolean;

  abstract attach(subscriber: Observer<T>): TeardownLogic;

  protected abstract promise(): Promise<R>;

  then<A = R, B = never>(
    onValue?: ((value: R) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    return chain(this.promise(), onValue, onError);
  }

  catch<B = never>(onError?: ((error: unknown) => B | PromiseLike<B>) | null): Promise<R | B> {
    return this.then(undefined, onError);
  }

  finally(onEnd?: (() => void) | null): Promise<R> {
    return new ReportingPromise(this.promise().finally(onEnd));
  }

  /** RxJS throws an error that has no handler from a timer, which ends the process. */
  override subscribe(
    next?: Partial<Observer<T>> | ((value: T) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    if (typeof next !== 'object' || next === null) {
      return super.subscribe({
        next: next ?? undefined,
        error: error ?? reportOrThrow,
        complete: complete ?? undefined,
      });
    }
    if (next.error) return super.subscribe(next);
    return super.subscribe({
      next: (value) => next.next?.(value),
      error: reportOrThrow,
      complete: () => next.complete?.(),
    });
  }

  override pipe(...operators: unknown[]): Observable<never> {
    const steps = operators as Step<unknown, unknown>[];
    const piped = steps.reduce<Observable<unknown>>((source, step) => step(source), this);
    // Giving up on a slow broker is no mistake in the user's code, and must not end the process.
    const error = (thrown: unknown) =>
      thrown instanceof TimeoutError && this.pending && markFailure(thrown, this.report);
    return new Piped(tap({ error })(piped) as Observable<never>, this, this.report);
  }
}

/** Tells each subscriber in its own async context. RxJS passes the Observable as `this`, so a publish makes no closure. */
function attach<T>(this: Observable<T>, subscriber: Subscriber<T>): TeardownLogic {
  return (this as Awaitable<T, unknown>).attach(inThisContext(subscriber));
}

class Piped<T> extends Awaitable<T, T | undefined> {
  #promise: Promise<T | undefined> | undefined;

  constructor(
    private readonly inner: Observable<T>,
    private readonly origin: { readonly pending: boolean },
    report: Unobserved,
  ) {
    super(report);
  }

  get pending(): boolean {
    return this.origin.pending;
  }

  attach(subscriber: Observer<T>): TeardownLogic {
    return this.inner.subscribe(subscriber);
  }

  protected promise(): Promise<T | undefined> {
    return (this.#promise ??= lastValueFrom(this.inner, { defaultValue: undefined }));
  }
}

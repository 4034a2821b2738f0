import type { Observer, TeardownLogic } from 'rxjs';
import { Awaitable } from './awaitable.js';
import { markFailure } from './unobserved.js';

/** One value or one error, kept for late subscribers too. It makes a promise only if it is awaited. */
export class SingleResult<T> extends Awaitable<T, T> {
  #state: 'pending' | 'resolved' | 'rejected' = 'pending';
  #outcome: unknown;
  #observed = false;
  #subscribers: Set<Observer<T>> | undefined;
  #promise: Promise<T> | undefined;
  #resolve: ((value: T) => void) | undefined;
  #reject: ((error: unknown) => void) | undefined;

  get pending(): boolean {
    return this.#state === 'pending';
  }

  resolve(value: T): void {
    this.#state = 'resolved';
    this.#outcome = value;
    this.#resolve?.(value);
    this.#tellSubscribers();
  }

  reject(error: Error): void {
    this.#state = 'rejected';
    this.#outcome = error;
    markFailure(error, this.report);
    this.#reject?.(error);
    this.#tellSubscribers();
    // A failure can come before the call that made this object has even returned.
    if (!this.#observed) setImmediate(() => this.#observed || this.report(error));
  }

  attach(subscriber: Observer<T>): TeardownLogic {
    if (this.#state !== 'pending') return this.#tell(subscriber);
    (this.#subscribers ??= new Set()).add(subscriber);
    return () => this.#subscribers?.delete(subscriber);
  }

  protected promise(): Promise<T> {
    this.#observed = true;
    return (this.#promise ??= new Promise<T>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
      if (this.#state === 'resolved') resolve(this.#outcome as T);
      else if (this.#state === 'rejected') this.#reject(this.#outcome);
    }));
  }

  #tellSubscribers(): void {
    const subscribers = this.#subscribers;
    if (subscribers === undefined) return;
    this.#subscribers = undefined;
    for (const subscriber of subscribers) this.#tell(subscriber);
  }

  #tell(subscriber: Observer<T>): void {
    this.#observed = true;
    if (this.#state === 'rejected') return subscriber.error(this.#outcome);
    subscriber.next(this.#outcome as T);
    subscriber.complete();
  }
}

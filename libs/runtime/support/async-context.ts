import { AsyncResource } from 'node:async_hooks';

const TYPE = 'nestjs-amqp-kit';

/** Has no stores: the first is made when this module loads, and each later one inside the one before. */
let unused = new AsyncResource(TYPE);

/** Calls `work` with no `AsyncLocalStorage` store. A store that it sets, even with `enterWith`, reaches no other call. */
export function inCleanContext<Argument, Result>(work: (argument: Argument) => Result, argument?: Argument): Result {
  return unused.runInAsyncScope(enter<Argument, Result>, undefined, work, argument as Argument);
}

function enter<Argument, Result>(work: (argument: Argument) => Result, argument: Argument): Result {
  // Before `work` can set a store that the next context would inherit.
  unused = new AsyncResource(TYPE);
  return work(argument);
}

/** The current async context, to call back into with `runInAsyncScope`. */
export function currentContext(): AsyncResource {
  return new AsyncResource(TYPE);
}

type Observer<T, E> = { next(value: T): void; error(error: E): void; complete(): void };

/** `observer`, called in the current async context whoever calls it. */
export function inThisContext<T, E>(observer: Observer<T, E>): Observer<T, E> {
  const context = currentContext();
  return {
    next: (value) => context.runInAsyncScope(() => observer.next(value)),
    error: (error) => context.runInAsyncScope(() => observer.error(error)),
    complete: () => context.runInAsyncScope(() => observer.complete()),
  };
}

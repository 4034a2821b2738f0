/** Waits for whatever a handler returns. */
import { isObservable, type Observable } from 'rxjs';
import { isThenable, type AmqpContext } from '../../runtime/index.js';

export type Contexts = AmqpContext | AmqpContext[];
export type Emit = (value: unknown) => void;

/**
 * A plain value stays as it is. A promise or an Observable, also one inside a promise, becomes a promise of its last
 * value: an Observable that no one subscribes to has done nothing. With `emit`, an Observable's values go there instead.
 */
export function settle(result: unknown, context: Contexts, emit?: Emit): unknown {
  if (typeof result !== 'object' || result === null) return result;
  if (isThenable(result)) return result.then((value) => (isObservable(value) ? drain(value, context, emit) : value));
  return isObservable(result) ? drain(result, context, emit) : result;
}

function drain(source: Observable<unknown>, context: Contexts, emit: Emit | undefined): Promise<unknown> {
  return new Promise((resolve, reject) => {
    let last: unknown;
    let over = false;
    const fail = (error: unknown): void => {
      over = true;
      // eslint-disable-next-line @typescript-eslint/prefer-promise-reject-errors -- an Observable can fail with anything
      reject(error);
    };
    const subscription = source.subscribe({
      next: (value) => {
        try {
          if (emit === undefined) last = value;
          else if (!over) emit(value);
        } catch (error) {
          fail(error);
          queueMicrotask(() => subscription.unsubscribe());
        }
      },
      error: fail,
      complete: () => resolve(last),
    });
    // A stream of replies may be endless, and would hold its slot after its message has gone back to the broker.
    if (emit === undefined || subscription.closed || Array.isArray(context)) return;
    const { signal } = context;
    const stop = (): void => {
      subscription.unsubscribe();
      fail(signal.reason);
    };
    if (signal.aborted) stop();
    else signal.addEventListener('abort', stop, { once: true });
  });
}

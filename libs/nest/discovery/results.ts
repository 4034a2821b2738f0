/** Waits for whatever a handler returns. */
import { isObservable, type Observable } from 'rxjs';
import { isThenable, type HandlerCall } from '../../runtime/index.js';
import type { CheckResult } from './nack.js';

/**
 * Returns a plain value as it is. An Observable, also one inside a promise, is subscribed to, and becomes a promise of its
 * last value. If the call has `emit`, the Observable's values go there instead.
 */
export function awaitResult(result: unknown, call: HandlerCall, check?: CheckResult): unknown {
  if (typeof result !== 'object' || result === null) return result;
  if (isThenable(result)) return result.then((value) => awaitResult(value, call, check));
  if (isObservable(result)) return subscribeTo(result, call, check);
  check?.(result);
  return result;
}

function subscribeTo(
  source: Observable<unknown>,
  { context, emit }: HandlerCall,
  check?: CheckResult,
): Promise<unknown> {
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
          if (typeof value === 'object' && value !== null) check?.(value);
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

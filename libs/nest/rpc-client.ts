import { Observable } from 'rxjs';
import { messageOf } from '../core/errors.js';
import type { Caller, RequestOptions } from '../runtime/rpc/caller.js';
import type { Runtime } from '../runtime/runtime.js';
import type { AwaitableObservable } from './results/awaitable.js';
import { Single } from './results/single.js';
import type { Unobserved } from './results/watched.js';

/**
 * Calls `@AmqpRpc` handlers, or any server that answers on `reply-to`. A request is never sent twice, and leaves its
 * queue when the caller stops waiting. The empty exchange sends straight to the queue that `routingKey` names.
 */
export class AmqpRpcClient {
  readonly #caller: Caller;
  readonly #report: Unobserved;

  /** @internal */
  constructor({ caller, env }: Runtime) {
    this.#caller = caller;
    this.#report = (error) =>
      env.log.error('unobserved request failures', `A request failed, and nothing awaited it: ${messageOf(error)}`);
  }

  /** Starts at once. Await the reply, or subscribe. Never throws synchronously. */
  request<T = unknown>(
    exchange: string,
    routingKey: string,
    payload: unknown,
    options?: RequestOptions,
  ): AwaitableObservable<T> {
    const reply = new Single<T>(this.#report);
    this.#caller.request(exchange, routingKey, payload, options, false, {
      next: (value) => reply.resolve(value as T),
      error: (error) => reply.reject(error),
      complete: noop,
    });
    return reply.public;
  }

  /** Each subscription sends a request, and gets every value of the handler's Observable. `timeoutMs` is for each value. */
  requestStream<T = unknown>(
    exchange: string,
    routingKey: string,
    payload: unknown,
    options?: RequestOptions,
  ): Observable<T> {
    return new Observable<T>((subscriber) => {
      const call = this.#caller.request(exchange, routingKey, payload, options, true, subscriber);
      return () => call?.end();
    });
  }
}

function noop(): void {}

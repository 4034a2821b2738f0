import { Observable } from 'rxjs';
import { messageOf } from '../core/errors.js';
import type { Caller, RequestOptions, Runtime } from '../runtime/index.js';
import type { OptionsArgument, PayloadInputOf, ReplyOf, RpcContract } from './contract.js';
import { ContractRequests } from './contracts/requests.js';
import type { AwaitableObservable } from './results/awaitable.js';
import type { Unobserved } from './results/reporting-promise.js';
import { SingleResult } from './results/single-result.js';

/**
 * Calls `@AmqpRpc` handlers, or any server that answers on `reply-to`. A request is never sent twice, and leaves its
 * queue when the caller stops waiting. The empty exchange sends straight to the queue that `routingKey` names.
 */
export class AmqpRpcClient {
  readonly #caller: Caller;
  readonly #contracts: ContractRequests;
  readonly #report: Unobserved;

  /** @internal */
  constructor(runtime: Runtime) {
    const { caller, env } = runtime;
    this.#contracts = new ContractRequests(runtime);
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
  ): AwaitableObservable<T>;
  /** Requests by a contract. A payload or a reply that its schema refuses is `INVALID_MESSAGE`. */
  request<C extends RpcContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...options: OptionsArgument<C, RequestOptions>
  ): AwaitableObservable<ReplyOf<C>>;
  request(to: string | RpcContract, second: unknown, third?: unknown, options?: RequestOptions) {
    const reply = new SingleResult<unknown>(this.#report);
    const observer = {
      next: (value: unknown) => reply.resolve(value),
      error: (error: Error) => reply.reject(error),
      complete: noop,
    };
    if (typeof to === 'string') this.#caller.request(to, second as string, third, options, false, observer);
    else this.#contracts.replies(to, second, third, false).subscribe(observer);
    return reply.public;
  }

  /** Each subscription sends a request, and gets every value of the handler's Observable. `timeoutMs` is for each value. */
  requestStream<T = unknown>(
    exchange: string,
    routingKey: string,
    payload: unknown,
    options?: RequestOptions,
  ): Observable<T>;
  /** The same by a contract, whose `reply` checks each value. */
  requestStream<C extends RpcContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...options: OptionsArgument<C, RequestOptions>
  ): Observable<ReplyOf<C>>;
  requestStream(to: string | RpcContract, second: unknown, third?: unknown, options?: RequestOptions) {
    if (typeof to !== 'string') return this.#contracts.replies(to, second, third, true);
    return new Observable<unknown>((subscriber) => {
      const call = this.#caller.request(to, second as string, third, options, true, subscriber);
      return () => call?.end();
    });
  }
}

function noop(): void {}

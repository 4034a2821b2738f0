import { noop, Observable } from 'rxjs';
import { inThisContext, PlainReader, type ReplyObserver, type RequestOptions, type Runtime } from '../runtime/index.js';
import type { OptionsArgument, PayloadInputOf, ReplyOf, RpcContract } from './contract.js';
import type { AwaitableObservable } from './results/awaitable.js';
import { SingleResult } from './results/single-result.js';
import type { Unobserved } from './results/unobserved.js';

/** `C`, if a call by it can leave out both the payload and the options. */
type WithoutArguments<C extends RpcContract> = C &
  ([undefined, []] extends [PayloadInputOf<C>, OptionsArgument<C, RequestOptions>] ? unknown : never);

/**
 * Calls `@AmqpRpc` handlers, or any server that answers on `reply-to`. A request is never sent twice, and leaves its
 * queue when the caller stops waiting. The empty exchange sends straight to the queue that `routingKey` names.
 */
export class AmqpRpcClient {
  readonly #runtime: Runtime;
  readonly #report: Unobserved;

  /** @internal */
  constructor(runtime: Runtime) {
    this.#runtime = runtime;
    this.#report = (error) => void runtime.env.events.emit('unobserved', 'request', error);
  }

  /** Starts at once. Await the reply, or subscribe. Never throws synchronously. */
  request<T = unknown>(
    exchange: string,
    routingKey: string,
    payload?: unknown,
    options?: RequestOptions,
  ): AwaitableObservable<T>;
  /** Requests by a contract that needs no payload and no params. */
  request<C extends RpcContract>(contract: WithoutArguments<C>): AwaitableObservable<ReplyOf<C>>;
  /** Requests by a contract. A payload or a reply that its schema refuses is `INVALID_MESSAGE`. */
  request<C extends RpcContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...options: OptionsArgument<C, RequestOptions>
  ): AwaitableObservable<ReplyOf<C>>;
  request(to: string | RpcContract, second?: unknown, third?: unknown, options?: RequestOptions) {
    const reply = new SingleResult<unknown>(this.#report);
    this.#send(to, second, third, options, false, {
      next: (value) => reply.resolve(value),
      error: (error) => reply.reject(error),
      complete: noop,
    });
    return reply.public;
  }

  /** Each subscription sends a request, and gets every value of the handler's Observable. `timeoutMs` is for each value. */
  requestStream<T = unknown>(
    exchange: string,
    routingKey: string,
    payload?: unknown,
    options?: RequestOptions,
  ): Observable<T>;
  /** The same by a contract that needs no payload and no params. */
  requestStream<C extends RpcContract>(contract: WithoutArguments<C>): Observable<ReplyOf<C>>;
  /** The same by a contract, whose `reply` checks each value. */
  requestStream<C extends RpcContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...options: OptionsArgument<C, RequestOptions>
  ): Observable<ReplyOf<C>>;
  requestStream(to: string | RpcContract, second?: unknown, third?: unknown, options?: RequestOptions) {
    return new Observable<unknown>((caller) => this.#send(to, second, third, options, true, inThisContext(caller)));
  }

  /** Takes the arguments of either overload. Returns a function that stops waiting. */
  #send(to: string | RpcContract, second: unknown, third: unknown, last: unknown, stream: boolean, out: ReplyObserver) {
    const { rpcClient, env } = this.#runtime;
    const reader = new PlainReader(env.bodies, stream);
    return typeof to === 'string'
      ? rpcClient.request(to, second as string, third, last as RequestOptions, reader, out)
      : rpcClient.request(to, '', second, third as RequestOptions, reader, out);
  }
}

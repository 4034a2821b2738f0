import type { BatchOptions, RpcOptions, SubscribeOptions } from '../runtime/index.js';
import type { Answer, ContextOf, MessageContract, PayloadOf, ReplyInputOf, RpcContract } from './contract.js';
import type { ContractOptions } from './discovery/arguments.js';
import { HANDLER_METADATA, recordVersions, storedMethodOf } from './discovery/methods.js';
import { watchDecorators, watchDescriptor } from './discovery/wrappers.js';

watchDecorators();

export interface HandlerMetadata {
  readonly kind: 'subscribe' | 'rpc';
  /** `(options)` or `(contract, options)`, as the user wrote them; they are checked at boot. */
  readonly args: readonly unknown[];
}

/** Fits only a method that takes this payload and context, and returns this result. */
type HandlerDecorator<Payload, Context, Result = unknown> = <
  Method extends (payload: Payload, context: Context, ...decorated: never[]) => Result,
>(
  target: object,
  method: string,
  descriptor: TypedPropertyDescriptor<Method>,
) => void;

/**
 * Runs the method for each message of a queue, as `(payload, context)`, on any provider or controller. The message is
 * acked when the method has finished, retried when it fails, and parked when it keeps failing. May be repeated.
 */
export function AmqpSubscribe(options: SubscribeOptions): MethodDecorator;
/** Runs the method for batches of a contract's messages. An invalid one is parked, and the rest are handled. */
export function AmqpSubscribe<C extends MessageContract>(
  contract: C,
  options: ContractOptions<SubscribeOptions> & { batch: BatchOptions },
): HandlerDecorator<PayloadOf<C>[], ContextOf<C>[]>;
/** Runs the method for each of a contract's messages, with the schema's output. An invalid one is parked at once. */
export function AmqpSubscribe<C extends MessageContract>(
  contract: C,
  options: ContractOptions<SubscribeOptions>,
): HandlerDecorator<PayloadOf<C>, ContextOf<C>>;
export function AmqpSubscribe(...args: unknown[]): MethodDecorator {
  return mark({ kind: 'subscribe', args });
}

/** Answers requests with the method's result. An error goes back to the caller, and the request is not retried. */
export function AmqpRpc(options: RpcOptions): MethodDecorator;
/** Answers a contract's requests. An invalid request or reply fails the call. */
export function AmqpRpc<C extends RpcContract>(
  contract: C,
  options: ContractOptions<RpcOptions>,
): HandlerDecorator<PayloadOf<C>, ContextOf<C>, Answer<ReplyInputOf<C>>>;
export function AmqpRpc(...args: unknown[]): MethodDecorator {
  return mark({ kind: 'rpc', args });
}

/** The metadata goes on the class rather than on the function, which another decorator may replace with a wrapper. */
function mark(entry: HandlerMetadata): MethodDecorator {
  watchDecorators();
  return (target, method, descriptor: PropertyDescriptor | undefined) => {
    if (typeof target === 'function' || typeof method !== 'string' || !(descriptor || method in target)) {
      throw new TypeError(
        `An AMQP handler must be an instance method with a string name, and ${String(method)} is not`,
      );
    }
    const below = (Reflect.getOwnMetadata(HANDLER_METADATA, target, method) as HandlerMetadata[] | undefined) ?? [];
    Reflect.defineMetadata(HANDLER_METADATA, [entry, ...below], target, method);
    // Until all decorators have been applied, the prototype holds the method as it was written.
    recordVersions(target, method, storedMethodOf(target, method), descriptor?.value);
    if (descriptor) watchDescriptor(target, method, descriptor);
  };
}

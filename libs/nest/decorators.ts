import type { RpcOptions, SubscribeOptions } from '../runtime/options/handler-options.js';

export const HANDLER_METADATA = 'nestjs-amqp-kit:handlers';

export interface HandlerMetadata {
  readonly kind: 'subscribe' | 'rpc';
  /** As the user wrote them; they are checked at boot. */
  readonly options: unknown;
}

/**
 * Runs the method for each message of a queue, as `(payload, context)`, on any provider or controller. The message is
 * acked when the method has finished, retried when it fails, and parked when it keeps failing. May be repeated.
 */
export function AmqpSubscribe(options: SubscribeOptions): MethodDecorator {
  return mark({ kind: 'subscribe', options });
}

/** Answers requests with the method's result. An error goes back to the caller, and the request is not retried. */
export function AmqpRpc(options: RpcOptions): MethodDecorator {
  return mark({ kind: 'rpc', options });
}

/** The metadata goes on the class rather than on the function, which another decorator may replace with a wrapper. */
function mark(entry: HandlerMetadata): MethodDecorator {
  return (target, method) => {
    if (typeof target === 'function' || typeof method !== 'string') {
      throw new TypeError(
        `An AMQP handler must be an instance method with a string name, and ${String(method)} is not`,
      );
    }
    const below = (Reflect.getOwnMetadata(HANDLER_METADATA, target, method) as HandlerMetadata[] | undefined) ?? [];
    Reflect.defineMetadata(HANDLER_METADATA, [entry, ...below], target, method);
  };
}

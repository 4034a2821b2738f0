import { AmqpError, messageOf } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';
import type { Invoke } from '../message/handler-call.js';
import type { OutgoingMessage } from '../message/outgoing-message.js';
import { causeOf } from '../message/unprocessable.js';
import type { AmqpMiddleware, AmqpOutgoingMessage } from '../options/middleware-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension } from '../pipeline/extension.js';
import { synchronous } from '../support/promises.js';

/** Runs the `publish` methods of the `middleware` option, in their order. */
export function publishMiddleware({ options }: Environment): Extension {
  const all = options.middleware?.filter((one) => one.publish !== undefined) ?? [];
  if (all.length === 0) return {};
  return {
    publish: (next) => (message, done) => {
      if (message.kind === 'reply') return next(message, done);
      const { correlationId } = message.properties;
      const view = new MessageView(message);
      try {
        for (const one of all) synchronous(one.publish?.(view), 'it');
      } catch (cause) {
        throw new AmqpError('INVALID_MESSAGE', `a middleware's publish() failed: ${messageOf(cause)}`, { cause });
      }
      // The reply is found by it.
      if (message.kind === 'request') message.properties.correlationId = correlationId;
      next(message, done);
    },
  };
}

/** Runs the `consume` methods of the `middleware` option, the first outermost. */
export function consumeMiddleware({ options }: Environment): Extension {
  const all = options.middleware?.filter((one) => one.consume !== undefined) ?? [];
  return { consume: ({ name }, next) => all.reduceRight((inner, one) => around(inner, one, name), next) };
}

function around(inner: Invoke, middleware: AmqpMiddleware, handler: string): Invoke {
  return async (call) => {
    const { messages, payload, context } = call;
    const contexts = [context].flat();
    let running: Promise<unknown> | undefined;
    let given: WatchedPromise | undefined;
    let outcome: { value: unknown } | { error: unknown } | undefined;
    const run = async (): Promise<unknown> => {
      // A second call starts from the same payload, which the first may have replaced.
      Object.assign(call, { messages, payload, context });
      outcome = undefined;
      try {
        return (outcome = { value: await inner(call) }).value;
      } catch (error) {
        outcome = { error };
        throw causeOf(error);
      }
    };
    try {
      const next = () => (given = WatchedPromise.of((running = run())));
      const own = await middleware.consume?.({ handler, context: contexts[0], contexts }, next);
      // One that forgot to await `next` must not get the message acked early, or in spite of a failure.
      if (running !== undefined && (outcome === undefined || !given?.isAwaited)) return await running;
      return outcome && 'value' in outcome ? outcome.value : own;
    } catch (error) {
      // The middleware saw the original error. What marks it for parking goes on with it.
      throw outcome && 'error' in outcome && causeOf(outcome.error) === error ? outcome.error : error;
    }
  };
}

/** Tells whether anyone has asked for its outcome. If nobody has, its failure is no unhandled rejection. */
class WatchedPromise extends Promise<unknown> {
  static override readonly [Symbol.species] = Promise;
  isAwaited = false;

  static of(source: Promise<unknown>): WatchedPromise {
    const watched = new WatchedPromise((resolve, reject) => void source.then(resolve, reject));
    void Promise.prototype.then.call(watched, undefined, () => undefined);
    return watched;
  }

  override then<Value, Fallback>(
    onValue?: ((value: unknown) => Value | PromiseLike<Value>) | null,
    onError?: ((error: unknown) => Fallback | PromiseLike<Fallback>) | null,
  ): Promise<Value | Fallback> {
    this.isAwaited = true;
    return super.then(onValue, onError);
  }
}

class MessageView implements AmqpOutgoingMessage {
  readonly exchange: string;
  readonly routingKey: string;
  readonly payload: unknown;
  readonly properties: MessageProperties;

  constructor(message: OutgoingMessage) {
    ({
      exchange: this.exchange,
      routingKey: this.routingKey,
      payload: this.payload,
      properties: this.properties,
    } = message);
  }

  get headers(): FieldTable {
    return (this.properties.headers ??= {});
  }

  set headers(headers: FieldTable) {
    this.properties.headers = { ...headers };
  }
}

import type { FieldTable } from '../../core/field-value.js';
import { implementing } from '../../core/implementing.js';
import type { MessageProperties } from '../../core/message.js';
import { convert, either } from '../../core/schema.js';
import type { AmqpContext } from './context.js';

/** A publish or a request, before it is encoded. */
export interface AmqpOutgoingMessage {
  /** Empty if it goes straight to the queue that `routingKey` names. */
  readonly exchange: string;
  readonly routingKey: string;
  readonly payload: unknown;
  headers: FieldTable;
  readonly properties: MessageProperties;
}

/** One call of a handler. */
export interface AmqpHandlerCall {
  /** The handler's name. */
  readonly handler: string;
  /** For a batch: that of its first message. */
  readonly context: AmqpContext;
  /** One for each message of the call. */
  readonly contexts: readonly AmqpContext[];
}

/** Code that runs for every message of a connection. */
export interface AmqpMiddleware {
  /** Runs synchronously in the caller's async context, and may change `headers` and `properties`. A throw fails that publish. */
  publish?(message: AmqpOutgoingMessage): void;
  /**
   * Wraps guards, pipes, interceptors and the handler, which `next` runs. The message is settled only after this has
   * finished, and its throw counts as the handler's.
   */
  consume?(call: AmqpHandlerCall, next: () => Promise<unknown>): unknown;
}

const neither = convert<AmqpMiddleware>('an object with publish() or consume()', () => undefined);

/** It is taken as it is, so that its methods keep their `this`. */
export const middleware = either<AmqpMiddleware>((value) => {
  const methods = (['publish', 'consume'] as const).filter((name) => (value as AmqpMiddleware)?.[name] !== undefined);
  return methods.length > 0 ? implementing<AmqpMiddleware>(...methods) : neither;
});

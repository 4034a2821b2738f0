import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';

/**
 * All about one message but its payload, and the means to settle it. The first settlement wins; a later one, or one on a
 * channel that has been lost, does nothing. A handler's return value never settles a message.
 */
export abstract class AmqpContext {
  /** The bytes as they arrived. */
  abstract readonly body: Buffer;
  /** Where the message was first published, also on a retry. Empty if it was sent straight to the queue. */
  abstract readonly exchange: string;
  /** The key that it was first published with, also on a retry. */
  abstract readonly routingKey: string;
  /** The queue that it came from. */
  abstract readonly queue: string;
  /** The words of the routing key that the binding's `{params}` stand for. */
  abstract readonly params: Readonly<Record<string, string>>;
  /** Empty if the message has none. */
  abstract readonly headers: FieldTable;
  /** Its id, timestamp, content type and the other AMQP properties. */
  abstract readonly properties: MessageProperties;
  /** The broker has handed this message out before, so its work may have been done. */
  abstract readonly redelivered: boolean;
  /** From 1. */
  abstract readonly attempt: number;
  /** The message's place in its stream; `undefined` on a queue. */
  abstract readonly offset: bigint | undefined;
  /** Aborts at the handler's `timeoutMs`, when the channel is lost, or when the drain's deadline passes. */
  abstract readonly signal: AbortSignal;
  /** With `inbox`: the transaction that the handler runs in. */
  declare readonly transaction?: unknown;

  /** The work is done. */
  abstract ack(): void;
  /** Try again after the next delay, or park the message if there is none left. */
  abstract retry(error?: unknown): void;
  /** Park the message now. */
  abstract deadLetter(error?: unknown): void;
}

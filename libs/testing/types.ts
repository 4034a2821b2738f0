import { isDate } from 'node:util/types';
import type { FieldTable } from '../core/field-value.js';
import type { MessageProperties } from '../core/message.js';
import { boolean, convert, integer, object, optional, table, text, timeoutMs } from '../core/schema.js';

/** For `new InMemoryBroker()`. */
export interface InMemoryBrokerOptions {
  /**
   * With `false`, the broker's time passes only in `advance()`, so nothing expires or is retried by itself.
   * Default: true.
   */
  realTime?: boolean;
  /** How many of the latest publishes `published()` keeps, up to a total of 64 MiB. Default: 10,000. */
  maxPublished?: number;
  /**
   * The memory that one queue may use. Beyond it, a queue nacks publishes and a stream drops its oldest messages.
   * Default: 128 MiB.
   */
  maxQueueBytes?: number;
}

/** The properties of a message that a test publishes. */
export interface TestPublishOptions extends Omit<MessageProperties, 'messageId'> {
  /** With `null` the message has no id, as some clients send it. Default: a new one, as the publisher gives. */
  messageId?: string | null | undefined;
}

/** A copy of a message, for a test to read. */
export interface BrokerMessage<T = unknown> {
  /** The empty string for a message sent straight to a queue. */
  readonly exchange: string;
  readonly routingKey: string;
  /** The body as decoded by the apps' codecs, before any transformer. The raw bytes if it can't be decoded. */
  readonly payload: T;
  readonly body: Buffer;
  readonly headers: FieldTable;
  readonly properties: MessageProperties;
}

/** A message that an app published, with its outcome. */
export interface PublishedMessage<T = unknown> extends BrokerMessage<T> {
  /** `'unroutable'` if it reached no queue, whether or not it was `mandatory`. */
  readonly outcome: 'confirmed' | 'unroutable' | 'nacked';
}

/** Selects messages by the exchange and routing key that they were published with. */
export interface MessageFilter {
  /** The empty string for messages sent straight to a queue. */
  exchange?: string;
  /** A key, or a pattern with `*` and `#`. */
  routingKey?: string;
}

/** For `published()`. */
export interface PublishedFilter extends MessageFilter {
  /**
   * Once the record of publishes is full and has dropped its oldest entries, `published()` throws. Set this to read the
   * remaining entries instead.
   */
  partial?: boolean;
}

/** A queue's state at the time of the `queue()` call. */
export interface QueueSnapshot<T = unknown> {
  /** The messages that are ready for delivery, the next one first. For a stream, all of its messages. */
  readonly messages: BrokerMessage<T>[];
  /** How many messages have been delivered to a consumer and not yet settled. */
  readonly unacked: number;
  readonly consumers: number;
}

/** The deadline of `idle()` and `advance()`. */
export interface WaitOptions {
  /** In real time. Default: 4,000, which is within jest's limit for a test. */
  timeoutMs?: number;
}

export const brokerOptionsSchema = object<InMemoryBrokerOptions>({
  realTime: optional(boolean),
  maxPublished: optional(integer(0)),
  maxQueueBytes: optional(integer(1)),
});

const filterShape = { exchange: optional(text), routingKey: optional(text) };

export const messageFilterSchema = object<MessageFilter>(filterShape);
export const publishedFilterSchema = object<PublishedFilter>({ ...filterShape, partial: optional(boolean) });
export const waitOptionsSchema = object<WaitOptions>({ timeoutMs: optional(timeoutMs) });

const optionalText = optional(text);
const optionalOctet = optional(integer(0, 255));

export const messagePropertiesSchema = object<MessageProperties>({
  contentType: optionalText,
  contentEncoding: optionalText,
  headers: optional(table),
  deliveryMode: optionalOctet,
  priority: optionalOctet,
  correlationId: optionalText,
  replyTo: optionalText,
  expiration: optionalText,
  messageId: optionalText,
  timestamp: optional(convert('a Date', (value) => (isDate(value) ? value : undefined))),
  type: optionalText,
  userId: optionalText,
  appId: optionalText,
  clusterId: optionalText,
});

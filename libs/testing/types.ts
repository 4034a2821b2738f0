import { isDate } from 'node:util/types';
import type { FieldTable } from '../core/field-value.js';
import type { MessageProperties } from '../core/message.js';
import { boolean, convert, integer, object, optional, table, text, timeoutMs } from '../core/schema.js';

/** For `new InMemoryBroker()`. */
export interface InMemoryBrokerOptions {
  /** With `false`, the broker's time passes only in `advance()`, so nothing expires or is retried by itself. Default: true. */
  realTime?: boolean;
  /** How many of the latest publishes `published()` keeps, within 64 MiB. Default: 10,000. */
  maxPublished?: number;
  /** The memory that one queue may take. Past it a queue nacks, and a stream drops its oldest. Default: 128 MiB. */
  maxQueueBytes?: number;
}

/** A copy of a message, for a test to read. */
export interface BrokerMessage<T = unknown> {
  /** The empty string for a message sent straight to a queue. */
  readonly exchange: string;
  readonly routingKey: string;
  /** The body as the apps' codecs decode it, before any transformer. The bytes, if they can't. */
  readonly payload: T;
  readonly body: Buffer;
  readonly headers: FieldTable;
  readonly properties: MessageProperties;
}

/** What an app published, and what became of it. */
export interface PublishedMessage<T = unknown> extends BrokerMessage<T> {
  /** `'unroutable'` if it reached no queue, whether or not it was `mandatory`. */
  readonly outcome: 'confirmed' | 'unroutable' | 'nacked';
}

/** Chooses messages by where they were published. */
export interface MessageFilter {
  /** The empty string for messages sent straight to a queue. */
  exchange?: string;
  /** A key, or a pattern with `*` and `#`. */
  routingKey?: string;
}

/** For `published()`. */
export interface PublishedFilter extends MessageFilter {
  /** Read what is left of a record that has dropped its oldest entries. Without it, reading such a record throws. */
  partial?: boolean;
}

/** A queue as it was when it was looked at. */
export interface QueueSnapshot<T = unknown> {
  /** Those that wait for a consumer, the next one first. For a stream, all that it holds. */
  readonly messages: BrokerMessage<T>[];
  /** How many more are with a consumer, and not settled. */
  readonly unacked: number;
  readonly consumers: number;
}

/** The deadline of `idle()` and `advance()`. */
export interface WaitOptions {
  /** In real time. Default: 4,000, which is within jest's limit for a test. */
  timeoutMs?: number;
}

export const brokerOptions = object<InMemoryBrokerOptions>({
  realTime: optional(boolean),
  maxPublished: optional(integer(0)),
  maxQueueBytes: optional(integer(1)),
});

const filterShape = { exchange: optional(text), routingKey: optional(text) };

export const messageFilter = object<MessageFilter>(filterShape);
export const publishedFilter = object<PublishedFilter>({ ...filterShape, partial: optional(boolean) });
export const waitOptions = object<WaitOptions>({ timeoutMs: optional(timeoutMs) });

const string = optional(text);
const octet = optional(integer(0, 255));

export const messageProperties = object<MessageProperties>({
  contentType: string,
  contentEncoding: string,
  headers: optional(table),
  deliveryMode: octet,
  priority: octet,
  correlationId: string,
  replyTo: string,
  expiration: string,
  messageId: string,
  timestamp: optional(convert('a Date', (value) => (isDate(value) ? value : undefined))),
  type: string,
  userId: string,
  appId: string,
  clusterId: string,
});

import type { MessageProperties } from '../../core/message.js';
import { boolean, integer, object, optional, table, timeoutMs } from '../../core/schema.js';
import { MAX_TTL_MS, shortText } from './topology-options.js';

/** For a message to a stream. All but `filterValue` need `rabbitStream()`. */
export interface StreamPublishOptions {
  /** What a handler's `stream.filter` selects by. */
  filterValue?: string;
  /** Turns on deduplication under this name, which only one process at a time may use on a stream. */
  producer?: string;
  /** With `producer`. It must rise; one that the stream has already is confirmed and dropped. Default: the next. */
  publishingId?: bigint;
  /** Chooses a super stream's partition. Default: the `messageId`; failing that, the `publishingId` if one is given. */
  partitionKey?: string;
}

/** Message id, timestamp and content type are filled in where they are missing. */
export interface PublishOptions extends Omit<MessageProperties, 'expiration'>, StreamPublishOptions {
  /** The time to live, in milliseconds. */
  expiration?: number | string;
  /** Default: true. */
  persistent?: boolean;
  /** Fail with `UNROUTABLE` if no queue takes the message. Default: true. */
  mandatory?: boolean;
  /** The publish ends by then, one way or another. Default: 15,000. */
  timeoutMs?: number;
  /** Ends the wait early, with `NOT_SENT` or `OUTCOME_UNKNOWN`. */
  signal?: AbortSignal;
  /** Route the message after this long. Needs the connection's `delays` option. 0 or less means now. */
  delayMs?: number;
  /** Route the message at this time, in place of `delayMs`. A time in the past means now. */
  deliverAt?: Date;
}

/** The options that make sense for every message alike. */
export type PublishDefaults = Omit<
  PublishOptions,
  'messageId' | 'correlationId' | 'timestamp' | 'signal' | 'delayMs' | 'deliverAt' | keyof StreamPublishOptions
>;

export const publishDefaults = object<PublishDefaults>({
  contentType: optional(shortText),
  contentEncoding: optional(shortText),
  headers: optional(table),
  deliveryMode: optional(integer(1, 2)),
  priority: optional(integer(0, 255)),
  replyTo: optional(shortText),
  expiration: optional(integer(0, MAX_TTL_MS)),
  type: optional(shortText),
  userId: optional(shortText),
  appId: optional(shortText),
  clusterId: optional(shortText),
  persistent: optional(boolean),
  mandatory: optional(boolean),
  timeoutMs: optional(timeoutMs),
});

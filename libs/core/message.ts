import type { AmqpError } from './errors.js';
import type { FieldTable } from './field-value.js';

/** A message's properties, as AMQP 0-9-1 names them. */
export interface MessageProperties {
  /** A MIME type, which chooses how the body is decoded. */
  contentType?: string;
  /** A compression, such as `gzip`. */
  contentEncoding?: string;
  /** The app's own metadata. Values keep their types. */
  headers?: FieldTable;
  /** 2 is persistent, 1 transient. */
  deliveryMode?: number;
  /** Higher goes first, on a queue that has priorities. */
  priority?: number;
  /** Ties a reply to its request. */
  correlationId?: string;
  /** The queue or address for a reply. */
  replyTo?: string;
  /** The time to live in milliseconds, as decimal digits. */
  expiration?: string;
  /** Stays the same through resends and retries, so it can tell duplicates. */
  messageId?: string;
  /** AMQP 0-9-1 keeps whole seconds. */
  timestamp?: Date;
  /** The app's own name for this kind of message. */
  type?: string;
  /** RabbitMQ refuses any but the connection's own user. */
  userId?: string;
  /** The app that published it. */
  appId?: string;
  /** Deprecated by the protocol, and passed on as it is. */
  clusterId?: string;
}

/**
 * Properties on their way out. Beyond `MessageProperties`, a text may be given as bytes and the timestamp as seconds,
 * so that whatever another client sent can be sent again unchanged.
 */
export type OutboundProperties = {
  [K in keyof MessageProperties]: K extends 'timestamp'
    ? Date | bigint
    : NonNullable<MessageProperties[K]> extends string
      ? string | Uint8Array
      : MessageProperties[K];
};

export interface OutboundMessage {
  /** A string is sent as UTF-8, which saves the caller a buffer. */
  readonly body: Uint8Array | string;
  /** The body's size, where the caller has counted a string's bytes already. */
  readonly bodyBytes?: number;
  readonly properties: OutboundProperties;
  /** Whether reaching no queue is reported as unroutable rather than confirmed. */
  readonly mandatory: boolean;
  /** For a sender with a `producer`. From 1 to 2^63 - 1. */
  readonly publishingId?: bigint;
  /** Chooses a super stream's partition. Default: the message id. */
  readonly partitionKey?: string;
}

export interface InboundMessage {
  readonly body: Buffer;
  readonly properties: MessageProperties;
  /** The empty string for a message sent straight to a queue. */
  readonly exchange: string;
  readonly routingKey: string;
  /** The broker has handed it out before, so it may have been handled. */
  readonly redelivered: boolean;
  /** Set when the headers could not be read or broke a limit. `properties` then holds what could be read. */
  readonly defect: AmqpError | undefined;
  /**
   * A fresh copy of the properties that encodes to the very bytes received: header values keep their wire types.
   * Headers that could not be read come as bytes, in one header named `UNREADABLE_HEADERS`.
   */
  exactProperties(): OutboundProperties;
}

export const UNREADABLE_HEADERS = 'amqp-kit-unreadable-headers';

/** Sizes past which a message is refused. */
export interface Limits {
  /** The largest body to publish. Default: 16 MiB, which is RabbitMQ 4's own limit. */
  maxOutboundBodyBytes: number;
  /** The largest body to accept, also after decompression. Default: 128 MiB. */
  maxInboundBodyBytes: number;
  /** The most bytes of properties and headers to accept. Default: 1 MiB. */
  maxHeaderBytes: number;
  /** How deep tables and arrays may nest. Default: 64. */
  maxNesting: number;
}

export const MIB = 1024 * 1024;

export const DEFAULT_LIMITS: Readonly<Limits> = {
  maxOutboundBodyBytes: 16 * MIB,
  maxInboundBodyBytes: 128 * MIB,
  maxHeaderBytes: MIB,
  maxNesting: 64,
};

import type { ConnectionSettings } from '../../core/connect-options.js';
import type { AmqpError } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, OutboundProperties } from '../../core/message.js';
import type { Counters } from '../protocol/context.js';

/** For `connect()`. */
export interface ClientOptions extends ConnectionSettings {
  /** The deadline of every wait on an open connection: an answer, a confirm, `drained` and `close`. Default: 15,000. */
  timeoutMs?: number;
  /** With this much waiting for the socket, publishing fails with `BUFFER_FULL`. Default: 64 MiB. */
  maxBufferedBytes?: number;
  /** With this many unconfirmed messages on a channel, publishing fails with `BUFFER_FULL`. Default: 500,000. */
  maxUnconfirmed?: number;
  /** The broker stopped reading from this connection for the given reason, or (`undefined`) reads again. */
  onBlocked?: (reason: string | undefined) => void;
  /** Aborts the attempt to connect. Means nothing once connected. */
  signal?: AbortSignal;
}

/** What `connection.stats()` gives: counts since the connection opened. */
export interface ConnectionStats extends Counters {
  /** Channel numbers in use. */
  channels: number;
  bytesRead: number;
  bytesWritten: number;
  /** Encoded, and not yet taken by the operating system. */
  bufferedBytes: number;
}

/** For `connection.channel()`. */
export interface ChannelOptions {
  /** Turns on publisher confirms, which `publishConfirmed` needs and which rule out transactions. */
  confirm?: boolean;
  /** Hears of each message from `publish` that was `mandatory` and reached no queue. */
  onReturn?: (message: ReturnedMessage) => void;
}

/** A message's properties, and how to publish it. */
export interface PublishProperties extends OutboundProperties {
  /** Short for `deliveryMode: 2`. Without it, a message doesn't survive a restart of the broker. */
  persistent?: boolean;
  /** Whether reaching no queue is reported. Default: true for `publishConfirmed`, false for `publish`. */
  mandatory?: boolean;
}

/** A mandatory message that reached no queue. */
export interface ReturnedMessage extends Pick<InboundMessage, 'body' | 'properties' | 'exchange' | 'routingKey'> {
  readonly replyCode: number;
  readonly replyText: string;
}

/**
 * A message from a queue. The first settlement wins. Each returns false, with nothing written, if the delivery was
 * settled before, needs no settling, or was taken back because its channel ended.
 */
export interface Delivery extends InboundMessage {
  /** Its number on its channel. */
  readonly deliveryTag: number;
  /** Empty for a message from `get`. */
  readonly consumerTag: string;
  /** How often the broker handed this message out before, where it counts (quorum queues); else 0. */
  readonly deliveryCount: number;
  /** The broker may forget the message. The acks of one turn of the event loop leave together. */
  ack(): boolean;
  /** Hands the message back to its queue, unless `requeue` is false. */
  nack(options?: { requeue?: boolean }): boolean;
  /** Lets the broker dead-letter or drop the message, unless `requeue` is true. */
  reject(options?: { requeue?: boolean }): boolean;
}

/** A running `channel.consume()`. */
export interface Consumer {
  readonly tag: string;
  /**
   * Never rejects. `undefined` after `cancel` or a requested close; `NOT_FOUND` if the broker cancelled the consumer;
   * else what ended the channel.
   */
  readonly closed: Promise<AmqpError | undefined>;
  /** No delivery arrives after this resolves, and held ones can still be settled. Idempotent; never rejects. */
  cancel(): Promise<void>;
}

export interface NoWaitOption {
  /** Resolves once the method is written, and asks for no answer. A failure then shows in `channel.closed`. */
  noWait?: boolean;
}

/** For binding and unbinding. */
export interface BindOptions extends NoWaitOption {
  /** Sent as they are. */
  arguments?: FieldTable;
}

/** For `channel.exchangeDeclare()`. */
export interface ExchangeOptions extends BindOptions {
  /** Only checks that the exchange exists. */
  passive?: boolean;
  /** Default: true. */
  durable?: boolean;
  /** The broker deletes it when its last binding goes. */
  autoDelete?: boolean;
  /** Only other exchanges can send to it. */
  internal?: boolean;
}

/** For `channel.queueDeclare()`. */
export interface QueueOptions extends BindOptions {
  /** Only checks that the queue exists. */
  passive?: boolean;
  /** Default: true, unless the queue is exclusive. */
  durable?: boolean;
  /** The queue belongs to this connection, and goes with it. Default: true for a queue that the broker names. */
  exclusive?: boolean;
  /** The broker deletes it when its last consumer goes. */
  autoDelete?: boolean;
}

/** For `channel.queueDelete()`. */
export interface QueueDeleteOptions extends NoWaitOption {
  /** Fails if the queue has consumers. */
  ifUnused?: boolean;
  /** Fails if the queue has messages. */
  ifEmpty?: boolean;
}

/** The broker's answer to `channel.queueDeclare()`. */
export interface QueueInfo {
  readonly queue: string;
  /** Ready for delivery. */
  readonly messageCount: number;
  readonly consumerCount: number;
}

/** For `channel.consume()`. */
export interface ConsumeOptions extends BindOptions {
  /** The broker forgets each message as it sends it, and prefetch doesn't apply. */
  noAck?: boolean;
  /** No other consumer may use the queue meanwhile. */
  exclusive?: boolean;
  /** RabbitMQ ignores it. */
  noLocal?: boolean;
  /** Default: the broker's choice. */
  consumerTag?: string;
}

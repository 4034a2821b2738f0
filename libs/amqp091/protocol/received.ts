import type { Delivery, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { MessageProperties, OutboundProperties } from '../../core/message.js';
import { deliveryCountOf } from '../../wire/rabbitmq.js';
import { type Decoded, readExactProperties, readProperties } from '../codec/properties.js';
import type { Settlements } from './settlements.js';

/** What the method before a content says about it. */
export interface Envelope {
  readonly exchange: string;
  readonly routingKey: string;
  readonly deliveryTag?: number;
  readonly redelivered?: boolean;
  readonly consumerTag?: string;
}

export interface Content {
  /** The content header's flags and properties, undecoded. */
  readonly header: Buffer;
  readonly body: Buffer;
  /** Set when a part was over its limit, and is left out. */
  readonly overLimit: AmqpError | undefined;
}

/**
 * A message from the broker: the client's delivery and the driver's, and a returned message too. The properties are
 * decoded when they are first asked for.
 */
export class Received implements Delivery {
  readonly body: Buffer;
  readonly exchange: string;
  readonly routingKey: string;
  readonly redelivered: boolean;
  readonly deliveryTag: number;
  readonly consumerTag: string;

  readonly #header: Buffer;
  readonly #nesting: number;
  readonly #overLimit: AmqpError | undefined;
  /** Those of the channel that brought it, so that its tag can never reach another. */
  readonly #settlements: Settlements;
  #decoded: Decoded<MessageProperties> | undefined;

  constructor(envelope: Envelope, content: Content, nesting: number, settlements: Settlements) {
    this.body = content.body;
    this.exchange = envelope.exchange;
    this.routingKey = envelope.routingKey;
    this.redelivered = envelope.redelivered ?? false;
    this.deliveryTag = envelope.deliveryTag ?? 0;
    this.consumerTag = envelope.consumerTag ?? '';
    this.#header = content.header;
    this.#overLimit = content.overLimit;
    this.#nesting = nesting;
    this.#settlements = settlements;
  }

  get properties(): MessageProperties {
    return this.#decode().properties;
  }

  get defect(): AmqpError | undefined {
    return this.#overLimit ?? this.#decode().defect;
  }

  get deliveryCount(): number {
    return deliveryCountOf(this) ?? 0;
  }

  /** Means something only on a delivery from a stream. */
  get offset(): bigint | undefined {
    const offset = this.properties.headers?.['x-stream-offset'];
    return typeof offset === 'bigint' || Number.isSafeInteger(offset) ? BigInt(offset as number | bigint) : undefined;
  }

  exactProperties(): OutboundProperties {
    return readExactProperties(this.#header, this.#nesting);
  }

  ack(): boolean {
    return this.#settlements.ack(this.deliveryTag);
  }

  nack({ requeue = true } = {}): boolean {
    return this.#settlements.nack(this.deliveryTag, requeue);
  }

  reject({ requeue = false } = {}): boolean {
    return this.#settlements.reject(this.deliveryTag, requeue);
  }

  /** From RabbitMQ 4.3 a nack doesn't count toward the delivery limit, so it is the way to hand back. */
  settle(verdict: Verdict): boolean {
    if (verdict === 'accept') return this.ack();
    return verdict === 'release' ? this.nack() : this.reject();
  }

  #decode(): Decoded<MessageProperties> {
    return (this.#decoded ??= readProperties(this.#header, this.#nesting));
  }
}

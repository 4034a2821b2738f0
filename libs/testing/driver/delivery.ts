import { readExactProperties, readProperties } from '../../amqp091/codec/properties.js';
import type { Clock, Delivery, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { typed } from '../../core/field-value.js';
import type { InboundMessage, MessageProperties, OutboundProperties } from '../../core/message.js';
import { withHeaders, type Message } from '../broker/message.js';
import type { QueueType } from '../broker/queue-arguments.js';
import type { QueueEntry, MessageStore } from '../broker/message-store.js';

/** A client's own copy of a message. */
export class ReceivedMessage implements InboundMessage {
  readonly body: Buffer;
  readonly properties: MessageProperties;
  readonly exchange: string;
  readonly routingKey: string;
  readonly defect: AmqpError | undefined;

  readonly #encodedProperties: Buffer;
  readonly #maxNesting: number;

  constructor(
    message: Message,
    maxNesting: number,
    readonly redelivered = false,
  ) {
    ({ properties: this.properties, defect: this.defect } = readProperties(message.encodedProperties, maxNesting));
    this.body = Buffer.from(message.body);
    this.exchange = message.exchange;
    [this.routingKey] = message.routingKeys;
    this.#encodedProperties = message.encodedProperties;
    this.#maxNesting = maxNesting;
  }

  exactProperties(): OutboundProperties {
    return readExactProperties(this.#encodedProperties, this.#maxNesting);
  }
}

export class QueueDelivery extends ReceivedMessage implements Delivery {
  readonly deliveryCount: number;
  readonly offset: bigint | undefined;
  readonly partition: string | undefined;

  #settle: ((verdict: Verdict) => boolean) | undefined;

  constructor(
    entry: QueueEntry,
    { type, spec }: MessageStore,
    maxNesting: number,
    readonly clock: Clock,
    settle: (verdict: Verdict) => boolean,
  ) {
    super(withDeliveryHeader(entry, type), maxNesting, entry.requeueCount > 0);
    this.deliveryCount = type === 'quorum' ? entry.requeueCount : 0;
    this.offset = type === 'stream' ? BigInt(entry.sequence) : undefined;
    this.partition = type === 'stream' ? spec.name : undefined;
    this.#settle = settle;
  }

  settle(verdict: Verdict): boolean {
    const settle = this.#settle;
    this.#settle = undefined;
    return settle?.(verdict) ?? false;
  }
}

/** The message with the header that its type of queue adds on delivery, if any. */
export function withDeliveryHeader({ message, sequence, requeueCount }: QueueEntry, type: QueueType): Message {
  if (type === 'classic' || (type === 'quorum' && requeueCount === 0)) return message;
  const [name, value] = type === 'stream' ? ['x-stream-offset', sequence] : ['x-delivery-count', requeueCount];
  return { ...message, encodedProperties: withHeaders(message.encodedProperties, { [name]: typed('int64', value) }) };
}

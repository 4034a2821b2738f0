import { readExactProperties, readProperties } from '../../amqp091/codec/properties.js';
import type { Clock, Delivery, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { typed } from '../../core/field-value.js';
import type { InboundMessage, MessageProperties, OutboundProperties } from '../../core/message.js';
import { withHeaders, type Message } from '../broker/message.js';
import type { QueueType } from '../broker/queue-arguments.js';
import type { Entry, Store } from '../broker/store.js';

/** A client's own copy of a message. */
export class Inbound implements InboundMessage {
  readonly body: Buffer;
  readonly properties: MessageProperties;
  readonly exchange: string;
  readonly routingKey: string;
  readonly defect: AmqpError | undefined;

  readonly #header: Buffer;
  readonly #nesting: number;

  constructor(
    message: Message,
    nesting: number,
    readonly redelivered = false,
  ) {
    ({ properties: this.properties, defect: this.defect } = readProperties(message.header, nesting));
    this.body = Buffer.from(message.body);
    this.exchange = message.exchange;
    [this.routingKey] = message.keys;
    this.#header = message.header;
    this.#nesting = nesting;
  }

  exactProperties(): OutboundProperties {
    return readExactProperties(this.#header, this.#nesting);
  }
}

export class QueueDelivery extends Inbound implements Delivery {
  readonly deliveryCount: number;
  readonly offset: bigint | undefined;
  readonly partition: string | undefined;

  #settle: ((verdict: Verdict) => boolean) | undefined;

  constructor(
    entry: Entry,
    { type, spec }: Store,
    nesting: number,
    readonly clock: Clock,
    settle: (verdict: Verdict) => boolean,
  ) {
    super(asDelivered(entry, type), nesting, entry.returns > 0);
    this.deliveryCount = type === 'quorum' ? entry.returns : 0;
    this.offset = type === 'stream' ? BigInt(entry.place) : undefined;
    this.partition = type === 'stream' ? spec.name : undefined;
    this.#settle = settle;
  }

  settle(verdict: Verdict): boolean {
    const settle = this.#settle;
    this.#settle = undefined;
    return settle?.(verdict) ?? false;
  }
}

/** With the header that this type of queue adds. */
export function asDelivered({ message, place, returns }: Entry, type: QueueType): Message {
  if (type === 'classic' || (type === 'quorum' && returns === 0)) return message;
  const [name, value] = type === 'stream' ? ['x-stream-offset', place] : ['x-delivery-count', returns];
  return { ...message, header: withHeaders(message.header, { [name]: typed('int64', value) }) };
}

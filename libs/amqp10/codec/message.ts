/** The message format by itself, for AMQP 1.0 transfers and for the records of a stream alike. */
import type { AmqpError } from '../../core/errors.js';
import type { InboundMessage, MessageProperties, OutboundProperties } from '../../core/message.js';
import { MessageFormat, Metadata, readBody, unreadable } from './message-reader.js';

export { type Conventions, RABBITMQ, STANDARD } from './conventions.js';
export { exceededLimit, type MessageFormat } from './message-reader.js';
export { MessageWriter, type Route } from './message-writer.js';

/** What the messages of one queue or stream have in common. */
export interface MessageSource extends MessageFormat {
  /** The routing key of a message that has none. */
  readonly queue: string;
  /** The queue's address, if a message's `to` may name another. */
  readonly address?: string;
  /** Set for a subscription: the exchange of all its messages. */
  readonly topic?: string;
}

/** A message over its encoded sections, which it keeps. The body and the rest are each decoded when first asked for. */
export class EncodedMessage implements InboundMessage {
  readonly #bytes: Buffer;
  readonly #source: MessageSource;
  #body: Buffer | undefined = undefined;
  #bodyDefect: AmqpError | undefined = undefined;
  #decoded: Metadata | undefined = undefined;

  constructor(bytes: Buffer, source: MessageSource) {
    this.#bytes = bytes;
    this.#source = source;
  }

  get body(): Buffer {
    return (this.#body ??= this.#readBody());
  }

  get properties(): MessageProperties {
    return this.metadata.properties as MessageProperties;
  }

  get exchange(): string {
    const { exchange, to, subject } = this.metadata;
    const { address, topic, conventions } = this.#source;
    const named = topic ?? exchange;
    if (named !== undefined) return named;
    if (to === undefined || subject === undefined || to === address) return '';
    return conventions.jms ? to.replace(/^topic:\/\//, '') : to;
  }

  get routingKey(): string {
    const { routingKey, subject } = this.metadata;
    return routingKey ?? subject ?? (this.#source.topic === undefined ? this.#source.queue : '');
  }

  protected get fromRabbitMq(): boolean {
    return this.#source.conventions.rabbitMq;
  }

  /** Section 3.2.1 lets a broker leave first-acquirer false on every delivery. RabbitMQ sets it truthfully. */
  get redelivered(): boolean {
    const { firstAcquirer, deliveryCount } = this.metadata;
    return this.fromRabbitMq ? !firstAcquirer : deliveryCount > 0;
  }

  get defect(): AmqpError | undefined {
    this.#body ??= this.#readBody();
    return this.#bodyDefect ?? this.metadata.defect;
  }

  exactProperties(): OutboundProperties {
    return new Metadata(this.#bytes, this.#source, true).properties;
  }

  protected get metadata(): Metadata {
    return (this.#decoded ??= new Metadata(this.#bytes, this.#source, false));
  }

  /** Where the sections make no sense, the body is all of them, so that a parked copy loses nothing. */
  #readBody(): Buffer {
    try {
      return readBody(this.#bytes, this.#decoded?.readUpTo ?? 0, this.#source.limits.maxNesting);
    } catch (error) {
      this.#bodyDefect = unreadable('body is', error);
      return this.#bytes;
    }
  }
}

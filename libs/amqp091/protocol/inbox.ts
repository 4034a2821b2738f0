import { AmqpError, wrapError } from '../../core/errors.js';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import { WIDE_WINDOW } from '../../wire/read-pacer.js';
import type { Method } from '../codec/method-table.js';
import { Assembler } from './assembler.js';
import type { Context } from './context.js';
import { type Envelope, Received } from './received.js';
import type { BrokerReply } from './replies.js';
import { Settlements } from './settlements.js';

/** Where deliveries go: a consumer, or a `basic.get` in flight. */
export interface Recipient {
  readonly queue: string;
  readonly noAck: boolean;
  onDelivery(delivery: Received): void;
}

export interface Consumer extends Recipient {
  /** With `undefined` after a requested cancel or close. */
  onEnd(error: AmqpError | undefined): void;
}

export interface InboxOwner {
  onReturn(reply: BrokerReply, message: Received): void;
  /** The channel must close, which hands back all that is unsettled. */
  fail(error: AmqpError): void;
}

/** The receiving half of a channel: assembles contents and hands each to whoever asked for it. */
export class Inbox {
  readonly settlements: Settlements;
  readonly consumers = new Map<string, Consumer>();
  getter: Recipient | undefined;
  /** How many messages the latest `basic.get-ok` said were still ready. */
  leftAfterGet = 0;
  /** Between `basic.recover` and its answer, each delivery that arrives is one that the broker takes back. */
  recovering = false;
  /** The channel is about to close, which hands back whatever arrives from now on. */
  closing = false;
  /** The latest `basic.qos`; 0 is no limit. */
  prefetch = 0;

  readonly #context: Context;
  readonly #owner: InboxOwner;
  readonly #assembler: Assembler;
  #envelope: Envelope = { exchange: '', routingKey: '' };
  #recipient: Recipient | undefined;
  #returned: BrokerReply | undefined;
  #hadNoAckConsumer = false;

  constructor(context: Context, channel: number, owner: InboxOwner) {
    this.#context = context;
    this.#owner = owner;
    this.#assembler = new Assembler(context.limits);
    this.settlements = new Settlements(context, channel);
  }

  addConsumer(tag: string, consumer: Consumer): void {
    this.consumers.set(tag, consumer);
    this.#hadNoAckConsumer ||= consumer.noAck;
  }

  endConsumer(tag: string, error: AmqpError | undefined): void {
    const consumer = this.consumers.get(tag);
    this.consumers.delete(tag);
    consumer?.onEnd(error);
  }

  onBrokerCancel(tag: string): void {
    const message =
      `The broker cancelled the consumer of queue '${this.consumers.get(tag)?.queue}': ` +
      'the queue was deleted, its node went down, or a delivery stayed unsettled past the consumer timeout';
    this.endConsumer(tag, new AmqpError('NOT_FOUND', message));
  }

  consumes(queue: string): boolean {
    for (const consumer of this.consumers.values()) if (consumer.queue === queue) return true;
    return false;
  }

  /** To be called for every method, since none may come inside a content. */
  onMethod(): void {
    this.#assembler.onMethod();
  }

  onDeliver(envelope: Envelope & { consumerTag: string }): void {
    this.#begin(envelope, this.consumers.get(envelope.consumerTag), undefined);
  }

  onGetOk(method: Method<'basic.get-ok'>): void {
    const { getter } = this;
    if (getter === undefined) throw malformed('basic.get-ok came unasked');
    this.getter = undefined;
    this.leftAfterGet = method.messageCount;
    this.#begin(method, getter, undefined);
  }

  onReturn(method: Method<'basic.return'>): void {
    this.#begin(method, undefined, method);
  }

  onHeader(payload: ByteReader, oversized: boolean): void {
    if (this.#assembler.onHeader(payload, oversized)) this.#complete();
  }

  onBody(payload: ByteReader, frameEnds: boolean): void {
    if (this.#assembler.onBody(payload, frameEnds)) this.#complete();
  }

  end(error: AmqpError | undefined): void {
    this.settlements.forgetAll();
    this.#assembler.reset();
    for (const tag of this.consumers.keys()) this.endConsumer(tag, error);
  }

  #begin(envelope: Envelope, recipient: Recipient | undefined, returned: BrokerReply | undefined): void {
    this.#envelope = envelope;
    this.#recipient = recipient;
    this.#returned = returned;
    this.#assembler.begin();
  }

  #complete(): void {
    const content = this.#assembler;
    const { overLimit } = content;
    const message = new Received(this.#envelope, content, this.#context.limits.maxNesting, this.settlements);
    content.reset();
    try {
      if (this.#returned !== undefined) this.#owner.onReturn(this.#returned, message);
      else this.#deliver(message, this.#recipient, overLimit);
    } catch (error) {
      this.#owner.fail(wrapError('CLOSED', 'The channel was closed because a callback threw', error));
    }
  }

  #deliver(message: Received, recipient: Recipient | undefined, overLimit: AmqpError | undefined): void {
    if (!recipient?.noAck) {
      if (this.recovering) return;
      this.settlements.expect(message.deliveryTag);
      if (recipient === undefined) {
        // Its consumer is gone. Settling a no-ack delivery would close the channel, so when in doubt it is held.
        if (!this.#hadNoAckConsumer) message.nack();
        return;
      }
      // What was cut short is not handed out: settling it, or parking a copy, would lose the message for good.
      if (overLimit !== undefined) {
        const text = `${overLimit.message}. It stays in queue '${recipient.queue}'; raise the limit, or remove it`;
        return this.#owner.fail(new AmqpError('INVALID_MESSAGE', text));
      }
      if (this.closing && message.consumerTag !== '') return;
      if (this.prefetch >= WIDE_WINDOW) this.#context.transport.countBulk?.();
    }
    this.#context.counters.delivered++;
    recipient.onDelivery(message);
  }
}

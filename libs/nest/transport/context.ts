/** What a handler written for the built-in transport expects of its context: amqplib's message and channel. */
import { RmqContext } from '@nestjs/microservices';
import { unsupported } from '../../core/errors.js';
import { invalidMessage, type AmqpContext, type IncomingMessage } from '../../runtime/index.js';
import { ON_FILTER, WANTS_RAW_ERRORS } from '../internals/rpc-errors.js';

/** An `RmqContext` that also gives access to the attempt, the abort signal and the rest of the message's `AmqpContext`. */
export class AmqpServerContext extends RmqContext {
  /** @internal */
  [WANTS_RAW_ERRORS] = false;
  /** @internal */
  [ON_FILTER]: (() => void) | undefined;

  readonly #amqp: AmqpContext;

  /** @internal */
  constructor(amqp: AmqpContext, message: RmqMessage, channel: ChannelShim, pattern: string) {
    super([message, channel, pattern]);
    this.#amqp = amqp;
  }

  /** The message as an `@AmqpSubscribe` handler would see it, with its attempt and its signal. */
  getAmqpContext(): AmqpContext {
    return this.#amqp;
  }
}

/** A delivery in amqplib's shape. */
export class RmqMessage {
  readonly content: Buffer;
  readonly fields: Record<string, unknown>;
  readonly properties: Record<string, unknown>;

  #incoming: IncomingMessage;

  constructor(incoming: IncomingMessage, deliveryTag: number, consumerTag: string | undefined) {
    const { context } = incoming;
    const { body, exchange, routingKey, properties, attempt } = context;
    this.#incoming = incoming;
    this.content = body;
    // Code that nacks once and gives up when it sees `redelivered` must see it on a retry.
    const redelivered = context.redelivered || attempt > 1;
    this.fields = { consumerTag: consumerTag ?? context.queue, deliveryTag, redelivered, exchange, routingKey };
    const timestamp = properties.timestamp && Math.floor(properties.timestamp.getTime() / 1000);
    this.properties = { ...properties, headers: properties.headers ?? {}, timestamp };
  }

  /** An extension may have put a view of the message in its place, which must see the handler's ack. */
  static settleThrough(message: RmqMessage, incoming: IncomingMessage): void {
    message.#incoming = incoming;
  }

  static incomingOf(message: unknown): IncomingMessage {
    if (typeof message === 'object' && message !== null && #incoming in message) return message.#incoming;
    throw invalidMessage(`Only the object from getMessage() can be acked, nacked or rejected`);
  }
}

const DECLARING = ['assertQueue', 'assertExchange', 'bindQueue'];
const NO_RAW_CHANNEL = [
  ...DECLARING,
  'publish',
  'sendToQueue',
  'prefetch',
  'consume',
  'cancel',
  'get',
  'recover',
  'close',
];

/** Settles as amqplib's channel does, except that a requeue is a delayed retry and a discard parks the message. */
export class ChannelShim {
  /** Events whose ack is up to their handler, oldest first. */
  readonly #open = new Set<RmqMessage>();
  #sweepAt = 0;

  /** For `allUpTo`, which needs to know the messages before. */
  track(message: RmqMessage): void {
    const { signal } = RmqMessage.incomingOf(message).context;
    if (signal.aborted) return;
    if (this.#open.size >= this.#sweepAt) this.#sweep();
    this.#open.add(message);
    signal.addEventListener('abort', () => this.#open.delete(message), { once: true });
  }

  forget(message: RmqMessage): void {
    this.#open.delete(message);
  }

  holds(message: RmqMessage): boolean {
    if (isSettled(message)) this.#open.delete(message);
    return this.#open.has(message);
  }

  ack(message: RmqMessage, allUpTo = false): void {
    for (const context of this.#take(message, allUpTo)) context.ack();
  }

  nack(message: RmqMessage, allUpTo = false, requeue = true): void {
    for (const context of this.#take(message, allUpTo)) {
      if (requeue) context.retry('The handler nacked the message');
      else context.deadLetter('The handler rejected the message');
    }
  }

  reject(message: RmqMessage, requeue = true): void {
    this.nack(message, false, requeue);
  }

  ackAll(): void {
    for (const message of this.#open) this.ack(message);
  }

  nackAll(requeue = true): void {
    for (const message of this.#open) this.nack(message, false, requeue);
  }

  /** A handler can also settle through its `AmqpContext`, which this channel doesn't see. */
  #sweep(): void {
    for (const message of this.#open) if (isSettled(message)) this.#open.delete(message);
    this.#sweepAt = 2 * this.#open.size;
  }

  #take(message: RmqMessage, allUpTo: boolean): AmqpContext[] {
    const open = allUpTo ? [...this.#open] : [];
    const messages = [...open.slice(0, Math.max(0, open.indexOf(message))), message];
    for (const taken of messages) this.#open.delete(taken);
    return messages.map((taken) => RmqMessage.incomingOf(taken).context);
  }
}

function isSettled(message: RmqMessage): boolean {
  return RmqMessage.incomingOf(message).decided;
}

for (const method of NO_RAW_CHANNEL) {
  const value = (): never => {
    const instead = 'use AmqpClientProxy or AmqpPublisher to publish, and the options to declare';
    throw unsupported(`getChannelRef().${method}() is not available: the channel only settles messages; ${instead}`);
  };
  Object.defineProperty(ChannelShim.prototype, method, { value, writable: true, configurable: true });
}

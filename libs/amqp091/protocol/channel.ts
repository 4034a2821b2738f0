import type { OutcomeSink } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import type { ByteReader } from '../../wire/byte-reader.js';
import type { Cancel } from '../../wire/transport.js';
import { BASIC_ACK, BASIC_DELIVER, readDeliver } from '../codec/hot-frames.js';
import type { Args, Method, MethodName, Reply, Request } from '../codec/method-table.js';
import { decodeMethod, encodeMethod } from '../codec/methods.js';
import type { WritableProperties } from '../codec/properties.js';
import { type CallHooks, Calls, timedOut } from './calls.js';
import { Confirms } from './confirms.js';
import type { Context } from './context.js';
import { type Consumer, Inbox } from './inbox.js';
import { Publisher } from './publisher.js';
import type { Received } from './received.js';
import { type BrokerReply, channelError, GOODBYE } from './replies.js';

/**
 * - `open`: from the moment `channel.open` is queued.
 * - `draining`: a close was asked for, and waits for the answers and confirms that are due.
 * - `closing`: `channel.close` is sent. The number stays taken until the broker answers, however long that takes.
 * - `closed`: the number is free.
 */
type State = 'open' | 'draining' | 'closing' | 'closed';

/** One channel's state. It is never reopened: a number that is used again belongs to a new instance. */
export class ProtocolChannel {
  readonly number: number;
  readonly inbox: Inbox;
  /** Never rejects. `undefined` after a requested close that the broker answered. */
  readonly closed: Promise<AmqpError | undefined>;
  closeRequested = false;
  /** Called when `writable` may have turned true. */
  onWritable: (() => void) | undefined;
  /** Called for a return that no sink hears of. */
  onReturn: ((reply: BrokerReply, message: Received) => void) | undefined;

  readonly #context: Context;
  readonly #calls: Calls;
  readonly #publisher: Publisher;
  readonly #freeNumber: () => void;
  #state: State = 'open';
  #flowing = true;
  #failure: AmqpError | undefined;
  #resolveClosed: ((error: AmqpError | undefined) => void) | undefined;
  #cancelCloseDeadline: Cancel | undefined;

  constructor(context: Context, number: number, freeNumber: () => void) {
    this.number = number;
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.#context = context;
    this.#freeNumber = freeNumber;
    const fail = (error: AmqpError) => this.fail(error);
    this.inbox = new Inbox(context, number, { fail, onReturn: (reply, message) => this.#onReturn(reply, message) });
    this.#calls = new Calls(context, number, { write: (frame) => this.#write(frame), onTimeout: fail });
    this.#publisher = new Publisher(context, number, this.inbox);
  }

  get open(): boolean {
    return this.#state === 'open';
  }

  get writable(): boolean {
    const { blockedBy, transport } = this.#context;
    return this.#state === 'open' && this.#flowing && blockedBy === undefined && !transport.congested;
  }

  /** Set in confirm mode. */
  get confirms(): Confirms | undefined {
    return this.#publisher.confirms;
  }

  /** For whatever is tried once the channel is no longer open. */
  closedError(): AmqpError {
    const why = this.#failure === undefined ? '' : `. ${this.#failure.message}`;
    return wrapError('CLOSED', `The channel is closed${why}`, this.#failure);
  }

  /** With `noWait` there is no reply, whatever the type says. */
  call<N extends Request>(name: N, args: Partial<Args<N>> = {}, hooks?: CallHooks<Reply<N>>): Promise<Reply<N>> {
    return this.#call(name, args, hooks);
  }

  publish(
    exchange: string,
    routingKey: string,
    body: Uint8Array | string,
    properties: WritableProperties,
    mandatory: boolean,
    sink: OutcomeSink,
    bodyBytes?: number,
  ): void {
    if (this.#state !== 'open') throw this.closedError();
    this.#publisher.publish(exchange, routingKey, body, properties, mandatory, sink, bodyBytes);
  }

  async qos(args: Partial<Args<'basic.qos'>>): Promise<void> {
    await this.call('basic.qos', args);
    this.inbox.prefetch = args.prefetchCount ?? 0;
  }

  async selectConfirms(): Promise<void> {
    const onSend = () => (this.#publisher.confirms ??= new Confirms(this.#context.counters));
    await this.call('confirm.select', {}, { onSend });
  }

  /** Resolves with the consumer's tag. Deliveries can follow the answer in the same read, so it registers at once. */
  async consume(consumer: Consumer, args: Partial<Args<'basic.consume'>>): Promise<string> {
    const { queue, noAck } = consumer;
    let tag = args.consumerTag ?? '';
    const register = () => this.inbox.addConsumer(tag, consumer);
    const onAnswer = (reply: Reply<'basic.consume'>) => {
      tag = reply.consumerTag;
      register();
    };
    await this.call('basic.consume', { ...args, queue, noAck }, args.noWait ? { onSend: register } : { onAnswer });
    return tag;
  }

  async cancel(consumerTag: string): Promise<void> {
    await this.call(
      'basic.cancel',
      { consumerTag },
      { onAnswer: () => this.inbox.endConsumer(consumerTag, undefined) },
    );
  }

  get(queue: string, noAck: boolean): Promise<Received | undefined> {
    const onDelivery = (delivery: Received) => this.#answer('basic.get-ok', delivery);
    return this.#call(
      'basic.get',
      { queue, noAck },
      { onSend: () => (this.inbox.getter = { queue, noAck, onDelivery }) },
    );
  }

  /** Always requeues, as RabbitMQ closes the connection on anything else. */
  async recover(): Promise<void> {
    const { inbox } = this;
    const onSend = () => {
      inbox.recovering = true;
      inbox.settlements.forgetAll();
    };
    await this.call('basic.recover', { requeue: true }, { onSend, onAnswer: () => (inbox.recovering = false) });
  }

  /** Waits for the answers and confirms that are due, and closes, under one deadline. Never rejects. */
  async close(): Promise<void> {
    if (this.#state === 'open') {
      const { transport, timeouts } = this.#context;
      this.#state = 'draining';
      this.closeRequested = this.inbox.closing = true;
      this.#cancelCloseDeadline = transport.deadline(timeouts.closeMs, () => {
        this.fail(timedOut(this.#context, 'finish closing the channel', timeouts.closeMs));
      });
      this.#closeIfDrained();
    }
    await this.closed;
  }

  /** Ends the channel now for its users, and tells the broker. */
  fail(error: AmqpError): void {
    this.#sendClose();
    this.#finish(error);
  }

  /** The connection has ended, with `undefined` if on request. Calls no one; the returned function tells the users. */
  sever(error: AmqpError | undefined): () => void {
    this.#state = 'closed';
    this.#failure ??= error;
    this.inbox.settlements.forgetAll();
    return () => this.#finish(error);
  }

  onMethod(payload: ByteReader): void {
    const id = payload.uint32();
    if (this.#state === 'closing') return this.#onMethodWhileClosing(decodeMethod(id, payload));
    this.inbox.onMethod();
    if (id === BASIC_DELIVER) return this.inbox.onDeliver(readDeliver(payload));
    const { confirms } = this.#publisher;
    if (id === BASIC_ACK && confirms !== undefined) confirms.onAck(payload.uint64(), (payload.uint8() & 1) !== 0);
    else this.#onRareMethod(decodeMethod(id, payload));
    this.#closeIfDrained();
  }

  onHeader(payload: ByteReader, oversized: boolean): void {
    if (this.#state !== 'closing') this.inbox.onHeader(payload, oversized);
  }

  onBody(payload: ByteReader, frameEnds: boolean): void {
    if (this.#state !== 'closing') this.inbox.onBody(payload, frameEnds);
  }

  #onRareMethod(method: Method): void {
    switch (method.name) {
      case 'basic.nack':
        return this.confirms?.onNack(method.deliveryTag, method.multiple);
      case 'basic.return':
        return this.inbox.onReturn(method);
      case 'basic.get-ok':
        return this.inbox.onGetOk(method);
      case 'basic.get-empty':
        this.inbox.getter = undefined;
        return this.#calls.answer(method.name, undefined);
      case 'basic.cancel':
        if (!method.noWait) this.#send('basic.cancel-ok', method);
        return this.inbox.onBrokerCancel(method.consumerTag);
      case 'channel.flow':
        this.#flowing = method.active;
        this.#send('channel.flow-ok', method);
        return this.writable ? this.onWritable?.() : undefined;
      case 'channel.close':
        this.inbox.settlements.forgetAll();
        this.#send('channel.close-ok', {});
        return this.#onClosed(channelError(method));
      default:
        return this.#calls.answer(method.name, method);
    }
  }

  /** After `channel.close`, all else is discarded. When two closes cross, each side still answers the other's. */
  #onMethodWhileClosing(method: Method): void {
    if (method.name === 'channel.close-ok') {
      this.#onClosed(undefined);
    } else if (method.name === 'channel.close') {
      this.#send('channel.close-ok', {});
      this.#finish(channelError(method));
    }
  }

  #onReturn(reply: BrokerReply, message: Received): void {
    const { counters, limits } = this.#context;
    counters.returned++;
    if (!this.confirms?.onReturn(reply, message, limits.maxNesting)) this.onReturn?.(reply, message);
  }

  #call<N extends MethodName, T>(name: N, args: Partial<Args<N>>, hooks?: CallHooks<T>): Promise<T> {
    return this.#state === 'open' ? this.#calls.call(name, args, hooks) : Promise.reject(this.closedError());
  }

  #answer(name: MethodName, value: unknown): void {
    this.#calls.answer(name, value);
    this.#closeIfDrained();
  }

  #send<N extends MethodName>(name: N, args: Partial<Args<N>>): void {
    this.#write(encodeMethod(this.number, name, args));
  }

  /** Acks that are waiting go first: a commit, a recover or a close must come after them. */
  #write(frame: Uint8Array): void {
    const { transport } = this.#context;
    this.inbox.settlements.flush();
    transport.writer().bytes(frame);
    transport.commit();
  }

  #closeIfDrained(): void {
    if (this.#state === 'draining' && this.#calls.idle && !this.confirms?.size) this.#sendClose();
  }

  #sendClose(): void {
    if (this.#state === 'closing' || this.#state === 'closed') return;
    this.#state = 'closing';
    this.#send('channel.close', GOODBYE);
    this.inbox.settlements.forgetAll();
  }

  #onClosed(error: AmqpError | undefined): void {
    this.#state = 'closed';
    this.#freeNumber();
    this.#finish(error);
  }

  #finish(error: AmqpError | undefined): void {
    const resolveClosed = this.#resolveClosed;
    if (resolveClosed === undefined) return;
    this.#resolveClosed = undefined;
    this.#failure = error;
    this.#cancelCloseDeadline?.();
    const cause = error ?? this.closedError();
    this.#calls.failAll(cause);
    this.inbox.end(error);
    this.confirms?.abandon(this.confirms.lastTag, cause);
    resolveClosed(error);
  }
}

import { randomBytes } from 'node:crypto';
import { DIRECT_REPLY_TO } from '../../amqp091/protocol/publisher.js';
import type { OutcomeSink, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError, asAmqpError } from '../../core/errors.js';
import { MIB, type OutboundMessage } from '../../core/message.js';
import { HEADER } from '../../runtime/index.js';
import { messageFrom, textOf, weightOf, type Message } from '../broker/message.js';
import { Queue } from '../broker/queue.js';
import { refused } from '../broker/refusals.js';
import type { Routed, VirtualHost } from '../broker/virtual-host.js';
import { Inbound } from './inbound.js';
import { Channel, type Line } from './line.js';

/** RabbitMQ 4's default. */
const MAX_BODY_BYTES = 16 * MIB;
/** With this much unconfirmed, a sender isn't writable. */
const WINDOW_BYTES = 8 * MIB;
const SIDE_QUEUE = /^(.+)\.(dead|retry\.\d+)$/s;

/** Throws what makes RabbitMQ close a publisher's channel. */
export function checkPublishable(host: VirtualHost, { exchange: name, body }: Message): void {
  if (body.length > MAX_BODY_BYTES) {
    const problem = `message size ${body.length} is larger than configured max size ${MAX_BODY_BYTES}`;
    throw refused('PRECONDITION_FAILED', problem);
  }
  const exchange = host.exchange(name);
  if (exchange.spec.internal) throw refused('ACCESS_REFUSED', `cannot publish to internal ${exchange.label}`);
}

function causeOf(outcome: Routed): AmqpError | undefined {
  if (outcome === 'confirmed') return undefined;
  return outcome === 'rejected'
    ? new AmqpError('NACKED', 'The broker refused the message')
    : new AmqpError('UNROUTABLE', 'The message reached no queue', { replyCode: 312, replyText: 'NO_ROUTE' });
}

export class ExchangeSender extends Channel implements Sender {
  readonly replyTo: string | undefined;

  /** What the broker puts in the place of `replyTo`. */
  readonly #replyAddress = `${DIRECT_REPLY_TO}.${randomBytes(16).toString('base64url')}`;
  readonly #pending = new Set<{ readonly sink: OutcomeSink }>();
  #pendingBytes = 0;
  /** The broker has closed its side, and ignores what still comes. */
  #left = false;

  /** Runs on the broker's side. */
  constructor(
    line: Line,
    private readonly options: SenderOptions,
  ) {
    super(line);
    const { onReply } = options;
    if (onReply === undefined) return;
    this.replyTo = DIRECT_REPLY_TO;
    line.host.replyAddresses.set(this.#replyAddress, (reply) =>
      line.toClient(() => this.open && onReply(new Inbound(reply, line.options.limits.maxNesting))),
    );
  }

  get writable(): boolean {
    return this.open && this.line.open && this.line.blocked === undefined && this.#pendingBytes < WINDOW_BYTES;
  }

  send(routingKey: string, outbound: OutboundMessage, sink: OutcomeSink): void {
    const { line } = this;
    if (!this.open || !line.open) throw new AmqpError('CLOSED', 'The sender is closed', { cause: this.failure });
    const message = messageFrom(this.options.exchange, routingKey, this.#addressed(outbound), line.options.limits);
    const route = this.routerOf(message, outbound);
    const isApps = !this.options.replies && !isRuntimes(line.host, message, outbound);
    const { mandatory } = outbound;
    const userId = textOf(outbound.properties.userId);
    const pending = { sink };
    this.#pending.add(pending);
    this.#pendingBytes += weightOf(message);

    line.toBroker(() => {
      if (this.#left) return;
      try {
        this.#checkUser(userId);
        checkPublishable(line.host, message);
        const routed = isApps ? line.network.tap(message, route) : route();
        const outcome = routed === 'unroutable' && !mandatory ? 'confirmed' : routed;
        line.toClient(() => this.#pending.delete(pending) && this.#report(message, outcome, sink));
      } catch (error) {
        this.leave();
        line.toClient(() => this.end(asAmqpError(error, 'PROTOCOL_ERROR')));
      }
    });
  }

  override onAlarmChanged(): void {
    if (this.writable) this.options.onWritable();
  }

  /** What the broker will do with the message. Throws `INVALID_MESSAGE`. */
  protected routerOf(message: Message, _outbound: OutboundMessage): () => Routed {
    return () => this.line.host.route(message);
  }

  protected override letGo(): void {
    super.letGo();
    const pending = [...this.#pending];
    this.#pending.clear();
    for (const { sink } of pending) sink.onOutcome('unknown', this.failure);
  }

  protected leave(): void {
    this.#left = true;
    this.line.host.replyAddresses.delete(this.#replyAddress);
  }

  #addressed(outbound: OutboundMessage): OutboundMessage {
    const { body, properties, mandatory } = outbound;
    if (properties.replyTo !== DIRECT_REPLY_TO) return outbound;
    if (this.replyTo) return { body, mandatory, properties: { ...properties, replyTo: this.#replyAddress } };
    const problem = `replyTo is ${DIRECT_REPLY_TO}, which this channel must consume first`;
    throw new AmqpError('INVALID_MESSAGE', `Cannot publish the message: ${problem}`);
  }

  #checkUser(userId: string | undefined): void {
    const { username } = this.line.options;
    if (userId === undefined || userId === username) return;
    throw refused(
      'PRECONDITION_FAILED',
      `user_id property set to '${userId}' but authenticated user was '${username}'`,
    );
  }

  #report(message: Message, outcome: Routed, sink: OutcomeSink): void {
    const wasWritable = this.writable;
    this.#pendingBytes -= weightOf(message);
    const freed = !wasWritable && this.writable;
    sink.onOutcome(outcome, causeOf(outcome));
    if (freed && this.writable) this.options.onWritable();
  }
}

/** The boot's permission probe, a copy for a retry or dead queue, or a parked message that is being replayed. */
function isRuntimes(host: VirtualHost, { exchange, keys: [key], body }: Message, outbound: OutboundMessage): boolean {
  if (exchange !== '') return false;
  if (key === '') return body.length === 0;
  const workQueue = SIDE_QUEUE.exec(key)?.[1];
  if (workQueue !== undefined && host.queues.has(workQueue)) return true;
  const dead = host.queues.get(`${key}.dead`);
  const replaying = dead instanceof Queue && dead.browsers.size > 0;
  return replaying && outbound.properties.headers?.[HEADER.exchange] !== undefined;
}

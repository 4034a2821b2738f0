import { randomBytes } from 'node:crypto';
import { DIRECT_REPLY_TO } from '../../amqp091/protocol/publisher.js';
import type { OutcomeSink, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError, asAmqpError } from '../../core/errors.js';
import { MIB, type OutboundMessage } from '../../core/message.js';
import { HEADER } from '../../runtime/index.js';
import { brokerError } from '../broker/errors.js';
import { encodeMessage, memoryBytesOf, textOf, type Message } from '../broker/message.js';
import { Queue } from '../broker/queue.js';
import type { RoutingOutcome, VirtualHost } from '../broker/virtual-host.js';
import { ReceivedMessage } from './delivery.js';
import { Channel, type VirtualSocket } from './virtual-socket.js';

/** RabbitMQ 4's default. */
const MAX_BODY_BYTES = 16 * MIB;
/** A sender stops being writable once this many bytes are unconfirmed. */
const MAX_UNCONFIRMED_BYTES = 8 * MIB;
const RETRY_OR_DEAD_QUEUE = /^(.+)\.(dead|retry\.\d+)$/s;

/** Throws the errors for which RabbitMQ closes a publisher's channel. */
export function checkPublishable(vhost: VirtualHost, { exchange: name, body }: Message): void {
  if (body.length > MAX_BODY_BYTES) {
    const problem = `message size ${body.length} is larger than configured max size ${MAX_BODY_BYTES}`;
    throw brokerError('PRECONDITION_FAILED', problem);
  }
  const exchange = vhost.publishTarget(name);
  if (exchange?.spec.internal) throw brokerError('ACCESS_REFUSED', `cannot publish to internal ${exchange.label}`);
}

function errorForOutcome(outcome: RoutingOutcome): AmqpError | undefined {
  if (outcome === 'confirmed') return undefined;
  return outcome === 'rejected'
    ? new AmqpError('NACKED', 'The broker refused the message')
    : new AmqpError('UNROUTABLE', 'The message reached no queue', { replyCode: 312, replyText: 'NO_ROUTE' });
}

export class ExchangeSender extends Channel implements Sender {
  readonly replyTo: string | undefined;

  /** The broker replaces the direct reply-to pseudo-queue in a request's `replyTo` with this address. */
  readonly #replyAddress = `${DIRECT_REPLY_TO}.${randomBytes(16).toString('base64url')}`;
  readonly #unconfirmed = new Set<{ readonly sink: OutcomeSink }>();
  #unconfirmedBytes = 0;
  /** True once the broker has closed its side of the channel. It ignores publishes that arrive after that. */
  #closedOnBroker = false;

  /** Runs on the broker's side. */
  constructor(
    socket: VirtualSocket,
    private readonly options: SenderOptions,
  ) {
    super(socket);
    const { onReply } = options;
    if (onReply === undefined) return;
    this.replyTo = DIRECT_REPLY_TO;
    socket.vhost.directReplyHandlers.set(this.#replyAddress, (reply) =>
      socket.sendToClient(() => this.open && onReply(new ReceivedMessage(reply, socket.options.limits.maxNesting))),
    );
  }

  get writable(): boolean {
    return (
      this.open &&
      this.socket.open &&
      this.socket.blockedReason === undefined &&
      this.#unconfirmedBytes < MAX_UNCONFIRMED_BYTES
    );
  }

  send(routingKey: string, outbound: OutboundMessage, sink: OutcomeSink): void {
    const { socket } = this;
    if (!this.open || !socket.open) throw new AmqpError('CLOSED', 'The sender is closed', { cause: this.closedError });
    const message = encodeMessage(
      this.options.exchange,
      routingKey,
      this.#withReplyAddress(outbound),
      socket.options.limits,
    );
    const route = this.prepareRouting(message, outbound);
    const isAppPublish = !this.options.replies && !isInternalPublish(socket.vhost, message, outbound);
    const { mandatory } = outbound;
    const userId = textOf(outbound.properties.userId);
    const publish = { sink };
    this.#unconfirmed.add(publish);
    this.#unconfirmedBytes += memoryBytesOf(message);

    socket.sendToBroker(() => {
      if (this.#closedOnBroker) return;
      try {
        this.#checkUserId(userId);
        checkPublishable(socket.vhost, message);
        const routingOutcome = isAppPublish ? socket.network.interceptPublish(message, route) : route();
        const outcome = routingOutcome === 'unroutable' && !mandatory ? 'confirmed' : routingOutcome;
        socket.sendToClient(() => this.#unconfirmed.delete(publish) && this.#reportOutcome(message, outcome, sink));
      } catch (error) {
        this.closeOnBroker();
        socket.sendToClient(() => this.end(asAmqpError(error, 'PROTOCOL_ERROR')));
      }
    });
  }

  override onAlarmChanged(): void {
    if (this.writable) this.options.onWritable();
  }

  /** Returns the function that routes the message once it reaches the broker. Throws `INVALID_MESSAGE`. */
  protected prepareRouting(message: Message, _outbound: OutboundMessage): () => RoutingOutcome {
    return () => this.socket.vhost.route(message);
  }

  protected override cleanUp(): void {
    super.cleanUp();
    const unconfirmed = [...this.#unconfirmed];
    this.#unconfirmed.clear();
    for (const { sink } of unconfirmed) sink.onOutcome('unknown', this.closedError);
  }

  protected closeOnBroker(): void {
    this.#closedOnBroker = true;
    this.socket.vhost.directReplyHandlers.delete(this.#replyAddress);
  }

  #withReplyAddress(outbound: OutboundMessage): OutboundMessage {
    const { body, properties, mandatory } = outbound;
    if (properties.replyTo !== DIRECT_REPLY_TO) return outbound;
    if (this.replyTo) return { body, mandatory, properties: { ...properties, replyTo: this.#replyAddress } };
    const problem = `replyTo is ${DIRECT_REPLY_TO}, which this channel must consume first`;
    throw new AmqpError('INVALID_MESSAGE', `Cannot publish the message: ${problem}`);
  }

  #checkUserId(userId: string | undefined): void {
    const { username } = this.socket.options;
    if (userId === undefined || userId === username) return;
    throw brokerError(
      'PRECONDITION_FAILED',
      `user_id property set to '${userId}' but authenticated user was '${username}'`,
    );
  }

  #reportOutcome(message: Message, outcome: RoutingOutcome, sink: OutcomeSink): void {
    const wasWritable = this.writable;
    this.#unconfirmedBytes -= memoryBytesOf(message);
    const becameWritable = !wasWritable && this.writable;
    sink.onOutcome(outcome, errorForOutcome(outcome));
    if (becameWritable && this.writable) this.options.onWritable();
  }
}

/**
 * Whether the runtime published this for its own purposes: the permission probe at startup, a copy for a retry or dead
 * queue, a delayed message that isn't due yet, or the replay of a parked message.
 */
function isInternalPublish(
  vhost: VirtualHost,
  { exchange, routingKeys: [key], body }: Message,
  outbound: OutboundMessage,
): boolean {
  if (exchange !== '') return false;
  if (key === '') return body.length === 0;
  const { [HEADER.dueAt]: dueAt, [HEADER.attempt]: attempt } = outbound.properties.headers ?? {};
  if (dueAt !== undefined || attempt !== undefined) return true;
  const workQueue = RETRY_OR_DEAD_QUEUE.exec(key)?.[1];
  if (workQueue !== undefined && vhost.queues.has(workQueue)) return true;
  const deadQueue = vhost.queues.get(`${key}.dead`);
  const replaying = deadQueue instanceof Queue && deadQueue.browsers.size > 0;
  return replaying && outbound.properties.headers?.[HEADER.exchange] !== undefined;
}

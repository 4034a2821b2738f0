import { AmqpError, asAmqpError } from '../../core/errors.js';
import type { OutboundProperties } from '../../core/message.js';
import type { IncomingMessage, Reply } from '../message/handler-call.js';
import { DEFAULT_TIMEOUT_MS } from '../message/message-factory.js';
import type { Done, OutgoingMessage, Send } from '../message/outgoing-message.js';
import type { Environment } from '../pipeline/environment.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { PendingPublish } from '../publishing/pending-publish.js';
import { PublishBuffer, UNBOUNDED, type BufferOptions } from '../publishing/publish-buffer.js';
import type { Supervisor } from '../topology/supervisor.js';
import { isDirectReplyTo, parseReplyAddress } from './reply-address.js';
import { ReplyWriter, type ReplyFormat, type SendReply } from './reply-writer.js';

/** Sends replies, through a buffer of their own. */
export class RpcServer {
  readonly buffer: PublishBuffer;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly pipeline: Pipeline,
    private readonly env: Environment,
    /** On the values of streams, which a handler can make faster than they leave. */
    private readonly bounds: BufferOptions,
  ) {
    this.buffer = new PublishBuffer(supervisor, env.changes, {
      ...UNBOUNDED,
      openSender: (connection, exchange, onWritable) => connection.openSender({ exchange, onWritable, replies: true }),
    });
  }

  /** `name` names the handler in logs. For `acks`, see `Reply`. */
  openReply(name: string, request: IncomingMessage, format: ReplyFormat, acks = false): Reply {
    return new ReplyWriter(name, request, format, acks, this.#send, this.env.log);
  }

  readonly #send: SendReply = (request, content, last, done) => {
    const { messages, bytes } = this.buffer.held;
    if (!last && (messages >= this.bounds.maxMessages || bytes >= this.bounds.maxBytes)) {
      const problem = `${messages} replies wait to be sent; slow the stream, or raise publishBuffer`;
      return done(new AmqpError('BUFFER_FULL', problem));
    }
    let reply: OutgoingMessage;
    try {
      reply = this.env.messages.reply(request, content, last ? this.#enqueueLast : this.#enqueue);
    } catch (error) {
      return done(asAmqpError(error, 'INVALID_MESSAGE'));
    }
    this.pipeline.send(reply, done);
  };

  /** Only the last reply is resent after a lost connection, since a caller would take a repeated value for a new one. */
  readonly #enqueueLast: Send = (reply, done) => this.#enqueue(reply, done, true);

  readonly #enqueue = (reply: OutgoingMessage, done: Done, resendable = false): void => {
    const { routingKey: replyTo } = reply;
    // A direct reply is never mandatory: RabbitMQ 3.13 returns even one that it delivered.
    const mandatory = !isDirectReplyTo(replyTo);
    const onSettled = mandatory && replyTo.includes('/') ? this.#orToExchange(reply, resendable, done) : done;
    const pending = PendingPublish.of(reply, this.env.messages, mandatory, resendable, onSettled);
    pending.properties = exactPropertiesOf(reply);
    this.buffer.send(pending, DEFAULT_TIMEOUT_MS);
  };

  /**
   * `a/b` may be a queue's name, or an exchange and a key. The reply goes to the queue first, and to the exchange if the
   * broker returns it. That needs no permission to look queues up, and no cache that callers could fill.
   */
  #orToExchange(reply: OutgoingMessage, resendable: boolean, done: Done): Done {
    const body = this.env.messages.encode(reply);
    return (error) => {
      const hasExchanges = this.supervisor.connection?.topology !== undefined;
      const address = error?.code === 'UNROUTABLE' && hasExchanges ? parseReplyAddress(reply.routingKey) : undefined;
      if (address === undefined) return done(error);
      const { exchange, routingKey } = address;
      const [properties, mandatory] = [exactPropertiesOf(reply), !isDirectReplyTo(routingKey)];
      const pending = new PendingPublish(exchange, routingKey, body, properties, mandatory, resendable, done);
      pending.size += reply.headerBytes;
      this.buffer.send(pending, DEFAULT_TIMEOUT_MS);
    };
  }
}

/** Some clients use bytes that aren't text as their correlation id. */
function exactPropertiesOf({ properties, request }: OutgoingMessage): OutboundProperties {
  if (!properties.correlationId?.includes('\ufffd')) return properties;
  return { ...properties, correlationId: request?.delivery.exactProperties().correlationId };
}

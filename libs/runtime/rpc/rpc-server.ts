import { AmqpError, asAmqpError } from '../../core/errors.js';
import type { IncomingMessage, Reply } from '../message/handler-call.js';
import { DEFAULT_TIMEOUT_MS } from '../message/message-factory.js';
import type { Done, OutgoingMessage, Send } from '../message/outgoing-message.js';
import type { Environment } from '../pipeline/environment.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { PendingPublish } from '../publishing/pending-publish.js';
import { PublishBuffer, UNBOUNDED, type BufferOptions } from '../publishing/publish-buffer.js';
import type { Supervisor } from '../topology/supervisor.js';
import { ReplyWriter, type ReplyFormat, type SendReply } from './reply-writer.js';

/** Sends replies, through a buffer of their own. */
export class RpcServer {
  readonly buffer: PublishBuffer;

  constructor(
    supervisor: Supervisor,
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
    // Never mandatory: RabbitMQ 3.13 returns even a direct reply that it delivered.
    const pending = PendingPublish.of(reply, this.env.messages, false, resendable, done);
    // Some clients use bytes that aren't text as their id.
    if (reply.properties.correlationId?.includes('\ufffd'))
      pending.properties.correlationId = reply.request?.delivery.exactProperties().correlationId;
    this.buffer.send(pending, DEFAULT_TIMEOUT_MS);
  };
}

import { randomBytes } from 'node:crypto';
import type { DriverConnection, Sender } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import type { Contract } from '../message/contract.js';
import { invalidMessage, refused } from '../message/errors.js';
import { addressOf } from '../message/message-factory.js';
import type { Done, Hold, OutgoingMessage, ReplyObserver, Send } from '../message/outgoing-message.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { PublishBuffer, type BufferOptions } from '../publishing/publish-buffer.js';
import { onAbort } from '../support/abort.js';
import { Deadlines } from '../support/deadlines.js';
import type { Supervisor } from '../topology/supervisor.js';
import { PendingRequest, type ReplyReader } from './pending-request.js';
import { openRequestSender } from './request-sender.js';

const MAP_LIFETIME = 1_024;

/** Sends requests and matches their replies. A reply that is late, repeated or for no one is ignored. */
export class RpcClient {
  readonly buffer: PublishBuffer;

  /** By correlation id. */
  #requests = new Map<string, PendingRequest>();
  readonly #deadlines = new Deadlines();
  readonly #prefix = `${randomBytes(9).toString('base64url')}.`;
  #ids = 0;
  #started = 0;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly pipeline: Pipeline,
    private readonly env: Environment,
    private readonly bounds: BufferOptions,
  ) {
    this.buffer = new PublishBuffer(supervisor, env.changes, {
      ...bounds,
      openSender: (connection, exchange, onWritable) => this.#openSender(connection, exchange, onWritable),
      inUse: (sender) => this.#sentOn(sender).length > 0,
    });
  }

  /** How many requests await a reply. */
  get pending(): number {
    return this.#requests.size;
  }

  newId(): string {
    return this.#prefix + (this.#ids++).toString(36);
  }

  /**
   * `to` is an exchange or a contract. `id` wins over `options.correlationId`.
   * Returns a function that stops waiting. Never throws.
   */
  request(
    to: string | Contract,
    routingKey: string,
    payload: unknown,
    options: PublishOptions | undefined,
    reader: ReplyReader,
    observer: ReplyObserver,
    id = options?.correlationId ?? this.newId(),
  ): () => void {
    let message: OutgoingMessage;
    try {
      const transmit: Send = (request, done) => this.#start(id, request, reader, done);
      message = this.env.messages.create('request', to, routingKey, payload, options, transmit);
      reader.prepare?.(message, options);
    } catch (thrown) {
      observer.error(this.pipeline.refuse('request', addressOf(to, routingKey), thrown));
      return () => undefined;
    }
    message.properties.correlationId = id;
    message.replies = observer;
    this.pipeline.send(message, (error) => (error ? message.replies?.error(error) : message.replies?.complete()));
    return () => {
      // By now the id may be another request's.
      const request = this.#requests.get(id);
      if (request?.message === message) request.end();
    };
  }

  /** Fails every request with `CLOSED`, and leaves no timer. */
  abandonAll(): void {
    for (const request of [...this.#requests.values()]) {
      request.end(
        new AmqpError('CLOSED', `The app shut down before the request to ${request.destination} was answered`),
      );
    }
    this.#deadlines.expireAll();
  }

  /** The request is registered before it is sent, since a reply can come before the confirm. */
  #start(id: string, message: OutgoingMessage, reader: ReplyReader, done: Done): void {
    const { publishing } = this.supervisor;
    const request = new PendingRequest(id, message, reader, publishing, this.env.messages, this.#forget, done);
    const { signal } = message.options;
    const { maxMessages } = this.bounds;
    if (signal?.aborted) return request.abort(signal.reason);
    if (this.#requests.has(id)) {
      const problem = 'another request with the same correlationId still awaits its reply';
      return request.end(refused(request.destination, invalidMessage(problem)));
    }
    if (this.#requests.size >= maxMessages) {
      const problem = `${maxMessages} requests await replies; raise publishBuffer.maxMessages`;
      return request.end(new AmqpError('BUFFER_FULL', problem));
    }
    // V8 links each table that a Map outgrows to the next. If one is old, the chain keeps ended requests from being freed.
    if (this.#started++ % MAP_LIFETIME === 0 && this.pending < MAP_LIFETIME) this.#requests = new Map(this.#requests);
    this.#requests.set(id, request);
    if (!publishing.ended) this.#deadlines.set(request, request.timeoutMs);
    if (signal) request.unlisten = onAbort(signal, () => request.abort(signal.reason));
    if (message.hold && !publishing.ended) this.#sendWhenReleased(request, message.hold);
    else this.buffer.send(request.publish, undefined);
  }

  readonly #forget = (request: PendingRequest): void => {
    if (this.#requests.get(request.id) === request) this.#requests.delete(request.id);
    this.#deadlines.clear(request);
  };

  /** Requests keep no order, so one that is held waits outside the buffer, where it holds up no other. */
  #sendWhenReleased(request: PendingRequest, hold: Hold): void {
    const send = (): void => {
      request.message.hold = undefined;
      if (request.open) this.buffer.send(request.publish, undefined);
    };
    hold.released.then(send, (error: AmqpError) => request.end(error));
  }

  async #openSender(connection: DriverConnection, exchange: string, onWritable: () => void): Promise<Sender> {
    const onReply = (reply: InboundMessage) => this.#onReply(reply);
    const sender = await openRequestSender(connection, { exchange, onWritable, onReply });
    void sender.closed.then(async (error) => {
      // Lets the send queue react first: if one request caused the close, it gives that one its own error.
      await Promise.resolve();
      for (const request of this.#sentOn(sender)) request.failOnLostSender(error);
    });
    return sender;
  }

  #onReply(reply: InboundMessage): void {
    const request = this.#requests.get(reply.properties.correlationId ?? '');
    request?.onReply(reply);
    if (request?.open) this.#deadlines.set(request, request.timeoutMs);
  }

  #sentOn(sender: Sender): PendingRequest[] {
    return [...this.#requests.values()].filter((request) => request.sender === sender);
  }
}

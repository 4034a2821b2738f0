import { randomBytes } from 'node:crypto';
import type { DriverConnection, Sender } from '../../core/driver.js';
import { AmqpError, messageOf, wrapError } from '../../core/errors.js';
import type { InboundMessage, MessageProperties } from '../../core/message.js';
import type { Observation } from '../middleware/tracing.js';
import type { Environment } from '../pipeline/environment.js';
import { troubleOf } from '../publishing/failures.js';
import { PendingPublish, type SendListener } from '../publishing/pending-publish.js';
import { PublishBuffer, type BufferOptions, type PublishLine } from '../publishing/publish-buffer.js';
import { onAbort } from '../support/abort.js';
import { Deadlines, Expiring } from '../support/deadlines.js';
import { openRequestSender } from './request-sender.js';

export interface Request {
  /** From `Calls.newId`. */
  readonly id: string;
  readonly exchange: string;
  readonly routingKey: string;
  readonly body: Uint8Array | string;
  /** The call adds `correlationId`, `replyTo` and `expiration`. */
  readonly properties: MessageProperties;
  /** For the first reply, and again for each further one. */
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
}

/** Gives replies their meaning. Neither method may throw. */
export interface CallListener {
  /** Calls `call.end()` at the last reply. */
  onReply(reply: InboundMessage, call: Call): void;
  /** The call has ended without its last reply. */
  onFailure(error: AmqpError): void;
}

/** One request and the wait for its replies. */
export class Call extends Expiring implements SendListener {
  readonly message: PendingPublish;
  /** Where the replies will come. */
  sender: Sender | undefined;
  unlisten: (() => void) | undefined;
  observation: Observation | undefined;

  constructor(
    private readonly calls: Calls,
    readonly request: Request,
    public listener: CallListener,
  ) {
    super();
    const { id, exchange, routingKey, body, properties } = request;
    properties.correlationId = id;
    // Never resent: the server may have run it.
    this.message = new PendingPublish(exchange, routingKey, body, properties, true, false, this);
  }

  /** It has a deadline for as long as it awaits a reply. */
  get open(): boolean {
    return this.line !== undefined;
  }

  /** `observation` ends with the call, and the listener hears of it in the caller's context. */
  observe(observation: Observation): void {
    const { listener } = this;
    this.observation = observation;
    this.listener = {
      onReply: (reply) => observation.run(() => listener.onReply(reply, this)),
      onFailure: (error) => observation.run(() => listener.onFailure(error)),
    };
  }

  /** Later replies are ignored. False if it had ended before. */
  end(): boolean {
    return this.calls.remove(this);
  }

  fail(error: AmqpError): void {
    this.observation?.fail(error);
    if (this.end()) this.listener.onFailure(error);
  }

  failOnUnreadable(cause: unknown): void {
    const message = `The reply from ${this.message.destination} is unreadable: ${messageOf(cause)}`;
    this.fail(wrapError('INVALID_MESSAGE', message, cause));
  }

  onSending(sender: Sender): void {
    const { properties } = this.request;
    this.sender = sender;
    properties.replyTo = sender.replyTo;
    // The request leaves the queue when its caller stops waiting.
    properties.expiration = String(Math.max(1, Math.ceil(this.dueAt - performance.now())));
  }

  onSettled(error: AmqpError | undefined): void {
    if (error === undefined) return;
    const { message, cause } = error;
    if (error.code === 'OUTCOME_UNKNOWN') return this.lose(cause instanceof AmqpError ? cause : error);
    if (error.code !== 'UNROUTABLE') return this.fail(this.calls.ended ? wrapError('CLOSED', message, error) : error);
    this.fail(
      wrapError('UNROUTABLE', `No queue takes requests to ${this.message.destination}; is its server deployed?`, cause),
    );
  }

  lose(cause: AmqpError | undefined): void {
    const what = `The request to ${this.message.destination} may have run, but its reply can't come`;
    this.fail(
      cause
        ? wrapError('CONNECTION_LOST', `${what}: ${cause.message}`, cause)
        : new AmqpError('CLOSED', `${what}: the connection was closed`),
    );
  }

  expire(): void {
    const { link } = this.calls.outbox.line;
    const what = this.sender ? 'got no reply' : 'could not be sent';
    const message = `The request to ${this.message.destination} ${what} within ${this.request.timeoutMs} ms${troubleOf(link)}`;
    this.fail(new AmqpError('RPC_TIMEOUT', message, { cause: link.error }));
  }

  abort(reason: unknown): void {
    const [code, when] = this.sender ? (['OUTCOME_UNKNOWN', 'after'] as const) : (['NOT_SENT', 'before'] as const);
    const message = `The request to ${this.message.destination} was aborted ${when} it was sent`;
    this.fail(new AmqpError(code, message, { cause: reason }));
  }
}

/** The calls in flight. A reply that is late, repeated or for no one finds no call, and harms none. */
export class Calls {
  readonly outbox: PublishBuffer;

  readonly #calls = new Map<string, Call>();
  readonly #deadlines = new Deadlines();
  readonly #prefix = `${randomBytes(9).toString('base64url')}.`;
  #count = 0;

  constructor(
    line: PublishLine,
    private readonly env: Environment,
    private readonly bounds: BufferOptions,
  ) {
    this.outbox = new PublishBuffer(line, env.changes, {
      ...bounds,
      openSender: (connection, exchange, onWritable) => this.#openSender(connection, exchange, onWritable),
      inUse: (sender) => this.#on(sender).length > 0,
    });
  }

  get size(): number {
    return this.#calls.size;
  }

  get ended(): boolean {
    return this.outbox.line.link.ended;
  }

  newId(): string {
    return this.#prefix + (this.#count++).toString(36);
  }

  /** The call is registered before it is sent, since a reply can beat the confirm. */
  start(request: Request, listener: CallListener): Call {
    const call = new Call(this, request, listener);
    const { exchange, routingKey, properties, signal } = request;
    const { observer } = this.env;
    if (observer !== undefined) call.observe(observer.send('request', exchange, routingKey, properties));
    this.#calls.set(request.id, call);
    if (signal?.aborted) {
      call.abort(signal.reason);
    } else if (this.#calls.size > this.bounds.maxMessages) {
      call.fail(
        new AmqpError(
          'BUFFER_FULL',
          `${this.bounds.maxMessages} requests await replies; raise publishBuffer.maxMessages`,
        ),
      );
    } else {
      if (!this.ended) this.#deadlines.set(call, request.timeoutMs);
      if (signal) call.unlisten = onAbort(signal, () => call.abort(signal.reason));
      this.outbox.send(call.message, undefined);
    }
    return call;
  }

  remove(call: Call): boolean {
    if (!this.#calls.delete(call.request.id)) return false;
    this.#deadlines.clear(call);
    call.unlisten?.();
    call.message.lane?.withdraw(call.message, undefined);
    call.observation?.end();
    return true;
  }

  /** Fails every call with `CLOSED`, and leaves no timer. */
  abandonAll(): void {
    for (const call of [...this.#calls.values()]) {
      call.fail(
        new AmqpError('CLOSED', `The app shut down before the request to ${call.message.destination} was answered`),
      );
    }
    this.#deadlines.expireAll();
  }

  async #openSender(connection: DriverConnection, exchange: string, onWritable: () => void): Promise<Sender> {
    const sender = await openRequestSender(connection, {
      exchange,
      onWritable,
      onReply: (reply) => this.#onReply(reply),
    });
    void sender.closed.then(async (error) => {
      // The lane goes first: it knows if one request was the cause, and gives that one its own error.
      await Promise.resolve();
      for (const call of this.#on(sender)) call.lose(error);
    });
    return sender;
  }

  #onReply(reply: InboundMessage): void {
    const call = this.#calls.get(reply.properties.correlationId ?? '');
    if (call === undefined) return;
    call.listener.onReply(reply, call);
    if (call.open) this.#deadlines.set(call, call.request.timeoutMs);
  }

  #on(sender: Sender): Call[] {
    return [...this.#calls.values()].filter((call) => call.sender === sender);
  }
}

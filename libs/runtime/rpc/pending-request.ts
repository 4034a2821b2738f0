import type { Sender } from '../../core/driver.js';
import { AmqpError, messageOf, wrapError } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import { troubleOf, type ManagedConnection } from '../connection/managed-connection.js';
import { DEFAULT_TIMEOUT_MS, type MessageFactory } from '../message/message-factory.js';
import type { Done, OutgoingMessage } from '../message/outgoing-message.js';
import type { PublishOptions } from '../options/publish-options.js';
import { PendingPublish } from '../publishing/pending-publish.js';
import { Expiring } from '../support/deadlines.js';

/** The caller's side of one wire format. */
export interface ReplyReader {
  /** If set, the request expires in its queue after this long, even though its caller still waits. */
  readonly expirationMs?: number;
  /** Adds what the format needs to the request, or throws. */
  prepare?(request: OutgoingMessage, given: PublishOptions | undefined): void;
  /** Passes the reply's value to `request.emit`, or to `request.endWith` if it is the last. Must not throw. */
  read(reply: InboundMessage, request: PendingRequest): void;
}

/** One request, and the wait for its replies. */
export class PendingRequest extends Expiring {
  readonly publish: PendingPublish;
  readonly timeoutMs: number;
  /** Set once it has been sent: where the replies will come. */
  sender: Sender | undefined;
  open = true;
  unlisten: (() => void) | undefined;

  constructor(
    readonly id: string,
    readonly message: OutgoingMessage,
    private readonly reader: ReplyReader,
    private readonly managed: ManagedConnection,
    factory: MessageFactory,
    private readonly forget: (request: PendingRequest) => void,
    private readonly done: Done,
  ) {
    super();
    this.timeoutMs = message.options.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    // Never resent, since the server may have run it.
    this.publish = PendingPublish.of(message, factory, true, false, (error) => error && this.#onSendFailed(error));
    this.publish.onSending = (sender) => {
      this.sender = sender;
      message.properties.replyTo = sender.replyTo;
      // The request leaves the queue when its caller stops waiting.
      const leftMs = Math.max(1, Math.ceil(this.dueAt - performance.now()));
      message.properties.expiration = String(Math.min(leftMs, reader.expirationMs ?? leftMs));
    };
  }

  get destination(): string {
    return this.publish.destination;
  }

  onReply(reply: InboundMessage): void {
    this.reader.read(reply, this);
  }

  emit(value: unknown): void {
    if (this.open) this.message.replies?.next(value);
  }

  /** The first call wins, and later replies are ignored. */
  end(error?: AmqpError): void {
    if (this.#close()) this.done(error);
  }

  /** The request is over before its caller gets the value, so the caller can reuse its place and its id at once. */
  endWith(value: unknown): void {
    if (!this.#close()) return;
    this.message.replies?.next(value);
    this.done(undefined);
  }

  failOnUnreadable(cause: unknown): void {
    this.end(
      wrapError('INVALID_MESSAGE', `The reply from ${this.destination} is unreadable: ${messageOf(cause)}`, cause),
    );
  }

  /** Its sender has closed, with `cause` unless we closed it. */
  failOnLostSender(cause: AmqpError | undefined): void {
    const what = `The request to ${this.destination} may have run, but its reply can't come`;
    this.end(
      cause
        ? wrapError('CONNECTION_LOST', `${what}: ${cause.message}`, cause)
        : new AmqpError('CLOSED', `${what}: the connection was closed`),
    );
  }

  expire(): void {
    const { hold } = this.message;
    const what = hold ? `was not sent: ${hold.by} gave no answer` : this.sender ? 'got no reply' : 'could not be sent';
    const message = `The request to ${this.destination} ${what} within ${this.timeoutMs} ms${troubleOf(this.managed)}`;
    this.end(new AmqpError('RPC_TIMEOUT', message, { cause: this.managed.error }));
  }

  abort(cause: unknown): void {
    const [code, when] = this.sender ? (['OUTCOME_UNKNOWN', 'after'] as const) : (['NOT_SENT', 'before'] as const);
    this.end(new AmqpError(code, `The request to ${this.destination} was aborted ${when} it was sent`, { cause }));
  }

  #close(): boolean {
    if (!this.open) return false;
    this.open = false;
    this.unlisten?.();
    this.publish.queue?.withdraw(this.publish, undefined);
    this.forget(this);
    return true;
  }

  #onSendFailed(error: AmqpError): void {
    const { code, message, cause } = error;
    if (code === 'OUTCOME_UNKNOWN') return this.failOnLostSender(cause instanceof AmqpError ? cause : error);
    if (code !== 'UNROUTABLE') return this.end(this.managed.ended ? wrapError('CLOSED', message, error) : error);
    this.end(wrapError(code, `No queue takes requests to ${this.destination}; is its server deployed?`, cause));
  }
}

import type { Driver } from '../../core/driver.js';
import { AmqpError, unsupported } from '../../core/errors.js';
import type { MessageProperties } from '../../core/message.js';
import { troubleOf } from '../connection/managed-connection.js';
import type { Contract } from '../message/contract.js';
import { invalidMessage } from '../message/errors.js';
import { addressOf, DEFAULT_TIMEOUT_MS } from '../message/message-factory.js';
import type { Address, Done, OutgoingMessage, Send } from '../message/outgoing-message.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { PendingPublish } from './pending-publish.js';
import type { PublishBuffer } from './publish-buffer.js';
import { StreamTargets } from './stream-targets.js';

/** The broker has taken responsibility for the message. */
export interface PublishConfirm {
  /** The `messageId` option, or the one that was filled in. */
  readonly messageId: string;
  readonly exchange: string;
  readonly routingKey: string;
}

/** Exactly one of `resolve` and `reject` is called, perhaps from within `publish`. */
export interface PublishListener {
  resolve(confirm: PublishConfirm): void;
  reject(error: AmqpError): void;
  /** With this, a message that finds the buffer full waits for room, within its deadline. `wait` never rejects. */
  onWaiting?(wait: Promise<void>): void;
}

/** A message that has passed the extensions and been encoded. */
export interface EncodedMessage extends Address {
  readonly body: Uint8Array | string;
  readonly properties: MessageProperties;
  readonly mandatory: boolean;
  readonly partitionKey: string | undefined;
}

/** Sends the app's own publishes. */
export class Publisher {
  readonly #resend: boolean;
  readonly #targets = new StreamTargets();

  constructor(
    readonly buffer: PublishBuffer,
    private readonly unbounded: PublishBuffer,
    private readonly pipeline: Pipeline,
    private readonly env: Environment,
    private readonly driver: Driver,
  ) {
    this.#resend = env.options.resendUnconfirmed ?? true;
  }

  /** `to` is an exchange or a contract. Never throws. */
  publish(
    to: string | Contract,
    routingKey: string,
    payload: unknown,
    options: PublishOptions | undefined,
    listener: PublishListener,
  ): void {
    const transmit: Send = listener.onWaiting
      ? (message, done) => this.#enqueue(message, done, listener)
      : this.#enqueue;
    let message: OutgoingMessage;
    try {
      message = this.env.messages.create('send', to, routingKey, payload, options, transmit);
      this.#checkStreamOptions(message.options);
    } catch (thrown) {
      return this.#fail(this.pipeline.refuse('send', addressOf(to, routingKey), thrown), listener);
    }
    this.pipeline.send(message, (error) => (error ? this.#fail(error, listener) : this.#confirm(message, listener)));
  }

  /** As `publish`, but the message ends in `transmit`, which keeps it for `sendEncoded`. Never throws. */
  divert(
    to: string | Contract,
    routingKey: string,
    payload: unknown,
    options: PublishOptions | undefined,
    transmit: Send,
    done: Done,
  ): void {
    let message: OutgoingMessage;
    try {
      message = this.env.messages.create('send', to, routingKey, payload, options, transmit);
      this.#checkStreamOptions(message.options);
    } catch (thrown) {
      return done(this.pipeline.refuse('send', addressOf(to, routingKey), thrown));
    }
    this.pipeline.send(message, done);
  }

  /**
   * Sends a message that passes no extension again. It is resent after a lost connection, and takes no room in the
   * publish buffer, so the caller must bound these. Never throws.
   */
  sendEncoded(message: EncodedMessage, timeoutMs: number, signal: AbortSignal, done: Done): void {
    const { exchange, routingKey, body, properties, mandatory, partitionKey } = message;
    const pending = new PendingPublish(exchange, routingKey, body, properties, mandatory, true, (error) => {
      this.env.events.emit('published', error);
      done(error);
    });
    if (this.driver.streamsOnly) this.#setStreamTarget(pending, { partitionKey });
    this.unbounded.send(pending, timeoutMs, signal);
  }

  /** Waits for a connection as long as a publish would. */
  async lastPublishingId(stream: string, producer: string): Promise<bigint> {
    if (!this.driver.streamsOnly) throw this.#needsStreamDriver('lastPublishingId()');
    const { supervisor } = this.buffer;
    const { publishing } = supervisor;
    const timeoutMs = this.env.options.defaults?.publish?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
    const isDecided = () => supervisor.connection !== undefined || publishing.ended;
    const ask = () => supervisor.connection?.lastPublishingId?.(stream, producer);
    const id = await this.env.changes.when(isDecided, timeoutMs, ask);
    if (id !== undefined) return id;
    const message = `Can't read the last publishing id of '${producer}'${troubleOf(publishing)}`;
    throw new AmqpError(publishing.ended ? 'CLOSED' : 'TIMEOUT', message, { cause: publishing.error });
  }

  /** For a failure that no caller awaited or subscribed to. */
  readonly reportUnobserved = (error: unknown): void => void this.env.events.emit('unobserved', 'publish', error);

  readonly #enqueue = (message: OutgoingMessage, done: Done, waiter?: PublishListener): void => {
    const { mandatory = true, timeoutMs = DEFAULT_TIMEOUT_MS, signal } = message.options;
    const pending = PendingPublish.of(message, this.env.messages, mandatory, this.#resend, done);
    pending.hold = message.hold;
    if (this.driver.streamsOnly) this.#setStreamTarget(pending, message.options);
    if (waiter && this.buffer.mustWaitForRoom(pending, signal))
      waiter.onWaiting?.(this.buffer.sendWhenItFits(pending, timeoutMs, signal));
    else this.buffer.send(pending, timeoutMs, signal);
  };

  #confirm({ properties, exchange, routingKey }: OutgoingMessage, listener: PublishListener): void {
    this.env.events.emit('published', undefined);
    listener.resolve({ messageId: properties.messageId as string, exchange, routingKey });
  }

  #fail(error: AmqpError, listener: PublishListener): void {
    this.env.events.emit('published', error);
    listener.reject(error);
  }

  #checkStreamOptions({ producer, publishingId, partitionKey }: PublishOptions): void {
    if ((producer ?? publishingId ?? partitionKey) === undefined) return;
    if (!this.driver.streamsOnly) throw this.#needsStreamDriver('producer, publishingId and partitionKey');
    if (publishingId !== undefined && producer === undefined) throw invalidMessage('publishingId needs a producer');
  }

  #setStreamTarget(message: PendingPublish, { producer, publishingId, partitionKey, messageId }: PublishOptions): void {
    if (message.exchange === '') message.target = this.#targets.of(message.routingKey, producer);
    message.publishingId = publishingId;
    // Each partition deduplicates by itself, so a replay must reach the same one, which a random message id wouldn't.
    message.partitionKey = partitionKey ?? messageId ?? publishingId?.toString();
  }

  #needsStreamDriver(what: string): AmqpError {
    return unsupported(`The ${this.driver.name} driver has no ${what}; use driver: rabbitStream()`);
  }
}

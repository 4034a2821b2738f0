import type { ConnectOptions } from '../../core/connect-options.js';
import type { Resource } from '../../core/driver.js';
import { AmqpError, messageOf } from '../../core/errors.js';
import { MIB } from '../../core/message.js';
import { ByteReader, malformed } from '../../wire/byte-reader.js';
import type { Protocol, Transport } from '../../wire/transport.js';
import { encodeNotice, EVENTS, Key, type Notice, type NoticeName, RESPONSE } from '../codec/commands.js';
import { FrameParser } from '../codec/frame-parser.js';
import { Calls } from './calls.js';
import { Handshake } from './handshake.js';
import { type Link, Links } from './link.js';
import type { Publisher } from './publisher.js';
import { Code } from './responses.js';
import type { Subscription } from './subscription.js';

/** The runtime waits for its own confirms before it closes, so a close has little left to wait for. */
const CLOSE_TIMEOUT_MS = 3_000;
/** The agreed frame size doesn't bind a chunk, which holds all that the leader took in one go. */
const MAX_CHUNK_BYTES = 1024 * MIB;

/** One connection to one node. */
export class Session implements Protocol, Resource {
  readonly opened: Promise<void>;
  readonly closed: Promise<AmqpError | undefined>;
  readonly calls: Calls;
  readonly handshake: Handshake;
  readonly publishers = new Links<Publisher>();
  readonly subscriptions = new Links<Subscription>();
  /** Called as it ends, before any publisher or subscription hears of it. */
  onEnding: ((error: AmqpError | undefined) => void) | undefined;

  readonly #parser = new FrameParser((buffer, start, end, owned) => this.#onFrame(buffer, start, end, owned), MIB);
  readonly #reader = new ByteReader();
  readonly #scheduled = new Set<Link>();
  #state: 'opening' | 'open' | 'closing' | 'ended' = 'opening';
  #resolveClosed!: (error: AmqpError | undefined) => void;
  #failOpening!: (error: AmqpError) => void;

  constructor(
    readonly transport: Transport,
    readonly options: ConnectOptions,
  ) {
    this.calls = new Calls(transport, (problem) => this.end(this.#lost(problem)));
    this.handshake = new Handshake(this.calls, transport, options);
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.opened = new Promise<void>((resolve, reject) => {
      this.#failOpening = reject;
      this.handshake.run().then(resolve, (error: AmqpError) => this.end(error));
    }).then(() => {
      if (this.#state === 'opening') this.#state = 'open';
      this.calls.timed = true;
      this.#parser.maxFrameBytes = MAX_CHUNK_BYTES;
    });
  }

  get stage(): string {
    return this.handshake.stage;
  }

  get open(): boolean {
    return this.#state === 'open';
  }

  notify<N extends NoticeName>(name: N, notice: Notice<N>): void {
    if (this.#state === 'ended') return;
    const frame = encodeNotice(name, notice);
    this.transport.writer().bytes(frame);
  }

  /** Has the link's `onFlush` called in this turn of the event loop. */
  schedule(link: Link): void {
    this.#scheduled.add(link);
    this.transport.requestFlush();
  }

  async close(): Promise<void> {
    if (this.open) {
      for (const publisher of this.publishers.values()) publisher.onFlush();
      this.#state = 'closing';
      const end = () => this.end(undefined);
      void this.closed.then(this.transport.deadline(CLOSE_TIMEOUT_MS, end));
      this.calls.make('close', { code: Code.ok, reason: 'OK' }, 'close the connection').then(end, end);
    }
    await this.closed;
  }

  /** Drops the socket. `undefined` is for a requested close, and any end of a closing session counts as one. */
  end(cause: AmqpError | undefined): void {
    if (this.#state === 'ended') return;
    const error = this.#state === 'closing' ? undefined : cause;
    const failure = error ?? new AmqpError('CLOSED', `The connection to ${this.options.endpoint.label} was closed`);
    this.#state = 'ended';
    this.transport.shutDown();
    this.#failOpening(failure);
    this.calls.end(failure);
    this.onEnding?.(error);
    for (const link of this.#links) link.end(error);
    this.#resolveClosed(error);
  }

  onData(buffer: Buffer, length: number): void {
    try {
      this.#parser.push(buffer, length);
    } catch (cause) {
      const hint = this.#state === 'opening' ? '. Is this the port of the stream plugin?' : '';
      const message = `${this.options.endpoint.label} broke the stream protocol: ${messageOf(cause)}${hint}`;
      this.end(new AmqpError('PROTOCOL_ERROR', message, { cause }));
    }
  }

  /** A link that is scheduled meanwhile has its turn too. */
  onFlush(): void {
    for (const link of this.#scheduled) {
      this.#scheduled.delete(link);
      link.onFlush();
    }
  }

  onDrain(): void {
    for (const publisher of this.publishers.values()) publisher.onDrain();
  }

  onLost(error: AmqpError): void {
    this.end(error);
  }

  get #links(): Link[] {
    return [...this.publishers.values(), ...this.subscriptions.values()];
  }

  #onFrame(buffer: Buffer, start: number, end: number, owned: boolean): void {
    if (this.#state === 'ended') return;
    const reader = this.#reader.over(buffer, start, end);
    const key = reader.uint16();
    const version = reader.uint16();
    // The broker uses a later version only with a client that has announced it.
    if (version !== 1) throw malformed(`a frame has the version ${version}`);
    switch (key) {
      case Key.deliver: {
        const subscription = this.subscriptions.get(reader.uint8());
        return subscription?.onChunk(owned ? buffer.subarray(reader.offset, end) : reader.bytes(reader.remaining));
      }
      case Key.publishConfirm:
        return this.publishers.get(reader.uint8())?.onConfirms(reader);
      case Key.publishError:
        return this.publishers.get(reader.uint8())?.onErrors(reader);
      case Key.consumerUpdate:
        return this.#onConsumerUpdate(reader);
      case Key.metadataUpdate: {
        const { stream } = EVENTS.metadataUpdate.read(reader);
        return this.#links.forEach((link) => link.stream === stream && link.onStreamGone());
      }
      case Key.tune:
        return this.handshake.onTune(EVENTS.tune.read(reader));
      case Key.close:
        return this.#onClose(reader);
      // Credit is answered only when it crossed the end of its subscription or of its turn.
      case RESPONSE | Key.credit:
      case Key.heartbeat:
        return;
      default:
        if (key < RESPONSE) throw malformed(`no command has the key 0x${key.toString(16)}`);
        return this.calls.onResponse(key, reader);
    }
  }

  #onConsumerUpdate(reader: ByteReader): void {
    const { correlation, id, active } = EVENTS.consumerUpdate.read(reader);
    const subscription = this.subscriptions.get(id);
    if (subscription) subscription.onUpdate(correlation, active !== 0);
    else this.notify('consumerUpdated', { correlation, code: Code.ok, from: 'none' });
  }

  #onClose(reader: ByteReader): void {
    const { correlation, code, reason } = EVENTS.close.read(reader);
    this.notify('closed', { correlation, code: Code.ok });
    this.end(this.#lost(`the broker closed it: ${reason}`, { replyCode: code, replyText: reason }));
  }

  #lost(reason: string, details = {}): AmqpError {
    const message = `Lost the connection to ${this.options.endpoint.label}: ${reason}`;
    return new AmqpError('CONNECTION_LOST', message, details);
  }
}

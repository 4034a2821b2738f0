import type { ConnectOptions } from '../../core/connect-options.js';
import { AmqpError, asAmqpError, messageOf, wrapError } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { Limits } from '../../core/message.js';
import { BaseProtocol } from '../../wire/base-protocol.js';
import { malformed, type ByteReader } from '../../wire/byte-reader.js';
import type { Cancel, Protocol, Transport } from '../../wire/transport.js';
import { FrameParser, type FrameHandler } from '../codec/frame-parser.js';
import { HEARTBEAT, PROTOCOL_HEADER } from '../codec/frames.js';
import type { Method } from '../codec/method-table.js';
import { decodeMethod, encodeMethod } from '../codec/methods.js';
import { Calls, timedOut } from './calls.js';
import { ProtocolChannel } from './channel.js';
import type { Context, Counters, Timeouts } from './context.js';
import { Handshake, type Tuning } from './handshake.js';
import { Pinger } from './pinger.js';
import { connectionError, FRAME_ERROR, GOODBYE, handshakeError } from './replies.js';

const HIGHEST_CHANNEL = 65_535;
/** With fewer channels than this, none is spent on pings, and only heartbeats tell of a dead connection. */
const MIN_CHANNELS_TO_PING = 16;

export interface SessionOptions {
  readonly timeouts: Timeouts;
  readonly onBlocked: ((reason: string | undefined) => void) | undefined;
}

/**
 * - `opening`: the handshake.
 * - `draining`: a close was asked for, and waits for the channels to close.
 * - `closing`: `connection.close` is sent.
 */
type State = 'opening' | 'open' | 'draining' | 'closing' | 'closed';

/** One connection's state: the handshake, channel 0, and the routing of frames to the other channels. */
export class Session extends BaseProtocol implements Protocol, Context, FrameHandler {
  readonly limits: Readonly<Limits>;
  readonly timeouts: Timeouts;
  readonly counters: Counters = {
    published: 0,
    confirmed: 0,
    nacked: 0,
    returned: 0,
    delivered: 0,
    acked: 0,
    rejected: 0,
  };
  serverProperties: FieldTable = {};
  tuning: Tuning = { channelMax: 0, frameMax: 0, heartbeat: 0 };
  frameMax = Infinity;
  blockedBy: string | undefined;
  closeRequested = false;

  readonly #label: string;
  readonly #vhost: string;
  readonly #onBlocked: SessionOptions['onBlocked'];
  readonly #parser: FrameParser;
  readonly #calls: Calls;
  readonly #channels = new Map<number, ProtocolChannel>();
  /** Holds the credentials, so it is dropped as soon as it is done. */
  #handshake: Handshake | undefined;
  /** Has the highest channel number to itself. */
  #pinger: Pinger | undefined;
  #state: State = 'opening';
  #lastNumber = 0;
  #overdueAnswers = 0;
  #failure: AmqpError | undefined;
  #cancelCloseDeadline: Cancel | undefined;

  constructor(transport: Transport, options: ConnectOptions, { timeouts, onBlocked }: SessionOptions) {
    super(transport);
    this.limits = options.limits;
    this.timeouts = timeouts;
    this.#label = options.endpoint.label;
    this.#vhost = options.endpoint.vhost;
    this.#onBlocked = onBlocked;
    this.#parser = new FrameParser(this, options.limits.maxHeaderBytes);
    this.#calls = new Calls(this, 0, {
      write: (frame) => this.#write(frame),
      onTimeout: (error) => this.#giveUpOnSecret(error),
    });
    this.#handshake = new Handshake(options);
    this.#write(PROTOCOL_HEADER);
  }

  get open(): boolean {
    return this.#state === 'open';
  }

  get stage(): string {
    return this.#handshake?.stage ?? 'finishing the handshake';
  }

  get channelCount(): number {
    return this.#channels.size;
  }

  async openChannel(): Promise<ProtocolChannel> {
    if (!this.open) throw this.#closedError();
    const number = this.#nextFreeNumber();
    const channel = new ProtocolChannel(this, number, () => this.#channels.delete(number));
    this.#channels.set(number, channel);
    await channel.call('channel.open');
    return channel;
  }

  /** Ends the connection when the broker is silent for 15 s outside an alarm. Call it before opening a channel. */
  watchSilence(): void {
    const highest = this.#highestNumber;
    if (highest < MIN_CHANNELS_TO_PING) return;
    this.#pinger = new Pinger(highest, (frame) => this.#write(frame));
    this.transport.watchSilence?.({
      ping: () => (this.open ? this.#pinger?.ping() : undefined),
      greeting: PROTOCOL_HEADER,
      isExcused: () => this.blockedBy !== undefined,
    });
  }

  async updateSecret(secret: string, reason: string): Promise<void> {
    if (!this.open) throw this.#closedError();
    await this.#calls.call('connection.update-secret', { newSecret: new TextEncoder().encode(secret), reason });
  }

  /** Closes the channels and then the connection, under one deadline. Never rejects; `closed` tells of a missed one. */
  async close(): Promise<void> {
    if (this.#state === 'open') {
      const { closeMs } = this.timeouts;
      this.#state = 'draining';
      this.closeRequested = true;
      this.#cancelCloseDeadline = this.transport.deadline(closeMs, () => {
        this.#end(timedOut(this, 'finish closing the connection', closeMs));
      });
      await Promise.all(Array.from(this.#channels.values(), (channel) => channel.close()));
      if (this.#state === 'draining') {
        this.#state = 'closing';
        this.#write(encodeMethod(0, 'connection.close', GOODBYE));
      }
    }
    await this.closed;
  }

  destroy(): void {
    this.#end(undefined);
  }

  /** A channel that fills the socket again goes to the back of the line, so that it can't starve the others. */
  onDrain(): void {
    for (const channel of [...this.#channels.values()]) {
      if (!channel.writable) continue;
      channel.onWritable?.();
      if (this.transport.congested && this.#channels.delete(channel.number))
        this.#channels.set(channel.number, channel);
    }
  }

  onLost(error: AmqpError): void {
    this.#end(error);
  }

  onData(buffer: Buffer, length: number): void {
    try {
      this.#parser.push(buffer, 0, length);
    } catch (cause) {
      if (this.#state === 'closed') return;
      const error = asAmqpError(cause, 'PROTOCOL_ERROR');
      if (error.code !== 'PROTOCOL_ERROR') return this.#end(error);
      this.#write(encodeMethod(0, 'connection.close', { replyCode: FRAME_ERROR, replyText: 'FRAME_ERROR' }));
      this.#end(wrapError('PROTOCOL_ERROR', `Cannot understand ${this.#label}: ${messageOf(error)}`, error));
    }
  }

  onMethod(number: number, payload: ByteReader): void {
    if (number === this.#pinger?.channel) this.#pinger.onMethod(decodeMethod(payload.uint32(), payload));
    else if (number !== 0) this.#channel(number)?.onMethod(payload);
    else if (this.#state !== 'closed') this.#onOwnMethod(decodeMethod(payload.uint32(), payload));
  }

  onHeader(number: number, payload: ByteReader, oversized: boolean): void {
    this.#channel(number)?.onHeader(payload, oversized);
  }

  onBody(number: number, payload: ByteReader, frameEnds: boolean): void {
    this.#channel(number)?.onBody(payload, frameEnds);
  }

  /** Frames that were on their way to a channel that has since closed are dropped. */
  #channel(number: number): ProtocolChannel | undefined {
    const channel = this.#channels.get(number);
    if (channel === undefined && (number === 0 || this.#state === 'opening')) {
      throw malformed(`a frame came on channel ${number}, where it has no place`);
    }
    return channel;
  }

  #onOwnMethod(method: Method): void {
    if (method.name === 'connection.close') {
      this.#write(encodeMethod(0, 'connection.close-ok', {}));
      const label = this.#label;
      return this.#end(this.#handshake ? handshakeError(label, this.#vhost, method) : connectionError(label, method));
    }
    if (this.#handshake !== undefined) return this.#shakeHands(this.#handshake, method);
    if (method.name === 'connection.blocked') return this.#setBlocked(method.reason);
    if (method.name === 'connection.unblocked') return this.#setBlocked(undefined);
    if (method.name === 'connection.close-ok' && this.#state === 'closing') return this.#end(undefined);
    if (method.name === 'connection.update-secret-ok' && this.#overdueAnswers > 0) this.#overdueAnswers--;
    else this.#calls.answer(method.name, method);
  }

  /** A blocked connection answers late. That must not end it, so the answer is skipped when it comes. */
  #giveUpOnSecret(error: AmqpError): void {
    this.#overdueAnswers++;
    this.#calls.failAll(error);
  }

  #shakeHands(handshake: Handshake, method: Method): void {
    const frames = handshake.answer(method);
    if (frames !== undefined) return frames.forEach((frame) => this.#write(frame));
    this.#handshake = undefined;
    this.#state = 'open';
    this.serverProperties = handshake.serverProperties;
    this.tuning = handshake.tuning;
    this.frameMax = this.tuning.frameMax || Infinity;
    this.transport.startHeartbeats(this.tuning.heartbeat * 1000, HEARTBEAT);
    this.settleOpened();
  }

  #setBlocked(reason: string | undefined): void {
    this.blockedBy = reason;
    try {
      this.#onBlocked?.(reason);
    } catch (error) {
      throw wrapError('CLOSED', 'The connection was closed because onBlocked threw', error);
    }
    if (reason === undefined) this.onDrain();
  }

  get #highestNumber(): number {
    return (this.tuning.channelMax || HIGHEST_CHANNEL) - (this.#pinger ? 1 : 0);
  }

  /** Numbers rotate, so that one is used again as late as possible. */
  #nextFreeNumber(): number {
    const highest = this.#highestNumber;
    if (this.#channels.size >= highest) {
      throw new AmqpError('RESOURCE_LOCKED', `Cannot open a channel: all ${highest} that channelMax allows are in use`);
    }
    do this.#lastNumber = (this.#lastNumber % highest) + 1;
    while (this.#channels.has(this.#lastNumber));
    return this.#lastNumber;
  }

  #write(frame: Uint8Array): void {
    this.transport.writer().bytes(frame);
    this.transport.commit();
  }

  #closedError(): AmqpError {
    const why = this.#failure === undefined ? '' : `. ${this.#failure.message}`;
    return wrapError('CLOSED', `The connection is closed${why}`, this.#failure);
  }

  #end(error: AmqpError | undefined): void {
    if (this.#state === 'closed') return;
    this.#state = 'closed';
    this.#failure = error;
    this.#cancelCloseDeadline?.();
    this.transport.shutDown();
    // All are severed before any reports, so that a sink of one channel can't find another still open.
    const reports = Array.from(this.#channels.values(), (channel) => channel.sever(error));
    this.#channels.clear();
    for (const report of reports) report();
    const cause = error ?? this.#closedError();
    this.#calls.failAll(cause);
    this.settleOpened(cause);
    this.resolveClosed(error);
  }
}

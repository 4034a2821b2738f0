import type { ConnectOptions } from '../../core/connect-options.js';
import { AmqpError, asAmqpError, messageOf, wrapError } from '../../core/errors.js';
import type { Limits } from '../../core/message.js';
import { BaseProtocol } from '../../wire/base-protocol.js';
import { malformed, type ByteReader } from '../../wire/byte-reader.js';
import type { Cancel, Protocol, Transport } from '../../wire/transport.js';
import type { Composite, Fields } from '../codec/composite-table.js';
import { readComposite, readDescriptor } from '../codec/composites.js';
import { FrameParser, type FrameHandler } from '../codec/frame-parser.js';
import * as frames from '../codec/frames.js';
import { conditionError, isContainerInUse } from './conditions.js';
import type { Context, Timeouts } from './context.js';
import { Handshake } from './handshake.js';
import { Session } from './session.js';

/** RabbitMQ's own. Larger frames would gain nothing, and need larger buffers. */
const LARGEST_FRAME = 128 * 1024;
const SMALLEST_FRAME = 512;
const HIGHEST_CHANNEL = 0xffff;
const DEFAULT_HEARTBEAT_SECONDS = 30;
/** A broker that sends a frame this often needs no pings. Azure Service Bus refuses a shorter time. */
const DEFAULT_IDLE_TIMEOUT_MS = 10_000;
const SHORTEST_BEAT_MS = 25;
/** RabbitMQ refuses an `open` by hanging up three seconds later. A hang-up before this is the network's. */
const SILENT_REFUSAL_MS = 2500;
/** Channels that links may not fill, so that there is always one for a session that must be alone. */
const SPARE_CHANNELS = 4;

export interface Greeting {
  readonly containerId: string;
  readonly hostname: string;
  readonly properties: Fields;
}

export interface Watcher {
  onDrain(): void;
  /** Called after the links have reported. */
  onEnd(error: AmqpError | undefined): void;
}

/** While `draining`, a requested close waits for the links. While `closing`, it waits for the broker's `close`. */
type State = 'opening' | 'open' | 'draining' | 'closing' | 'closed';

/** One connection's state: the handshake, the idle timeouts, and the routing of frames to sessions. */
export class Connection extends BaseProtocol implements Protocol, Context, FrameHandler {
  readonly limits: Readonly<Limits>;
  /** What the broker said of itself. */
  remoteProperties: Fields = {};
  remoteCapabilities: readonly string[] = [];
  maxFrameBytes = SMALLEST_FRAME;

  readonly #label: string;
  readonly #vhost: string;
  readonly #ours: Required<Pick<Composite<'open'>, 'maxFrameSize' | 'channelMax' | 'idleTimeOut'>>;
  readonly #heartbeatMs: number;
  readonly #parser: FrameParser;
  readonly #transfer = new frames.Transfer();
  readonly #disposition = new frames.Disposition();
  /** By our channel, and by the broker's. */
  readonly #sessions = new Map<number, Session>();
  readonly #incoming = new Map<number, Session>();
  readonly #watchers = new Set<Watcher>();
  /** Holds the credentials, so it is dropped as soon as it is done. */
  #handshake: Handshake | undefined;
  #state: State = 'opening';
  #channels = 0;
  #failure: AmqpError | undefined;
  #cancelBeat: Cancel | undefined;
  /** Whether our `open` has gone unanswered for `SILENT_REFUSAL_MS`. */
  #keptWaiting = false;
  #cancelDeadline: Cancel | undefined;

  constructor(
    transport: Transport,
    options: ConnectOptions,
    greeting: Greeting,
    readonly timeouts: Timeouts,
  ) {
    super(transport);
    this.limits = options.limits;
    this.#label = options.endpoint.label;
    this.#vhost = options.endpoint.vhost;
    this.#ours = {
      maxFrameSize: Math.min(options.frameMax ?? LARGEST_FRAME, LARGEST_FRAME),
      channelMax: options.channelMax ?? HIGHEST_CHANNEL,
      idleTimeOut: options.heartbeatSeconds === undefined ? DEFAULT_IDLE_TIMEOUT_MS : options.heartbeatSeconds * 1000,
    };
    this.#heartbeatMs = (options.heartbeatSeconds ?? DEFAULT_HEARTBEAT_SECONDS) * 1000;
    this.#parser = new FrameParser(this, LARGEST_FRAME);
    this.#handshake = new Handshake(options, {
      write: (body) => this.write(0, body),
      beginAmqp: () => {
        this.#parser.expectsHeader = true;
        this.#cancelDeadline = transport.deadline(SILENT_REFUSAL_MS, () => (this.#keptWaiting = true));
        transport.writer().bytes(frames.AMQP_HEADER);
        this.write(0, { kind: 'open', ...greeting, ...this.#ours, idleTimeOut: this.#ours.idleTimeOut || undefined });
      },
    });
    transport.writer().bytes(frames.SASL_HEADER);
  }

  get open(): boolean {
    return this.#state === 'open';
  }

  get stage(): string {
    return this.#handshake?.stage ?? 'finishing the handshake';
  }

  throwIfClosed(): void {
    if (!this.open) throw this.#failure ?? new AmqpError('CLOSED', 'The connection is closed');
  }

  /** For those without a link through which to hear of the connection. Returns the way to stop. */
  watch(watcher: Watcher): () => void {
    this.#watchers.add(watcher);
    return () => this.#watchers.delete(watcher);
  }

  /**
   * A session for a new link. An error can end a whole session, so links share one only when the channels run out,
   * and never with one that asked to be `alone`.
   */
  session({ alone = false } = {}): Session {
    this.throwIfClosed();
    const free = this.#channels - this.#sessions.size;
    if (!alone && free <= SPARE_CHANNELS) {
      const [emptiest] = [...this.#sessions.values()].filter((one) => one.hasRoom).sort((a, b) => a.size - b.size);
      if (emptiest !== undefined) return emptiest;
    }
    if (free === 0) {
      throw new AmqpError('RESOURCE_LOCKED', `Cannot begin a session: all ${this.#channels} channels are in use`);
    }
    let channel = 0;
    while (this.#sessions.has(channel)) channel++;
    const session = new Session(this, channel, alone);
    this.#sessions.set(channel, session);
    return session;
  }

  /** Closes the links and then the connection, under one deadline. Never rejects. */
  async close(): Promise<void> {
    if (this.#state === 'open') {
      this.#state = 'draining';
      this.#cancelDeadline = this.transport.deadline(this.timeouts.closeMs, () => this.destroy());
      await Promise.all(this.#links().map((link) => link.close()));
      if (this.#state === 'draining') {
        this.write(0, { kind: 'close' });
        this.#state = 'closing';
      }
    }
    await this.closed;
  }

  destroy(): void {
    this.#end(undefined);
  }

  write(channel: number, body: Composite): void {
    if (this.#state === 'closing' || this.#state === 'closed') return;
    frames.writeFrame(this.transport.writer(), channel, body);
    this.transport.commit();
  }

  /** A session that fills the socket again goes to the back of the line, so that it can't starve the others. */
  onDrain(): void {
    for (const session of [...this.#sessions.values()]) {
      if (this.transport.congested) return;
      for (const link of session.links()) link.resume();
      if (this.transport.congested && this.#sessions.delete(session.channel))
        this.#sessions.set(session.channel, session);
    }
    for (const watcher of this.#watchers) watcher.onDrain();
  }

  onLost(error: AmqpError): void {
    if (!this.#keptWaiting) return this.#end(error);
    const message =
      `The broker at ${this.#label} took the credentials and then hung up without a word. That is how RabbitMQ ` +
      `refuses access to vhost '${this.#vhost}': it is missing or down, or the user has no permissions on it`;
    this.#end(new AmqpError('ACCESS_REFUSED', message));
  }

  onData(buffer: Buffer, length: number): void {
    try {
      this.#parser.push(buffer, 0, length);
    } catch (cause) {
      const error = asAmqpError(cause, 'PROTOCOL_ERROR');
      if (error.code !== 'PROTOCOL_ERROR') return this.#end(error);
      if (this.#handshake === undefined) {
        this.write(0, { kind: 'close', error: { kind: 'error', condition: 'amqp:connection:framing-error' } });
      }
      this.#end(wrapError('PROTOCOL_ERROR', `Cannot understand ${this.#label}: ${messageOf(error)}`, error));
    }
  }

  onProtocolHeader(header: Buffer): void {
    this.#handshake?.checkHeader(header);
  }

  onFrame(channel: number, body: ByteReader): void {
    if (this.#state === 'closed') return;
    const code = readDescriptor(body);
    if (code === frames.TRANSFER) return this.#sessionOn(channel).onTransfer(this.#transfer.read(body), body);
    if (code === frames.DISPOSITION) return this.#sessionOn(channel).onDisposition(this.#disposition.read(body));

    const frame = readComposite(body, code);
    if (frame.kind === 'close') return this.#onClose(frame.error);
    if (this.#handshake !== undefined) {
      return frame.kind === 'open' && this.#handshake.loggedIn ? this.#onOpen(frame) : this.#handshake.onSasl(frame);
    }
    if (frame.kind === 'begin') {
      const begun = this.#sessions.get(frame.remoteChannel ?? -1);
      if (begun === undefined) throw malformed('the peer began a session of its own');
      this.#incoming.set(channel, begun);
    }
    const session = this.#sessionOn(channel);
    if (frame.kind === 'end') {
      this.#incoming.delete(channel);
      this.#sessions.delete(session.channel);
    }
    session.onFrame(frame);
  }

  #sessionOn(channel: number): Session {
    const session = this.#incoming.get(channel);
    if (session === undefined) throw malformed(`a frame came on channel ${channel}, which has no session`);
    return session;
  }

  #onOpen(open: Composite<'open'>): void {
    const { maxFrameSize = Infinity, channelMax = HIGHEST_CHANNEL, idleTimeOut, properties } = open;
    // A broker must open before it can close. With this it says that the reason follows.
    if (properties?.['amqp:connection-establishment-failed'] === true) return;
    if (maxFrameSize < SMALLEST_FRAME) throw malformed(`a max-frame-size of ${maxFrameSize} was offered`);
    this.#handshake = undefined;
    this.#cancelDeadline?.();
    this.#keptWaiting = false;
    this.#state = 'open';
    this.remoteProperties = properties ?? {};
    this.remoteCapabilities = open.offeredCapabilities ?? [];
    this.maxFrameBytes = Math.min(maxFrameSize, this.#ours.maxFrameSize);
    this.#channels = Math.min(channelMax, this.#ours.channelMax) + 1;
    // Section 2.4.5: each side has a timeout of its own. The transport watches ours, and beats often enough for that.
    const ours = this.#heartbeatMs;
    this.transport.startHeartbeats(ours, frames.EMPTY_FRAME);
    if (idleTimeOut && (ours === 0 || idleTimeOut < ours)) this.#beatEvery(Math.max(idleTimeOut / 2, SHORTEST_BEAT_MS));
    const asked = this.#ours.idleTimeOut;
    const keepsTalking = asked > 0 && asked <= DEFAULT_IDLE_TIMEOUT_MS;
    this.transport.watchSilence?.(keepsTalking ? {} : { ping: () => this.#ping(), greeting: frames.SASL_HEADER });
    this.settleOpened();
  }

  /** The protocol has no ping, but a broker answers a session's `begin` and `end`, also during an alarm. */
  #ping(): Promise<void> | undefined {
    if (!this.open || this.#channels - this.#sessions.size < 2) return undefined;
    const session = this.session({ alone: true });
    session.end();
    return new Promise((resolve) => (session.onEnded = resolve));
  }

  #beatEvery(ms: number): void {
    this.#cancelBeat = this.transport.deadline(Math.min(ms, 2 ** 31 - 1), () => {
      if (this.transport.bufferedBytes === 0) this.transport.writer().bytes(frames.EMPTY_FRAME);
      this.#beatEvery(ms);
    });
  }

  #onClose(error: Composite<'error'> | undefined): void {
    this.write(0, { kind: 'close' });
    const opening = this.#state === 'opening';
    const refused = isContainerInUse(error) ? 'the containerId' : `vhost '${this.#vhost}'`;
    const lead = `The broker at ${this.#label} ${opening ? `refused ${refused}` : 'closed the connection'}`;
    this.#end(conditionError(lead, error, opening ? 'CONNECT_FAILED' : 'CONNECTION_LOST'));
  }

  #links() {
    return [...this.#sessions.values()].flatMap((session) => session.links());
  }

  #end(cause: AmqpError | undefined): void {
    if (this.#state === 'closed') return;
    const error = this.#state === 'draining' || this.#state === 'closing' ? undefined : cause;
    this.#state = 'closed';
    this.#failure = error;
    this.#cancelBeat?.();
    this.#cancelDeadline?.();
    this.transport.shutDown();
    // All are severed before any reports, so that a sink of one link can't find another still open.
    const reports = this.#links().map((link) => link.sever(error));
    this.#sessions.clear();
    this.#incoming.clear();
    for (const report of reports) report();
    for (const watcher of this.#watchers) watcher.onEnd(error);
    this.settleOpened(error ?? new AmqpError('CLOSED', 'The connection is closed'));
    this.resolveClosed(error);
  }
}

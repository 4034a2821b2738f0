import type { DriverConnection, Sender } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { ManagedConnection } from '../connection/managed-connection.js';
import { onAbort } from '../support/abort.js';
import { Deadlines } from '../support/deadlines.js';
import { Monitor } from '../support/monitor.js';
import { roughSizeOf } from '../support/rough-size.js';
import { bufferFull, troubleOf, unfinished } from './failures.js';
import type { PendingPublish } from './pending-publish.js';
import { SendQueue } from './send-queue.js';

/** The publishing connection, as the supervisor offers it. */
export interface PublishLine {
  /** Set while it is open and the topology has been declared. */
  readonly connection: DriverConnection | undefined;
  readonly link: ManagedConnection;
  /** Declares again what the plan has for this destination. False if it has nothing. */
  repair(exchange: string, routingKey: string): Promise<boolean>;
  onUnroutable(exchange: string, routingKey: string): void;
}

export interface BufferOptions {
  readonly maxMessages: number;
  readonly maxBytes: number;
  readonly whenOffline: 'wait' | 'fail';
  readonly openSender?: (connection: DriverConnection, exchange: string, onWritable: () => void) => Promise<Sender>;
  /** Whether a sender with nothing in flight must stay open all the same. */
  readonly inUse?: (sender: Sender) => boolean;
}

/** Well within RabbitMQ's 2,047 channels, with room for the other outboxes. */
const MAX_SENDERS = 256;
/** After the shutdown's deadline, a hook that awaits a publish isn't held longer than this. */
const OVERTIME_MS = 500;

/** Holds messages from their publish to their outcome: within bounds, by a deadline, and settled exactly once. */
export class PublishBuffer {
  /** Unsent plus unconfirmed. */
  readonly held = { messages: 0, bytes: 0 };

  readonly #lanes = new Map<string, SendQueue>();
  /** Lanes that wait for a sender to become free. */
  readonly #standing = new Set<SendQueue>();
  readonly #deadlines = new Deadlines();
  readonly #settlements = new Monitor();
  /** For each `catchUp` under way: the last message that it waits for, and how many are left. */
  readonly #arrears = new Set<{ readonly upTo: number; left: number }>();
  #taken = 0;
  /** Set while `redeem` waits for the message that takes a stand-in's place. */
  #redeemed: PendingPublish | undefined;
  #maxTimeoutMs = Infinity;

  constructor(
    readonly line: PublishLine,
    readonly changes: Monitor,
    private readonly options: BufferOptions,
  ) {
    let usable: DriverConnection | undefined;
    changes.observe(() => {
      if (line.link.ended) return this.#failWaiting();
      const before = usable;
      usable = line.link.blocked === undefined ? line.connection : undefined;
      if (usable && usable !== before) for (const lane of this.#lanes.values()) lane.pump();
    });
  }

  /** Without `timeoutMs`, the caller keeps a deadline of its own and withdraws the message at it. */
  send(message: PendingPublish, timeoutMs: number | undefined, signal?: AbortSignal): void {
    message.size = sizeOf(message);
    const refusal = this.#refusalOf(message, signal);
    if (refusal !== undefined) {
      message.state = 'settled';
      return message.listener.onSettled(refusal, message);
    }
    this.#count(message, 1);
    message.serial = this.#redeemed?.serial ?? ++this.#taken;
    this.#redeemed = undefined;
    if (timeoutMs !== undefined) this.#deadlines.set(message, Math.min(timeoutMs, this.#maxTimeoutMs));
    if (signal !== undefined) {
      message.unlisten = onAbort(signal, () => message.lane?.abandon(message, 'the caller aborted it', signal.reason));
    }
    const { exchange, target } = message;
    const key = target?.key ?? exchange;
    let lane = this.#lanes.get(key);
    if (lane === undefined) this.#lanes.set(key, (lane = new SendQueue(key, exchange, target, this)));
    lane.add(message);
  }

  /** One message always fits, or a body above `maxBytes` could never be sent. */
  fits({ size }: PendingPublish): boolean {
    const { messages, bytes } = this.held;
    return messages === 0 || (messages < this.options.maxMessages && bytes + size <= this.options.maxBytes);
  }

  /** Holds a place for a message that can't go yet: the bounds count it, and a drain awaits it. `settle` gives it up. */
  reserve(standIn: PendingPublish): void {
    standIn.serial = ++this.#taken;
    this.#count(standIn, 1);
  }

  /** Hands a reserved place to the message that `send` sends, if it sends one. */
  redeem(standIn: PendingPublish, send: () => void): void {
    const outer = this.#redeemed;
    this.#count(standIn, -1);
    this.#redeemed = standIn;
    send();
    const unused = this.#redeemed === standIn;
    this.#redeemed = outer;
    if (!unused) return;
    this.#count(standIn, 1);
    this.settle(standIn, undefined);
  }

  /** The first call for a message wins. */
  settle(message: PendingPublish, error: AmqpError | undefined): void {
    if (message.state === 'settled') return;
    message.state = 'settled';
    this.#deadlines.clear(message);
    message.unlisten?.();
    this.#count(message, -1);
    if (this.#arrears.size > 0) for (const arrears of this.#arrears) if (message.serial <= arrears.upTo) arrears.left--;
    message.listener.onSettled(error, message);
    this.#settlements.notify();
  }

  /** Resolves once all that is held now has settled, or after `timeoutMs`. Under steady traffic it is never empty. */
  async catchUp(timeoutMs: number): Promise<void> {
    const arrears = { upTo: this.#taken, left: this.held.messages };
    this.#arrears.add(arrears);
    await this.#settlements.until(() => arrears.left === 0, timeoutMs);
    this.#arrears.delete(arrears);
  }

  /** Resolves once nothing is held, or after `timeoutMs`. */
  async flush(timeoutMs: number): Promise<void> {
    await this.#settlements.until(() => this.held.messages === 0, timeoutMs);
  }

  /** Settles all that has a deadline now, leaves no timer, and gives later messages little time. */
  expire(): void {
    this.#maxTimeoutMs = OVERTIME_MS;
    this.#deadlines.expireAll();
  }

  openSender(connection: DriverConnection, { exchange, target }: SendQueue, onWritable: () => void): Promise<Sender> {
    if (target)
      return connection.openSender({ exchange, stream: target.stream, producer: target.producer, onWritable });
    return (
      this.options.openSender?.(connection, exchange, onWritable) ?? connection.openSender({ exchange, onWritable })
    );
  }

  /** Whether `lane` may open a sender now. If not, it is pumped when one has become free. */
  seat(lane: SendQueue): boolean {
    const seated = this.#lanes.size > MAX_SENDERS ? [...this.#lanes.values()].filter((other) => other.seated) : [];
    if (seated.length < MAX_SENDERS) {
      this.#standing.delete(lane);
      return true;
    }
    if (this.#standing.has(lane)) return false;
    this.#standing.add(lane);
    seated.some((other) => other.idle && this.#evict(other));
    return false;
  }

  onIdle(lane: SendQueue): void {
    if (lane.sender === undefined) {
      if (this.#lanes.get(lane.key) === lane) this.#lanes.delete(lane.key);
      this.#standing.delete(lane);
      this.onVacated();
    } else if (this.#standing.size > 0) {
      this.#evict(lane);
    }
  }

  onVacated(): void {
    for (const lane of this.#standing) return lane.pump();
  }

  #count({ size }: PendingPublish, sign: 1 | -1): void {
    this.held.messages += sign;
    this.held.bytes += sign * size;
  }

  #evict({ sender }: SendQueue): boolean {
    if (!sender?.writable || this.options.inUse?.(sender)) return false;
    void sender.close();
    return true;
  }

  #refusalOf(message: PendingPublish, signal: AbortSignal | undefined): AmqpError | undefined {
    const { link } = this.line;
    if (signal?.aborted) return unfinished(message, 'the caller aborted it', signal.reason);
    if (link.ended) return this.#closedError(message);
    if (this.options.whenOffline === 'fail' && link.connection === undefined) {
      return unfinished(
        message,
        `it was published${troubleOf(link)}, and publishBuffer.whenOffline is 'fail'`,
        link.error,
      );
    }
    // A place that was held for this body stays good, though a trace's headers have been added since.
    const hasPlace = this.#redeemed?.bodyBytes === message.bodyBytes;
    return hasPlace || this.fits(message) ? undefined : bufferFull(message, this.held, link);
  }

  #failWaiting(): void {
    for (const lane of this.#lanes.values()) lane.failWaiting((message) => this.#closedError(message));
  }

  #closedError(message: PendingPublish): AmqpError {
    const { link } = this.line;
    return unfinished(
      message,
      link.gaveUp ? 'the connection is gone, and reconnect is off' : 'the app has shut down',
      link.error,
    );
  }
}

/** What a message counts for in the buffer. */
export function sizeOf({ bodyBytes, properties: { headers } }: PendingPublish): number {
  return headers === undefined ? bodyBytes : bodyBytes + roughSizeOf(headers, 4);
}

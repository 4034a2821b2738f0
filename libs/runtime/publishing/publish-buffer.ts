import type { DriverConnection, Sender } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { troubleOf } from '../connection/managed-connection.js';
import { onAbort } from '../support/abort.js';
import { Deadlines } from '../support/deadlines.js';
import { Monitor } from '../support/monitor.js';
import type { Supervisor } from '../topology/supervisor.js';
import { bufferFull, unfinished } from './failures.js';
import type { PendingPublish } from './pending-publish.js';
import { SendQueue, type SendQueueOwner } from './send-queue.js';

export interface BufferOptions {
  readonly maxMessages: number;
  readonly maxBytes: number;
  readonly whenOffline: 'wait' | 'fail';
  readonly openSender?: (connection: DriverConnection, exchange: string, onWritable: () => void) => Promise<Sender>;
  /** Whether a sender with nothing in flight must stay open all the same. */
  readonly inUse?: (sender: Sender) => boolean;
}

/** For copies and last replies, which the prefetch bounds, and for the outbox's relay, which has its own bounds. */
export const UNBOUNDED: BufferOptions = { maxMessages: Infinity, maxBytes: Infinity, whenOffline: 'wait' };

/** Well within RabbitMQ's 2,047 channels, with room for the other buffers. */
const MAX_SENDERS = 256;
/** After the shutdown's deadline, a hook that awaits a publish isn't held longer than this. */
const OVERTIME_MS = 500;

/** Holds messages from their publish to their outcome. It keeps the bounds and deadlines, and settles each exactly once. */
export class PublishBuffer implements SendQueueOwner {
  /** Unsent plus unconfirmed. */
  readonly held = { messages: 0, bytes: 0 };

  readonly #queues = new Map<string, SendQueue>();
  /** Queues that wait because there are `MAX_SENDERS` senders already. */
  readonly #waitingForSender = new Set<SendQueue>();
  readonly #deadlines = new Deadlines();
  readonly #settlements = new Monitor();
  /** For each `awaitCurrent` under way: the last message that it waits for, and how many are left. */
  readonly #backlogs = new Set<{ readonly upTo: number; left: number }>();
  #taken = 0;
  #maxTimeoutMs = Infinity;

  constructor(
    readonly supervisor: Supervisor,
    readonly changes: Monitor,
    private readonly options: BufferOptions,
  ) {
    let usable: DriverConnection | undefined;
    changes.observe(() => {
      if (supervisor.publishing.ended) return this.#failWaiting();
      const before = usable;
      usable = supervisor.publishing.blocked === undefined ? supervisor.connection : undefined;
      if (usable && usable !== before) for (const queue of this.#queues.values()) queue.pump();
    });
  }

  /** Without `timeoutMs`, the caller keeps a deadline of its own and withdraws the message at it. */
  send(message: PendingPublish, timeoutMs: number | undefined, signal?: AbortSignal): void {
    const refusal = this.#refusalOf(message, signal) ?? (this.#fits(message) ? undefined : this.#fullError(message));
    if (refusal !== undefined) {
      message.state = 'settled';
      return message.done(refusal);
    }
    this.#count(message, 1);
    message.serial = ++this.#taken;
    if (timeoutMs !== undefined) this.#deadlines.set(message, Math.min(timeoutMs, this.#maxTimeoutMs));
    if (signal !== undefined) {
      message.unlisten = onAbort(signal, () => message.queue?.abandon(message, 'the caller aborted it', signal.reason));
    }
    const { exchange, target } = message;
    const key = target?.key ?? exchange;
    let queue = this.#queues.get(key);
    if (queue === undefined) this.#queues.set(key, (queue = new SendQueue(key, exchange, target, this)));
    queue.add(message);
  }

  /** Whether it doesn't fit now, and `send` has no other reason to refuse it. */
  mustWaitForRoom(message: PendingPublish, signal: AbortSignal | undefined): boolean {
    return !this.#fits(message) && this.#refusalOf(message, signal) === undefined;
  }

  /** As `send`, but waits for room first, within the same deadline. Never rejects. */
  async sendWhenItFits(message: PendingPublish, timeoutMs: number, signal?: AbortSignal): Promise<void> {
    const deadline = performance.now() + timeoutMs;
    const over = () => this.#fits(message) || signal?.aborted === true;
    const unlisten = signal && onAbort(signal, () => this.#settlements.notify());
    // A loop, since another waiter may have taken the room.
    while (!over() && performance.now() < deadline) await this.#settlements.until(over, deadline - performance.now());
    unlisten?.();
    this.send(message, Math.max(1, Math.floor(deadline - performance.now())), signal);
  }

  /** The first call for a message wins. */
  settle(message: PendingPublish, error: AmqpError | undefined): void {
    if (message.state === 'settled') return;
    message.state = 'settled';
    this.#deadlines.clear(message);
    message.unlisten?.();
    this.#count(message, -1);
    if (this.#backlogs.size > 0)
      for (const backlog of this.#backlogs) if (message.serial <= backlog.upTo) backlog.left--;
    message.done(error);
    this.#settlements.notify();
  }

  /** Resolves once all that is held now has settled, or after `timeoutMs`. Later messages aren't waited for. */
  async awaitCurrent(timeoutMs: number): Promise<void> {
    const backlog = { upTo: this.#taken, left: this.held.messages };
    this.#backlogs.add(backlog);
    await this.#settlements.until(() => backlog.left === 0, timeoutMs);
    this.#backlogs.delete(backlog);
  }

  /** Resolves once nothing is held, or after `timeoutMs`. */
  async flush(timeoutMs: number): Promise<void> {
    await this.#settlements.until(() => this.held.messages === 0, timeoutMs);
  }

  /** For the shutdown's deadline: fails every message now, leaves no timer, and shortens the deadline of later ones. */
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

  /** Whether `queue` may open a sender now. If not, it is pumped when one has become free. */
  claimSender(queue: SendQueue): boolean {
    const withSenders =
      this.#queues.size > MAX_SENDERS ? [...this.#queues.values()].filter((other) => other.hasSender) : [];
    if (withSenders.length < MAX_SENDERS) {
      this.#waitingForSender.delete(queue);
      return true;
    }
    if (this.#waitingForSender.has(queue)) return false;
    this.#waitingForSender.add(queue);
    withSenders.some((other) => other.idle && this.#evict(other));
    return false;
  }

  onIdle(queue: SendQueue): void {
    if (queue.sender === undefined) {
      if (this.#queues.get(queue.key) === queue) this.#queues.delete(queue.key);
      this.#waitingForSender.delete(queue);
      this.onSenderFreed();
    } else if (this.#waitingForSender.size > 0) {
      this.#evict(queue);
    }
  }

  onSenderFreed(): void {
    for (const queue of this.#waitingForSender) return queue.pump();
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
    const { publishing } = this.supervisor;
    if (signal?.aborted) return unfinished(message, 'the caller aborted it', signal.reason);
    if (publishing.ended) return this.#closedError(message);
    if (this.options.whenOffline === 'fail' && publishing.current === undefined) {
      const why = `it was published${troubleOf(publishing)}, and publishBuffer.whenOffline is 'fail'`;
      return unfinished(message, why, publishing.error);
    }
    return undefined;
  }

  /** One message always fits, or a body above `maxBytes` could never be sent. */
  #fits({ size }: PendingPublish): boolean {
    const { messages, bytes } = this.held;
    return messages === 0 || (messages < this.options.maxMessages && bytes + size <= this.options.maxBytes);
  }

  #fullError(message: PendingPublish): AmqpError {
    return bufferFull(message, this.held.messages, this.held.bytes, troubleOf(this.supervisor.publishing));
  }

  #failWaiting(): void {
    for (const queue of this.#queues.values()) queue.failWaiting((message) => this.#closedError(message));
  }

  #closedError(message: PendingPublish): AmqpError {
    const { gaveUp, error } = this.supervisor.publishing;
    const why = gaveUp
      ? 'the connection is gone, and reconnect is off'
      : 'the app has shut down and closed the connection';
    return unfinished(message, why, error);
  }
}

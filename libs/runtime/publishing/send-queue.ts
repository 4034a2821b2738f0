import type { DriverConnection, Outcome, Sender } from '../../core/driver.js';
import { asAmqpError, hasCode, type AmqpError } from '../../core/errors.js';
import { troubleOf } from '../connection/managed-connection.js';
import { refused } from '../message/errors.js';
import type { Hold } from '../message/outgoing-message.js';
import { Backoff } from '../support/backoff.js';
import { Fifo } from '../support/fifo.js';
import type { Monitor } from '../support/monitor.js';
import type { Supervisor } from '../topology/supervisor.js';
import { nacked, STREAM_FIXES, unfinished, unroutable } from './failures.js';
import type { PendingPublish, QueueOfPublish } from './pending-publish.js';
import type { StreamTarget } from './stream-targets.js';

/** Bounds what one lost connection can turn into duplicates or unknown outcomes. */
const MAX_IN_FLIGHT = 4_096;
/** If the broker closes the connection this often with one message alone in flight, that message is the cause. */
const MAX_FATAL_SENDS = 3;

/** What a send queue needs of its buffer. */
export interface SendQueueOwner {
  readonly supervisor: Supervisor;
  readonly changes: Monitor;
  settle(message: PendingPublish, error: AmqpError | undefined): void;
  claimSender(queue: SendQueue): boolean;
  openSender(connection: DriverConnection, queue: SendQueue, onWritable: () => void): Promise<Sender>;
  onIdle(queue: SendQueue): void;
  onSenderFreed(): void;
}

/** The messages for one exchange or stream target, in order, over a sender of their own: a missing exchange harms no other. */
export class SendQueue implements QueueOfPublish {
  sender: Sender | undefined;

  readonly #waiting = new Fifo<PendingPublish>();
  /** How many entries of `#waiting` have been settled. They are removed in bulk. */
  #settledWaiting = 0;
  #inFlight = 0;
  /** The messages whose outcome the closing sender reported as unknown. */
  #interrupted: PendingPublish[] = [];
  #window = MAX_IN_FLIGHT;
  /** How many messages still go one at a time, because one of them made the broker close the channel. */
  #sendSingly = 0;
  #opening = false;
  #pumping = false;
  /** Whether the topology was declared again since the exchange was last found missing. */
  #repaired = false;
  /** Why the latest try to open a sender failed. */
  #openError: AmqpError | undefined;
  /** Why the broker has closed every sender since the last outcome, such as LavinMQ's low disk. */
  #refusal: AmqpError | undefined;
  readonly #backoff = new Backoff();

  constructor(
    readonly key: string,
    readonly exchange: string,
    readonly target: StreamTarget | undefined,
    private readonly buffer: SendQueueOwner,
  ) {}

  get idle(): boolean {
    return this.#inFlight === 0 && !this.#opening && this.#waiting.size === this.#settledWaiting;
  }

  /** True also while one is being opened. */
  get hasSender(): boolean {
    return this.sender !== undefined || this.#opening;
  }

  add(message: PendingPublish): void {
    message.queue = this;
    const { sender } = this;
    if (message.hold !== undefined) this.#awaitRelease(message, message.hold);
    if (sender?.writable && message.hold === undefined && this.#waiting.size === 0 && this.#inFlight < this.#window) {
      this.#transmit(sender, message);
    } else {
      this.#waiting.push(message);
      this.pump();
    }
  }

  /** Sends what can be sent, or gets a sender. */
  pump(): void {
    // A listener may publish from within a settlement.
    if (this.#pumping) return;
    const { sender } = this;
    this.#pumping = true;
    while (sender?.writable && this.#inFlight < this.#window && !this.#isHeld) {
      const message = this.#waiting.shift();
      if (message === undefined) break;
      if (message.state === 'settled') this.#settledWaiting--;
      else this.#transmit(sender, message);
    }
    this.#pumping = false;
    if (this.idle) this.buffer.onIdle(this);
    else if (!this.hasSender && !this.#isHeld) void this.#open();
  }

  onOutcome(message: PendingPublish, outcome: Outcome, cause: AmqpError | undefined): void {
    if (outcome === 'unknown') return void this.#interrupted.push(message);
    this.#inFlight--;
    this.#repaired = false;
    this.#refusal = undefined;
    if (this.#sendSingly > 0) this.#sendSingly--;
    else if (this.#window < MAX_IN_FLIGHT) this.#window++;

    if (outcome === 'confirmed') {
      this.target?.ids?.onConfirmed(message);
      this.buffer.settle(message, undefined);
    } else if (outcome === 'rejected') {
      const isRefusal = hasCode(cause, 'NOT_FOUND', 'ACCESS_REFUSED', 'INVALID_MESSAGE');
      this.buffer.settle(message, isRefusal ? refused(message.destination, cause) : nacked(message, cause));
    } else {
      this.buffer.supervisor.onUnroutable(message.exchange, message.routingKey);
      this.buffer.settle(message, unroutable(message, cause));
    }
    if (this.#waiting.size > 0 || this.#inFlight === 0) this.pump();
  }

  abandon(message: PendingPublish, why: string, cause?: unknown): void {
    const { publishing } = this.buffer.supervisor;
    const holdAhead = message.state === 'waiting' && this.#isHeld ? 'an earlier check' : undefined;
    const holder = message.hold?.by ?? holdAhead;
    const trouble = holder ? ` while ${holder} was at work` : troubleOf(publishing);
    cause ??= publishing.error ?? this.#openError ?? this.#refusal;
    this.withdraw(message, unfinished(message, why + trouble, cause));
  }

  withdraw(message: PendingPublish, error: AmqpError | undefined): void {
    if (message.state !== 'waiting') return this.buffer.settle(message, error);
    const wasHeld = message.hold !== undefined;
    message.hold = undefined;
    this.#settledWaiting++;
    this.buffer.settle(message, error);
    message.body = '';
    message.properties = {};
    if (this.#settledWaiting * 2 > this.#waiting.size) {
      this.#waiting.extract((entry) => entry.state === 'settled');
      this.#settledWaiting = 0;
    }
    if (this.idle) this.buffer.onIdle(this);
    // Not at once: the signal that withdrew it may have yet to reach the messages behind it.
    else if (wasHeld) queueMicrotask(() => this.pump());
  }

  /** Settles all that hasn't been sent. */
  failWaiting(errorFor: (message: PendingPublish) => AmqpError): void {
    const waiting = this.#waiting.extract(() => true).filter((message) => message.state !== 'settled');
    this.#settledWaiting = this.#sendSingly = 0;
    for (const message of waiting) message.queue = undefined;
    for (const message of waiting) this.buffer.settle(message, errorFor(message));
  }

  get #isHeld(): boolean {
    return this.#waiting.first?.hold !== undefined;
  }

  #awaitRelease(message: PendingPublish, hold: Hold): void {
    const release = (): void => {
      message.hold = undefined;
      if (message.state === 'waiting') this.pump();
    };
    hold.released.then(release, (error: AmqpError) => this.withdraw(message, error));
  }

  #transmit(sender: Sender, message: PendingPublish): void {
    try {
      message.onSending?.(sender);
      this.target?.ids?.stamp(message);
      sender.send(message.routingKey, message, message);
      this.target?.ids?.onSent(message);
    } catch (error) {
      return this.buffer.settle(message, refused(message.destination, asAmqpError(error, 'INVALID_MESSAGE')));
    }
    message.state = 'sent';
    this.#inFlight++;
  }

  async #open(): Promise<void> {
    const { connection, publishing } = this.buffer.supervisor;
    if (connection === undefined || publishing.blocked !== undefined || !this.buffer.claimSender(this)) return;
    this.#opening = true;
    try {
      const sender = await this.buffer.openSender(connection, this, () => this.pump());
      this.target?.ids?.onOpened(sender);
      this.#openError = undefined;
      this.sender = sender;
      this.#backoff.succeeded();
      void sender.closed.then((error) => this.#onClosed(connection, error));
    } catch (thrown) {
      await this.#onOpenFailed(connection, asAmqpError(thrown, 'PROTOCOL_ERROR'));
    }
    this.#opening = false;
    this.pump();
  }

  async #onOpenFailed(connection: DriverConnection, error: AmqpError): Promise<void> {
    if (!connection.open) return;
    this.#openError = error;
    if (!hasCode(error, 'NOT_FOUND', 'ACCESS_REFUSED', 'UNSUPPORTED', 'INVALID_MESSAGE', 'CONFIG_INVALID'))
      return this.#pause(connection);
    const fixes = this.target && STREAM_FIXES;
    if (!(await this.#repairs(error))) this.failWaiting((message) => refused(message.destination, error, fixes));
  }

  async #onClosed(connection: DriverConnection, error: AmqpError | undefined): Promise<void> {
    const interrupted = this.#interrupted;
    this.#interrupted = [];
    this.sender = undefined;
    this.#opening = true;
    this.#inFlight = 0;

    const channelError =
      connection.open && hasCode(error, 'NOT_FOUND', 'ACCESS_REFUSED', 'PRECONDITION_FAILED', 'INVALID_MESSAGE');
    const connectionError = !connection.open && (error?.replyCode ?? 0) >= 500;
    const only = interrupted.length === 1 ? interrupted[0] : undefined;
    if (only && channelError && !(only.resendable && (await this.#repairs(error)))) {
      this.#sendSingly = 0;
      this.buffer.settle(only, refused(only.destination, error));
    } else {
      const fatal = only !== undefined && connectionError && only.interruptions + 1 >= MAX_FATAL_SENDS;
      const resent = this.#requeue(interrupted, error, !fatal);
      if (resent > 0 && (channelError || connectionError)) {
        this.#sendSingly = resent;
        this.#window = 1;
      }
      if (hasCode(error, 'NACKED')) this.#refusal = error;
      if (error && !channelError) await this.#pause(connection);
    }
    this.#opening = false;
    this.pump();
    this.buffer.onSenderFreed();
  }

  /** Puts the messages that may be resent back at the front, and fails the rest. Returns how many are resent. */
  #requeue(interrupted: readonly PendingPublish[], error: AmqpError | undefined, mayResend: boolean): number {
    const resends = mayResend && !this.buffer.supervisor.publishing.ended;
    const again = interrupted.filter((message) => resends && message.resendable && message.state !== 'settled');
    for (const message of again) {
      message.state = 'waiting';
      message.interruptions++;
    }
    this.#waiting.prepend(again);
    for (const message of interrupted) {
      if (message.state === 'sent')
        this.buffer.settle(message, unfinished(message, error?.message ?? 'the connection was closed', error));
    }
    return again.length;
  }

  /** An exchange of our own topology may have been deleted: it is declared again, once, before messages fail. */
  async #repairs(error: AmqpError): Promise<boolean> {
    this.#repaired =
      error.code === 'NOT_FOUND' &&
      !this.#repaired &&
      (await this.buffer.supervisor.repair(this.exchange, this.target?.stream ?? ''));
    return this.#repaired;
  }

  async #pause(connection: DriverConnection): Promise<void> {
    if (connection.open) await this.buffer.changes.until(() => !connection.open, this.#backoff.nextMs());
  }
}

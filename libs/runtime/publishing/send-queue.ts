import type { DriverConnection, Outcome, Sender } from '../../core/driver.js';
import { asAmqpError, hasCode, type AmqpError } from '../../core/errors.js';
import { Backoff } from '../support/backoff.js';
import { Fifo } from '../support/fifo.js';
import { nacked, refused, refusedByStream, troubleOf, unfinished, unroutable } from './failures.js';
import type { PendingPublish } from './pending-publish.js';
import type { PublishBuffer } from './publish-buffer.js';
import type { StreamTarget } from './stream-targets.js';

/** Bounds what one lost connection can turn into duplicates or unknown outcomes. */
const MAX_IN_FLIGHT = 4_096;
/** A message that was alone in flight this often when the broker closed the connection on an error is the cause. */
const MAX_FATAL_SENDS = 3;

/** The messages for one exchange or stream target, in order, over a sender of their own: a missing exchange harms no other. */
export class SendQueue {
  sender: Sender | undefined;

  readonly #waiting = new Fifo<PendingPublish>();
  /** Entries of `#waiting` that have settled and wait only to be swept out. */
  #settledWaiting = 0;
  #inFlight = 0;
  /** What the dying sender reported as unknown. */
  #interrupted: PendingPublish[] = [];
  #window = MAX_IN_FLIGHT;
  /** How many messages still go one at a time, because one of them made the broker close the channel. */
  #suspects = 0;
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
    private readonly outbox: PublishBuffer,
  ) {}

  get idle(): boolean {
    return this.#inFlight === 0 && !this.#opening && this.#waiting.size === this.#settledWaiting;
  }

  /** Holds or is getting one of the outbox's limited senders. */
  get seated(): boolean {
    return this.sender !== undefined || this.#opening;
  }

  add(message: PendingPublish): void {
    message.lane = this;
    const { sender } = this;
    if (sender?.writable && this.#waiting.size === 0 && this.#inFlight < this.#window) {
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
    while (sender?.writable && this.#inFlight < this.#window) {
      const message = this.#waiting.shift();
      if (message === undefined) break;
      if (message.state === 'settled') this.#settledWaiting--;
      else this.#transmit(sender, message);
    }
    this.#pumping = false;
    if (this.idle) this.outbox.onIdle(this);
    else if (!this.seated) void this.#open();
  }

  onOutcome(message: PendingPublish, outcome: Outcome, cause: AmqpError | undefined): void {
    if (outcome === 'unknown') return void this.#interrupted.push(message);
    this.#inFlight--;
    this.#repaired = false;
    this.#refusal = undefined;
    if (this.#suspects > 0) this.#suspects--;
    else if (this.#window < MAX_IN_FLIGHT) this.#window++;

    if (outcome === 'confirmed') {
      this.target?.ids?.onConfirmed(message);
      this.outbox.settle(message, undefined);
    } else if (outcome === 'rejected') {
      const isRefusal = hasCode(cause, 'NOT_FOUND', 'ACCESS_REFUSED', 'INVALID_MESSAGE');
      this.outbox.settle(message, isRefusal ? refused(message.destination, cause) : nacked(message, cause));
    } else {
      this.outbox.line.onUnroutable(message.exchange, message.routingKey);
      this.outbox.settle(message, unroutable(message, cause));
    }
    if (this.#waiting.size > 0 || this.#inFlight === 0) this.pump();
  }

  /** Stops waiting for a message's outcome. */
  abandon(message: PendingPublish, why: string, cause?: unknown): void {
    const { link } = this.outbox.line;
    this.withdraw(
      message,
      unfinished(message, why + troubleOf(link), cause ?? link.error ?? this.#openError ?? this.#refusal),
    );
  }

  /** Settles a message wherever it is. */
  withdraw(message: PendingPublish, error: AmqpError | undefined): void {
    if (message.state !== 'waiting') return this.outbox.settle(message, error);
    this.#settledWaiting++;
    this.outbox.settle(message, error);
    message.body = '';
    message.properties = {};
    if (this.#settledWaiting * 2 <= this.#waiting.size) return;
    this.#waiting.extract((entry) => entry.state === 'settled');
    this.#settledWaiting = 0;
    if (this.idle) this.outbox.onIdle(this);
  }

  /** Settles all that hasn't been sent. */
  failWaiting(errorFor: (message: PendingPublish) => AmqpError): void {
    const waiting = this.#waiting.extract(() => true).filter((message) => message.state !== 'settled');
    this.#settledWaiting = this.#suspects = 0;
    for (const message of waiting) message.lane = undefined;
    for (const message of waiting) this.outbox.settle(message, errorFor(message));
  }

  #transmit(sender: Sender, message: PendingPublish): void {
    try {
      message.listener.onSending?.(sender, message);
      this.target?.ids?.stamp(message);
      sender.send(message.routingKey, message, message);
      this.target?.ids?.onSent(message);
    } catch (error) {
      return this.outbox.settle(message, refused(message.destination, asAmqpError(error, 'INVALID_MESSAGE')));
    }
    message.state = 'sent';
    this.#inFlight++;
  }

  async #open(): Promise<void> {
    const { connection, link } = this.outbox.line;
    if (connection === undefined || link.blocked !== undefined || !this.outbox.seat(this)) return;
    this.#opening = true;
    try {
      const sender = await this.outbox.openSender(connection, this, () => this.pump());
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
    const failure = this.target ? refusedByStream : refused;
    if (!(await this.#repairs(error))) this.failWaiting((message) => failure(message.destination, error));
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
    const lone = interrupted.length === 1 ? interrupted[0] : undefined;
    if (lone && channelError && !(lone.resendable && (await this.#repairs(error)))) {
      this.#suspects = 0;
      this.outbox.settle(lone, refused(lone.destination, error));
    } else {
      const fatal = lone !== undefined && connectionError && lone.interruptions + 1 >= MAX_FATAL_SENDS;
      const resent = this.#requeue(interrupted, error, !fatal);
      if (resent > 0 && (channelError || connectionError)) {
        this.#suspects = resent;
        this.#window = 1;
      }
      if (hasCode(error, 'NACKED')) this.#refusal = error;
      if (error && !channelError) await this.#pause(connection);
    }
    this.#opening = false;
    this.pump();
    this.outbox.onVacated();
  }

  /** Puts back in front what may go again, fails the rest, and returns how many go again. */
  #requeue(interrupted: readonly PendingPublish[], error: AmqpError | undefined, mayResend: boolean): number {
    const resends = mayResend && !this.outbox.line.link.ended;
    const again = interrupted.filter((message) => resends && message.resendable && message.state !== 'settled');
    for (const message of again) {
      message.state = 'waiting';
      message.interruptions++;
    }
    this.#waiting.prepend(again);
    for (const message of interrupted) {
      if (message.state === 'sent')
        this.outbox.settle(message, unfinished(message, error?.message ?? 'the connection was closed', error));
    }
    return again.length;
  }

  /** An exchange of our own topology may have been deleted: it is declared again, once, before messages fail. */
  async #repairs(error: AmqpError): Promise<boolean> {
    this.#repaired =
      error.code === 'NOT_FOUND' &&
      !this.#repaired &&
      (await this.outbox.line.repair(this.exchange, this.target?.stream ?? ''));
    return this.#repaired;
  }

  async #pause(connection: DriverConnection): Promise<void> {
    if (connection.open) await this.outbox.changes.until(() => !connection.open, this.#backoff.nextMs());
  }
}

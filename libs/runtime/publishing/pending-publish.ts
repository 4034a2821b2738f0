import type { Outcome, OutcomeSink, Sender } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { OutboundMessage, OutboundProperties } from '../../core/message.js';
import type { MessageFactory } from '../message/message-factory.js';
import { destinationOf, type Done, type Hold, type OutgoingMessage } from '../message/outgoing-message.js';
import { Expiring } from '../support/deadlines.js';
import type { StreamTarget } from './stream-targets.js';

/** The send queue that a message is in. */
export interface QueueOfPublish {
  onOutcome(message: PendingPublish, outcome: Outcome, cause: AmqpError | undefined): void;
  /** Fails the message as unfinished, for the reason `why`. */
  abandon(message: PendingPublish, why: string, cause?: unknown): void;
  /** Settles the message, whether or not it has been sent. */
  withdraw(message: PendingPublish, error: AmqpError | undefined): void;
}

/** An encoded message, from its publish to its outcome. The driver reports to it, so sending allocates nothing more. */
export class PendingPublish extends Expiring implements OutboundMessage, OutcomeSink {
  readonly bodyBytes: number;
  /** What it counts for in the buffer. */
  size: number;
  /** Its place among all the messages that its buffer has taken. */
  serial = 0;
  queue: QueueOfPublish | undefined;
  state: 'waiting' | 'sent' | 'settled' = 'waiting';
  /** While this is set, neither it nor a later message of its queue is sent. */
  hold: Hold | undefined;
  /** How many connections or channels ended while it was unconfirmed. */
  interruptions = 0;
  /** Stops listening to the caller's signal. */
  unlisten: (() => void) | undefined;
  /** Called at the last moment at which the message can be changed. */
  onSending: ((sender: Sender) => void) | undefined;
  target: StreamTarget | undefined;
  publishingId: bigint | undefined;
  partitionKey: string | undefined;

  constructor(
    readonly exchange: string,
    readonly routingKey: string,
    public body: Uint8Array | string,
    public properties: OutboundProperties,
    readonly mandatory: boolean,
    /** Whether it may be sent again when its outcome is unknown. */
    readonly resendable: boolean,
    /** May be called from within the call that sends the message. */
    readonly done: Done,
  ) {
    super();
    this.size = this.bodyBytes = typeof body === 'string' ? Buffer.byteLength(body) : body.length;
  }

  /** Takes over a message that has passed the extensions. Throws `INVALID_MESSAGE` if it can't be encoded. */
  static of(message: OutgoingMessage, factory: MessageFactory, mandatory: boolean, resendable: boolean, done: Done) {
    const { exchange, routingKey, properties } = message;
    const body = factory.encode(message);
    const pending = new PendingPublish(exchange, routingKey, body, properties, mandatory, resendable, done);
    pending.size += message.headerBytes;
    // The buffer's bounds count the body once, so nothing else may keep it or the payload alive.
    message.payload = undefined;
    message.body = '';
    return pending;
  }

  /** How errors name where it goes. */
  get destination(): string {
    return destinationOf(this);
  }

  onOutcome(outcome: Outcome, cause?: AmqpError): void {
    this.queue?.onOutcome(this, outcome, cause);
  }

  expire(): void {
    this.queue?.abandon(this, 'its deadline passed');
  }
}

import type { Outcome, OutcomeSink, Sender } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { OutboundMessage, OutboundProperties } from '../../core/message.js';
import { Expiring } from '../support/deadlines.js';
import type { SendQueue } from './send-queue.js';
import type { StreamTarget } from './stream-targets.js';

export interface SendListener {
  /** Called exactly once, perhaps from within the call that sent the message. No error means confirmed. */
  onSettled(error: AmqpError | undefined, message: PendingPublish): void;
  /** The last moment to change the message. */
  onSending?(sender: Sender, message: PendingPublish): void;
}

/** One message from its publish to its outcome. It is also what the driver reports to, so a send allocates nothing more. */
export class PendingPublish extends Expiring implements OutboundMessage, OutcomeSink {
  readonly bodyBytes: number;
  /** What it counts for in the buffer. */
  size = 0;
  /** Its place among all that its outbox has taken. */
  serial = 0;
  lane: SendQueue | undefined;
  state: 'waiting' | 'sent' | 'settled' = 'waiting';
  /** How many connections or channels ended while it was unconfirmed. */
  interruptions = 0;
  /** Stops listening to the caller's signal. */
  unlisten: (() => void) | undefined;
  target: StreamTarget | undefined;
  publishingId: bigint | undefined;
  partitionKey: string | undefined;

  constructor(
    readonly exchange: string,
    readonly routingKey: string,
    public body: Uint8Array | string,
    public properties: OutboundProperties,
    readonly mandatory: boolean,
    /** Whether it may go again when its outcome is unknown. */
    readonly resendable: boolean,
    readonly listener: SendListener,
  ) {
    super();
    this.bodyBytes = typeof body === 'string' ? Buffer.byteLength(body) : body.length;
  }

  /** How errors name where it goes. */
  get destination(): string {
    return destinationOf(this.exchange, this.routingKey);
  }

  onOutcome(outcome: Outcome, cause?: AmqpError): void {
    this.lane?.onOutcome(this, outcome, cause);
  }

  expire(): void {
    this.lane?.abandon(this, 'its deadline passed');
  }
}

export function destinationOf(exchange: string, routingKey: string): string {
  return exchange === '' ? `queue '${routingKey}'` : `exchange '${exchange}' with key '${routingKey}'`;
}

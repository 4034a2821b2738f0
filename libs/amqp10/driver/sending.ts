import type { OutcomeSink, Sender } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import type { SenderLink } from '../protocol/sender-link.js';

/** A sender that can be given a reply address, and be ended with a reason. */
export interface Sending extends Sender {
  replyTo: string | undefined;
  fail(error: AmqpError): void;
}

/** A sender that is one link. */
export abstract class LinkSender implements Sending {
  readonly closed: Promise<AmqpError | undefined>;
  replyTo: string | undefined;

  constructor(readonly link: SenderLink) {
    this.closed = link.closed;
  }

  get writable(): boolean {
    return this.link.writable;
  }

  abstract send(routingKey: string, message: OutboundMessage, sink: OutcomeSink): void;

  close(): Promise<void> {
    return this.link.close();
  }

  fail(error: AmqpError): void {
    this.link.fail(error);
  }
}

import type { Outbox } from '../../runtime/publishing/outbox.js';
import { Outgoing } from '../../runtime/publishing/outgoing.js';
import type { Draft } from './drafts.js';

const UNHEARD = { onSettled: () => undefined };

/** Stands in the outbox for a message that can't go yet, so that the buffer's bounds count it and a shutdown awaits it. */
export class Reservation {
  /** Never sent. */
  readonly standIn: Outgoing;

  constructor(
    private readonly outbox: Outbox,
    { exchange, routingKey, payload }: Draft,
  ) {
    this.standIn = new Outgoing(exchange, routingKey, Buffer.isBuffer(payload) ? payload : '', {}, true, true, UNHEARD);
    this.standIn.size = this.standIn.bodyBytes;
  }

  /** As in the outbox, one message always fits. */
  fits({ maxMessages, maxBytes }: { maxMessages: number; maxBytes: number }): boolean {
    const { messages, bytes } = this.outbox.held;
    return messages === 0 || (messages < maxMessages && bytes + this.standIn.size <= maxBytes);
  }

  take(): void {
    this.#count(1);
  }

  /** Gives the room up, to the message that `send` sends. The outbox never looks empty in between. */
  release(send?: () => void): void {
    this.#count(-1);
    send?.();
    this.#count(1);
    this.outbox.settle(this.standIn, undefined);
  }

  #count(sign: 1 | -1): void {
    this.outbox.held.messages += sign;
    this.outbox.held.bytes += sign * this.standIn.size;
  }
}

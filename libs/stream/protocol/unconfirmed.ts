import type { Outcome, OutcomeSink } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { PublishingId } from '../codec/publish-frame.js';

/** Settled places at the front are cut off once there are this many, and they are the greater part. */
const COMPACT_FROM = 1024;

/** A publisher's messages that await their outcome, in the order sent. Those of one sub-entry share an id. */
export class Unconfirmed {
  #ids: PublishingId[] = [];
  #sinks: (OutcomeSink | undefined)[] = [];
  #head = 0;

  add(id: PublishingId, sink: OutcomeSink): void {
    this.#ids.push(id);
    this.#sinks.push(sink);
  }

  /** Outcomes come in the order sent, except those of duplicates. A sink may add to this, or end it. */
  settle(id: PublishingId, outcome: Outcome, cause?: AmqpError): void {
    const ids = this.#ids;
    const sinks = this.#sinks;
    const end = ids.length;
    let at = this.#head;
    while (at < end && (ids[at] !== id || sinks[at] === undefined)) at++;
    for (; at < end && ids[at] === id; at++) {
      const sink = sinks[at];
      sinks[at] = undefined;
      sink?.onOutcome(outcome, cause);
    }
    this.#advance();
  }

  abandon(cause: AmqpError): void {
    const sinks = this.#sinks;
    for (let at = this.#head; at < sinks.length; at++) {
      const sink = sinks[at];
      sinks[at] = undefined;
      sink?.onOutcome('unknown', cause);
    }
  }

  #advance(): void {
    const sinks = this.#sinks;
    while (this.#head < sinks.length && sinks[this.#head] === undefined) this.#head++;
    if (this.#head < COMPACT_FROM || this.#head * 2 < sinks.length) return;
    this.#ids = this.#ids.slice(this.#head);
    this.#sinks = sinks.slice(this.#head);
    this.#head = 0;
  }
}

import type { Outcome, OutcomeSink } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import { malformed } from '../../wire/byte-reader.js';
import { SequenceMap } from '../../wire/sequence-map.js';
import type { Counters } from './context.js';
import { type BrokerReply, replyError } from './replies.js';
import { CERTAIN, rateAgainst, type Sent } from './return-match.js';

/** For a fire-and-forget publish, which takes a sequence number like any other. */
export const NO_SINK: OutcomeSink = { onOutcome: () => undefined };

/**
 * Gives each publish on a confirm channel exactly one outcome. Confirms come in any order, and a `multiple` may span
 * tags that are settled already. A sink may publish or close from within its call.
 */
export class Confirms {
  /** The sequence number of the latest publish. */
  lastTag = 0;

  readonly #counters: Counters;
  readonly #sinks = new SequenceMap<OutcomeSink>();
  /** The mandatory ones among them. */
  readonly #returnable = new SequenceMap<Sent>();
  /** Every tag up to here is settled. */
  #settledUpTo = 0;
  /** Returns come in publish order, so none is due for a tag up to here. */
  #returnedUpTo = 0;

  constructor(counters: Counters) {
    this.#counters = counters;
  }

  get size(): number {
    return this.#sinks.size;
  }

  add(sink: OutcomeSink, returnable: Sent | undefined): void {
    this.#sinks.add(++this.lastTag, sink);
    if (returnable !== undefined) this.#returnable.add(this.lastTag, returnable);
  }

  onAck(tag: number, multiple: boolean): void {
    this.#counters.confirmed += this.#onConfirm(tag, multiple, 'confirmed', undefined);
  }

  onNack(tag: number, multiple: boolean): void {
    const cause = new AmqpError('NACKED', 'The broker refused the message: a queue is full, or failed to store it');
    this.#counters.nacked += this.#onConfirm(tag, multiple, 'rejected', cause);
  }

  /**
   * Settles the oldest publish that fits best; its ack is then ignored. Returns whether a sink heard of it. The search
   * resumes where the last one ended, and goes through all that is pending only for a message that was altered.
   */
  onReturn(reply: BrokerReply, message: InboundMessage, nesting: number): boolean {
    const rate = rateAgainst(message, nesting);
    let best = 0;
    let bestRating = 0;
    const first = Math.max(this.#settledUpTo, this.#returnedUpTo) + 1;
    for (let tag = first; tag <= this.lastTag && bestRating < CERTAIN; tag++) {
      const sent = this.#returnable.get(tag);
      const rating = sent === undefined ? 0 : rate(sent);
      if (rating <= bestRating) continue;
      best = tag;
      bestRating = rating;
    }
    if (best === 0) return false;
    // A guess must not hide the publishes before it from the returns to come.
    if (bestRating === CERTAIN || best === first) this.#returnedUpTo = best;
    const heard = this.#sinks.get(best) !== NO_SINK;
    const lead = `No queue took the message with key '${message.routingKey}' on exchange '${message.exchange}'`;
    this.#settle(best, 'unroutable', replyError('UNROUTABLE', lead, reply));
    return heard;
  }

  /** Reports `unknown`, in the order sent, for all that is pending up to `tag`. */
  abandon(tag: number, cause: AmqpError): void {
    this.#settleUpTo(tag, 'unknown', cause);
  }

  #onConfirm(tag: number, multiple: boolean, outcome: Outcome, cause: AmqpError | undefined): number {
    if (tag > this.lastTag) throw malformed(`publish ${tag} was confirmed, and only ${this.lastTag} were sent`);
    // With `multiple`, tag 0 means everything so far.
    return multiple ? this.#settleUpTo(tag || this.lastTag, outcome, cause) : Number(this.#settle(tag, outcome, cause));
  }

  #settleUpTo(tag: number, outcome: Outcome, cause: AmqpError | undefined): number {
    let count = 0;
    while (this.#settledUpTo < tag) if (this.#settle(this.#settledUpTo + 1, outcome, cause)) count++;
    return count;
  }

  #settle(tag: number, outcome: Outcome, cause: AmqpError | undefined): boolean {
    const sinks = this.#sinks;
    const sink = sinks.take(tag);
    if (sink === undefined) return false;
    this.#returnable.take(tag);
    if (tag === this.#settledUpTo + 1) {
      do this.#settledUpTo++;
      while (this.#settledUpTo < this.lastTag && sinks.get(this.#settledUpTo + 1) === undefined);
    }
    sink.onOutcome(outcome, cause);
    return true;
  }
}

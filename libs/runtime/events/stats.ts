import type { AmqpErrorCode } from '../../core/errors.js';
import type { HandlerPlan } from '../plan/plan.js';
import type { AttemptOutcome, Events } from './events.js';

/** One handler's messages, since the app started. */
export interface HandlerCounts {
  /** In the handler now. */
  inFlight: number;
  /** Acked after the handler did its work. */
  handled: number;
  /** Retries scheduled. */
  retried: number;
  /** Moved to the dead queue, or rejected to the broker's dead-letter exchange. */
  parked: number;
  /** Failed for good with nowhere to go. So do the failed requests of `@AmqpRpc`. */
  discarded: number;
}

/** Publishes by outcome, since the app started. */
export interface PublishCounts {
  confirmed: number;
  /** By error code. A code that hasn't occurred is missing. */
  failed: Partial<Record<AmqpErrorCode, number>>;
  /** Failures that no caller was there to see. They were logged. */
  unobserved: number;
}

/** Counts events, for `stats()` and the metrics. */
export class Stats {
  reconnects = 0;
  readonly publishes: PublishCounts = { confirmed: 0, failed: {}, unobserved: 0 };
  readonly #handlers = new WeakMap<HandlerPlan, Record<AttemptOutcome, number>>();
  /** Messages of one handler come in runs, so this saves most lookups. */
  #latest: { readonly handler: HandlerPlan; readonly counts: Record<AttemptOutcome, number> } | undefined;

  constructor(events: Events) {
    const { publishes } = this;
    events.on('connected', (_role, _broker, again) => again && this.reconnects++);
    events.on('unobserved', (what) => what === 'publish' && publishes.unobserved++);
    events.on('attemptEnded', (handler, _message, outcome) => {
      if (handler !== this.#latest?.handler) this.#latest = { handler, counts: this.of(handler) };
      this.#latest.counts[outcome]++;
    });
    events.on('published', (error) => {
      if (error === undefined) publishes.confirmed++;
      else publishes.failed[error.code] = (publishes.failed[error.code] ?? 0) + 1;
    });
  }

  of(handler: HandlerPlan): Record<AttemptOutcome, number> {
    let counts = this.#handlers.get(handler);
    if (!counts) this.#handlers.set(handler, (counts = { handled: 0, retried: 0, parked: 0, discarded: 0 }));
    return counts;
  }
}

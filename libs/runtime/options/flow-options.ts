import {
  array,
  boolean,
  callback,
  either,
  integer,
  MAX_TIMER_MS,
  object,
  optional,
  timeoutMs,
  type Schema,
  type Shape,
} from '../../core/schema.js';
import { shortText } from './topology-options.js';

/** Gives the failures that match it delays of their own. */
export interface RetryRule {
  /** An error class, or a synchronous function that gets the error. */
  when: (abstract new (...args: never[]) => unknown) | ((error: unknown) => boolean);
  /** The wait before each further attempt. An empty list parks at once. */
  delaysMs: readonly number[];
}

/** At most `max` calls start in any window of `perMs`, in this process. A batch is one call. */
export interface RateLimitOptions {
  max: number;
  perMs: number;
}

/** Stops taking messages while what the handler depends on is down. */
export interface BreakerOptions {
  /** How many retryable failures in a row open the breaker. Default: 5. */
  failures?: number;
  /** While it is open, one message is tried this often. Default: 30,000. */
  openMs?: number;
  /** Return false for an error that is about the message, and says nothing of an outage. */
  when?: (error: unknown) => boolean;
}

/** What `defaults` and a handler can both say about the pace of its calls. */
export interface FlowOptions {
  /** Then `context.signal` aborts, the attempt fails with `TIMEOUT`, and a late result is ignored. Default: none. */
  timeoutMs?: number;
  /** The backlog waits in the broker. */
  rateLimit?: RateLimitOptions;
  /** What the broker shows for this consumer. Default: a generated one. */
  consumerTag?: string;
}

/** An object of options, or a boolean that turns their feature on or off. */
export function switchable<T>(options: Schema<T>): Schema<T | boolean> {
  return either<T | boolean>((value) => (typeof value === 'object' ? options : boolean));
}

export const delaysMs = array(integer(0, MAX_TIMER_MS));

export const retryRule = object<RetryRule>({ when: callback<(error: unknown) => boolean>(), delaysMs });

export const breakerOption = switchable(
  object<BreakerOptions>({ failures: optional(integer(1)), openMs: optional(timeoutMs), when: optional(callback()) }),
);

/** The time of each start in the window is kept. */
const MAX_RATE = 1_000_000;

export const flowShape: Shape<FlowOptions> = {
  timeoutMs: optional(timeoutMs),
  rateLimit: optional(
    object<RateLimitOptions>({ max: integer(1, MAX_RATE), perMs: timeoutMs }, { duration: 'write perMs' }),
  ),
  consumerTag: optional(shortText),
};

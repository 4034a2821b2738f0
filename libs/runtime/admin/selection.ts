/** The options of the calls on parked messages. */
import { implementing } from '../../core/implementing.js';
import { callback, convert, integer, object, optional, type Shape } from '../../core/schema.js';
import { deadLetterFilter, type DeadLetter, type DeadLetterFilter } from './dead-letter.js';
import type { DeadLetterEdit } from './edit.js';

/** Which parked messages a call is about. */
export interface DeadLetterSelection {
  /** The most messages to choose, oldest first. Default: 100 for `list`, else all. */
  limit?: number;
  /** Default: all. */
  filter?: DeadLetterFilter;
}

/** How far a call has come. */
export interface DeadLetterProgress {
  /** Messages that it has looked at. */
  readonly read: number;
  /** Messages that were parked when it began, if the broker tells. With a `limit`, it may end before it has read them all. */
  readonly total: number | undefined;
  /** Messages that it has listed, replayed or purged. */
  readonly count: number;
}

/** Chooses parked messages, and follows or stops the call. */
export interface DeadLetterOptions extends DeadLetterSelection {
  /** Ends the call early. It then resolves with what it has done so far, and the rest stays parked. */
  signal?: AbortSignal;
  /** Called for the first message, then at most ten times a second, and at the end. A throw ends the call. */
  onProgress?: (progress: DeadLetterProgress) => void;
}

/** For `AmqpDeadLetters.replay`. */
export interface ReplayOptions extends DeadLetterOptions {
  /** The most messages to send in a second, from 0.01. Default: no limit. */
  ratePerSecond?: number;
  /** Changes each message on its way. A throw ends the replay, and leaves that message parked. */
  edit?: (letter: DeadLetter) => DeadLetterEdit | void | Promise<DeadLetterEdit | void>;
}

/** At a lower rate, a message would wait for its turn until the broker's consumer timeout. */
export const MIN_RATE_PER_SECOND = 0.01;

export const replayRate = convert(`a number of at least ${MIN_RATE_PER_SECOND}`, (value) =>
  typeof value === 'number' && value >= MIN_RATE_PER_SECOND ? value : undefined,
);

const shape: Shape<DeadLetterOptions> = {
  limit: optional(integer(1)),
  filter: optional(deadLetterFilter),
  signal: optional(implementing<AbortSignal>('addEventListener', 'throwIfAborted')),
  onProgress: optional(callback()),
};

export const deadLetterOptions = object(shape);

export const replayOptions = object<ReplayOptions>({
  ...shape,
  ratePerSecond: optional(replayRate),
  edit: optional(callback()),
});

import { retryQueueName } from '../../message/stored-format.js';
import { DEFAULT_MAX_DELAY_MS, type DelayOptions } from '../../options/delay-options.js';

const [SECOND, MINUTE, HOUR, DAY] = [1_000, 60_000, 3_600_000, 86_400_000];

/** Part of the stored format. They don't depend on `maxMs`, so that replicas with different ones share the queues. */
const LEVELS_MS = [
  250,
  ...[1, 4, 15].map((seconds) => seconds * SECOND),
  ...[1, 4, 15].map((minutes) => minutes * MINUTE),
  ...[1, 4, 12].map((hours) => hours * HOUR),
  ...[1, 4, 16].map((days) => days * DAY),
];

/**
 * The queues in which delayed messages wait. Each level is a retry queue of the due queue: it holds every message for the
 * same time, so none waits behind a later one, and it has one target, which is never full or missing.
 */
export class Ladder {
  readonly dueQueue: string;
  readonly levelsMs: readonly number[];

  constructor({ name, maxMs = DEFAULT_MAX_DELAY_MS }: DelayOptions) {
    this.dueQueue = `${name}.due`;
    this.levelsMs = LEVELS_MS.filter((levelMs, index) => index === 0 || levelMs <= maxMs);
  }

  /** The longest level that doesn't overshoot. For less than the shortest, the due queue itself. */
  queueFor(leftMs: number): string {
    const levelMs = this.levelsMs.findLast((one) => one <= leftMs);
    return levelMs === undefined ? this.dueQueue : retryQueueName(this.dueQueue, levelMs);
  }
}

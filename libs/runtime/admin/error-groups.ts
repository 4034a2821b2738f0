/** Sorts parked messages into groups by what went wrong. */
import { createHash } from 'node:crypto';
import type { ParkReason } from '../message/stored-format.js';

/** Parked messages with the same reason and handler, whose errors differ only in ids and numbers. */
export interface DeadLetterGroup {
  /** For the `group` filter. Missing on the one group that takes all errors beyond 10,000 different ones. */
  readonly id: string | undefined;
  readonly reason: ParkReason | undefined;
  readonly handler: string | undefined;
  /** The error's message, with a `*` for each id or number that isn't the same in all of them. */
  readonly error: string | undefined;
  readonly count: number;
  readonly firstFailedAt: Date | undefined;
  readonly lastFailedAt: Date | undefined;
}

type Failure = Pick<DeadLetterGroup, 'reason' | 'handler' | 'error'>;

interface Tally extends Failure {
  readonly id: string | undefined;
  /** The error, split so that every second part is an id or a number. */
  readonly parts: string[];
  count: number;
  firstMs: number;
  lastMs: number;
}

const MAX_GROUPS = 10_000;
/** A message that another client parked may have an error of any length. */
const MAX_ERROR_LENGTH = 2_048;
const OTHERS: Failure = { reason: undefined, handler: undefined, error: '(other errors)' };
/** A word, with what ids, times and addresses have inside them. */
const WORD = /-?\w+(?:[-.:+@]+\w+)*/g;
/** A word with a digit, an email address, a long run of hex digits, or random letters after a prefix as in `cus_NfrFeUfNV`. */
const VARYING = /\d|@|^[a-f]{8,}$|^[a-z]+_(?=.*[a-z])(?=.*[A-Z])\w{8,}$/;

function split(error = ''): string[] {
  const text = error.slice(0, MAX_ERROR_LENGTH);
  const parts: string[] = [];
  let end = 0;
  for (const { 0: word, index } of text.matchAll(WORD)) {
    if (!VARYING.test(word)) continue;
    parts.push(text.slice(end, index), word);
    end = index + word.length;
  }
  return [...parts, text.slice(end)];
}

function keyOf({ reason, handler }: Failure, parts: readonly string[]): string {
  return JSON.stringify([reason, handler, ...parts.filter((_, index) => index % 2 === 0)]);
}

function idOf(key: string): string {
  return createHash('sha256').update(key).digest('hex').slice(0, 12);
}

/** The same in every process, and whatever else is parked. */
export function groupIdOf(failure: Failure): string {
  return idOf(keyOf(failure, split(failure.error)));
}

export class ErrorGroups {
  readonly #tallies = new Map<string, Tally>();

  /** Largest first. */
  get groups(): DeadLetterGroup[] {
    const dateOf = (ms: number) => (Number.isFinite(ms) ? new Date(ms) : undefined);
    return [...this.#tallies.values()]
      .sort((one, other) => other.count - one.count)
      .map(({ id, reason, handler, error, parts, count, firstMs, lastMs }) => ({
        id,
        reason,
        handler,
        error: error && parts.join(''),
        count,
        firstFailedAt: dateOf(firstMs),
        lastFailedAt: dateOf(lastMs),
      }));
  }

  add(letter: Failure & { readonly failedAt: Date | undefined }): void {
    const tally = this.#tallyOf(letter);
    const failedAtMs = letter.failedAt?.getTime();
    tally.count++;
    tally.firstMs = Math.min(tally.firstMs, failedAtMs ?? Infinity);
    tally.lastMs = Math.max(tally.lastMs, failedAtMs ?? -Infinity);
  }

  #tallyOf(failure: Failure): Tally {
    const parts = split(failure.error);
    const key = keyOf(failure, parts);
    const known = this.#tallies.get(key);
    if (known === undefined) {
      if (this.#tallies.size < MAX_GROUPS) return this.#open(key, idOf(key), failure);
      return this.#tallies.get('') ?? this.#open('', undefined, OTHERS);
    }
    for (let index = 1; index < parts.length; index += 2)
      if (known.parts[index] !== parts[index]) known.parts[index] = '*';
    return known;
  }

  #open(key: string, id: string | undefined, { reason, handler, error }: Failure): Tally {
    const tally = { id, reason, handler, error, parts: split(error), count: 0, firstMs: Infinity, lastMs: -Infinity };
    this.#tallies.set(key, tally);
    return tally;
  }
}

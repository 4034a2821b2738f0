import { MIN_RATE_PER_SECOND, PARK_REASONS, predicateOf, type DeadLetterSelection } from '../../runtime/index.js';
import { parseChoice, parseDurationMs } from '../arguments.js';
import { usageError } from '../exit.js';
import type { OptionValues } from '../options.js';

/**
 * Ages are measured from this call, so a purge deletes the messages it asked about, however long the user takes to
 * answer.
 */
export function parseSelection(values: OptionValues, defaultLimit: number | undefined): DeadLetterSelection {
  const criteria = {
    routingKey: values.key,
    reason: values.reason === undefined ? undefined : parseChoice(values.reason, PARK_REASONS, 'reason'),
    error: values.error,
    handler: values.handler,
    messageId: values.id,
    group: parseGroup(values.group),
    olderThanMs: parseDurationMs(values, 'older-than'),
    newerThanMs: parseDurationMs(values, 'newer-than'),
  };
  if ((criteria.olderThanMs ?? -1) >= (criteria.newerThanMs ?? Infinity)) {
    throw usageError('No message can match: --newer-than must be longer than --older-than');
  }
  const hasFilter = Object.values(criteria).some((value) => value !== undefined);
  return {
    filter: hasFilter ? predicateOf(criteria) : undefined,
    limit: values.limit === undefined ? defaultLimit : parseLimit(values.limit),
  };
}

function parseGroup(text: string | undefined): string | undefined {
  if (text === undefined || /^[\da-f]{12}$/.test(text)) return text;
  throw usageError('--group needs the 12 characters that dead summary prints for a group');
}

/** A comma is refused, since it may stand for thousands or for decimals. */
export function parseRate(text: string | undefined): number | undefined {
  if (text === undefined) return undefined;
  const rate = Number(/^(\d*\.?\d+)(?:\/s)?$/.exec(text)?.[1]);
  if (rate >= MIN_RATE_PER_SECOND) return rate;
  throw usageError(`--rate needs a number of messages per second, from ${MIN_RATE_PER_SECOND}, such as 50`);
}

function parseLimit(text: string): number | undefined {
  if (text === 'all') return undefined;
  if (!/^[1-9]\d{0,14}$/.test(text)) throw usageError(`--limit needs a whole number from 1, or 'all'`);
  return Number(text);
}

import { PARK_REASONS, predicateOf, type DeadLetterSelection } from '../../runtime/index.js';
import { choice, durationMs } from '../arguments.js';
import { usageError } from '../exit.js';
import type { Values } from '../options.js';

/** Ages count from now, so a purge deletes what it asked about however long the answer takes. */
export function selectionOf(values: Values, defaultLimit: number | undefined): DeadLetterSelection {
  const criteria = {
    routingKey: values.key,
    reason: values.reason === undefined ? undefined : choice(values.reason, PARK_REASONS, 'reason'),
    error: values.error,
    handler: values.handler,
    messageId: values.id,
    olderThanMs: durationMs(values, 'older-than'),
    newerThanMs: durationMs(values, 'newer-than'),
  };
  if ((criteria.olderThanMs ?? -1) >= (criteria.newerThanMs ?? Infinity)) {
    throw usageError('No message can match: --newer-than must be longer than --older-than');
  }
  const filters = Object.values(criteria).some((value) => value !== undefined);
  return {
    filter: filters ? predicateOf(criteria) : undefined,
    limit: values.limit === undefined ? defaultLimit : limitOf(values.limit),
  };
}

function limitOf(text: string): number | undefined {
  if (text === 'all') return undefined;
  if (!/^[1-9]\d{0,14}$/.test(text)) throw usageError(`--limit needs a whole number from 1, or 'all'`);
  return Number(text);
}

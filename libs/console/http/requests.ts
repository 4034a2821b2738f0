/** Checks what the page sends. An unknown or empty entry is refused, since a filter without it would select more. */
import {
  array,
  convert,
  integer,
  object,
  oneOf,
  optional,
  record,
  text,
  type Schema,
  type Shape,
} from '../../core/schema.js';
import { PARK_REASONS, replayRate } from '../../runtime/index.js';
import type { Edit, Filter, ListRequest, QueueRef, ReplayRequest, Selection } from '../protocol.js';

const MAX_CHOSEN = 1_000;

const word = convert('a string with something in it', (value) => (typeof value === 'string' && value) || undefined);

const chosen: Schema<readonly string[]> = (value, path, problems) => {
  const ids = array(word)(value, path, problems);
  if (ids?.length === 0 || ids?.length > MAX_CHOSEN) problems.push(`${path} must have 1 to ${MAX_CHOSEN} entries`);
  return ids;
};

const filter = object<Filter>({
  group: optional(word),
  fingerprint: optional(chosen),
  error: optional(word),
  routingKey: optional(word),
  handler: optional(word),
  reason: optional(oneOf(...PARK_REASONS)),
  messageId: optional(word),
  newerThanMs: optional(integer(0)),
  olderThanMs: optional(integer(0)),
  parkedUntil: optional(integer(0)),
});

const headerValue: Schema<string | number | boolean | null> = (value, path, problems) => {
  if (value !== null && typeof value === 'object') problems.push(`${path} must be a string, a number or a boolean`);
  return value as string | number | boolean | null;
};

const queue: Shape<QueueRef> = { connection: word, queue: word };
const selection: Shape<Selection> = { ...queue, filter, limit: optional(integer(1)) };

export const listRequest = object<ListRequest>({ ...queue, filter, page: integer(1) });
export const letterRequest = object<QueueRef & { fingerprint: string }>({ ...queue, fingerprint: word });
export const exportRequest = object(selection);

/** The limit is the number that the user has confirmed. */
export const purgeRequest = object<Selection>({ ...selection, limit: integer(1) });

export const replayRequest = object<ReplayRequest>({
  ...selection,
  ratePerSecond: optional(replayRate),
  edit: optional(object<Edit>({ body: optional(text), headers: optional(record(headerValue)) })),
});

export const controlRequest = object<QueueRef & { replica: string }>({ ...queue, replica: word });
export const stopRequest = object<{ id: string; replica: string }>({ id: word, replica: word });
export const outboxRequest = object<{ messageIds: readonly string[] }>({ messageIds: chosen });

import { array, boolean, convert, either, isRecord, object, oneOf, optional, timeoutMs } from '../../core/schema.js';
import type { OffsetStore, PropertyFilter, SqlFilter, StreamPosition } from '../../core/stream.js';
import { filterExpression } from './stream-filter.js';
import { name, shortText } from './topology-options.js';

/** Where a stream's reader starts, and how it keeps its place. */
export interface StreamReadOptions {
  /**
   * Where to start when no offset is stored: `'first'`, `'last'` (the last chunk), `'next'` (the default), an offset,
   * a `Date`, or an age such as `'1h'`.
   */
  from?: 'first' | 'last' | 'next' | number | bigint | Date | `${number}${'Y' | 'M' | 'D' | 'h' | 'm' | 's'}`;
  /** Keeps the position across restarts. `'broker'` needs `rabbitStream()`. */
  offsets?: OffsetStore | 'broker';
  /** The name under which the offset is stored. Required with `offsets`. */
  consumer?: string;
  /** How often the offset is stored, beside at a pause and a drain. Default: 1,000. */
  saveIntervalMs?: number;
  /**
   * Takes only messages that were published with one of these as their `filterValue`. With `amqp10()` it can instead be
   * `{ properties, headers }` or `{ sql }`, which the broker evaluates.
   */
  filter?: string | readonly string[] | PropertyFilter | SqlFilter;
  /** With filter values: also take messages that have none. */
  matchUnfiltered?: boolean;
  /** With filter values: the header that holds a message's value, if a client such as Java's published it. */
  filterHeader?: string;
  /** After the last retry: `'stop'` (the default) stops at that message, and `'skip'` logs it and goes on. */
  onFailure?: 'stop' | 'skip';
  /** Of all readers with this `consumer` name, one reads at a time. Needs `offsets` and `rabbitStream()`. */
  singleActive?: boolean;
}

const MAX_OFFSET = 2n ** 63n - 1n;

/** An offset in any of the forms that configuration or a database gives. */
export function offsetOf(value: unknown): bigint | undefined {
  const isWhole =
    typeof value === 'bigint' ||
    Number.isSafeInteger(value) ||
    (typeof value === 'string' && /^\s*\d+\s*$/.test(value));
  const offset = isWhole ? BigInt(value as bigint | number | string) : -1n;
  return offset >= 0n && offset <= MAX_OFFSET ? offset : undefined;
}

export function positionOf(value: unknown): StreamPosition | undefined {
  if (value === 'first' || value === 'last' || value === 'next') return value;
  if (typeof value === 'string' && /^\d+[YMDhms]$/.test(value)) return { age: value };
  // A time with no zone would mean something else on each machine.
  const date =
    typeof value === 'string' && /^\d{4}-\d\d-\d\dT.*(Z|[+-]\d\d:\d\d)$/.test(value) ? new Date(value) : value;
  const time = (date as Partial<Date> | undefined)?.getTime?.();
  if (time === undefined) return offsetOf(value);
  return time >= 0 ? new Date(time) : undefined;
}

const from = convert(`'first', 'last', 'next', an offset, a Date or an age such as '1h'`, (value) =>
  positionOf(value) === undefined ? undefined : (value as StreamReadOptions['from']),
);

const offsets = convert(`'broker' or an object with load() and save()`, (value) => {
  const { load, save } = value as Record<string, unknown>;
  return value === 'broker' || (typeof load === 'function' && typeof save === 'function')
    ? (value as OffsetStore | 'broker')
    : undefined;
});

const filter = either<StreamReadOptions['filter']>((value) => {
  if (isRecord(value)) return filterExpression;
  return Array.isArray(value) ? array(shortText) : shortText;
});

/** `undefined` for a filter that the broker evaluates, or for none. */
export function filterValuesOf({ filter }: StreamReadOptions): readonly string[] | undefined {
  if (typeof filter === 'string') return [filter];
  return Array.isArray(filter) ? filter : undefined;
}

export const streamReadOptions = object<StreamReadOptions>(
  {
    from: optional(from),
    offsets: optional(offsets),
    consumer: optional(name),
    saveIntervalMs: optional(timeoutMs),
    filter: optional(filter),
    matchUnfiltered: optional(boolean),
    filterHeader: optional(name),
    onFailure: optional(oneOf('stop', 'skip')),
    singleActive: optional(boolean),
  },
  { offset: 'write from' },
);

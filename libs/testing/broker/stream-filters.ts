import { readExactProperties } from '../../amqp091/codec/properties.js';
import { isTypedValue } from '../../core/field-value.js';
import { FILTER_HEADER, type HeaderMatch, type PropertyFilter, type StreamOptions } from '../../core/stream.js';
import { BROKER_MAX_NESTING, headersOf, type Message } from './message.js';

/** Whether a stream's reader gets the message. A reader with an SQL filter is refused before it comes to this. */
export function passesFilters(message: Message, { filter, expression }: Partial<StreamOptions> = {}): boolean {
  if (expression !== undefined) return !('sql' in expression) && matchesProperties(message, expression);
  if (filter === undefined) return true;
  const value = headersOf(message)[FILTER_HEADER];
  return typeof value === 'string' ? filter.values.includes(value) : filter.matchUnfiltered;
}

function matchesProperties({ encodedProperties }: Message, filter: PropertyFilter): boolean {
  const properties = readExactProperties(encodedProperties, BROKER_MAX_NESTING);
  const matchesAll = (fields: Record<string, unknown> = {}, wanted: Record<string, HeaderMatch> = {}) =>
    Object.entries(wanted).every(([name, match]) => matches(fields[name], match));
  return matchesAll(properties, filter.properties) && matchesAll(properties.headers, filter.headers);
}

function matches(field: unknown, match: HeaderMatch): boolean {
  const value = isTypedValue(field) ? field.value : field;
  if (typeof match === 'object') {
    if (typeof value !== 'string') return false;
    return 'startsWith' in match ? value.startsWith(match.startsWith) : value.endsWith(match.endsWith);
  }
  // A number equals the same number of another type.
  if (isNumeric(value) && isNumeric(match)) return value <= match && value >= match;
  return value === match;
}

function isNumeric(value: unknown): value is number | bigint {
  return typeof value === 'number' || typeof value === 'bigint';
}

import { convert, either, isRecord, object, record, suggest, text, type Schema } from '../../core/schema.js';
import type { HeaderMatch, PropertyFilter, SqlFilter, TextMatch } from '../../core/stream.js';

/** RabbitMQ drops a filter with more. */
const MAX_FIELDS = 16;

const AFFIXES = ['startsWith', 'endsWith'];

function readTextMatch(value: unknown): TextMatch | undefined {
  if (!isRecord(value)) return typeof value === 'string' ? value : undefined;
  const [entry, ...others] = Object.entries(value);
  const isAffix = others.length === 0 && AFFIXES.includes(entry?.[0]) && typeof entry[1] === 'string';
  return isAffix ? (value as TextMatch) : undefined;
}

const textMatch = convert('a string, { startsWith } or { endsWith }', readTextMatch);

const headerMatch = convert('a string, a number, a boolean, { startsWith } or { endsWith }', (value) => {
  const isInt64 = typeof value === 'bigint' && BigInt.asIntN(64, value) === value;
  return typeof value === 'boolean' || Number.isFinite(value) || isInt64
    ? (value as HeaderMatch)
    : readTextMatch(value);
});

const PROPERTIES: Record<keyof NonNullable<PropertyFilter['properties']>, Schema<TextMatch>> = {
  messageId: textMatch,
  correlationId: textMatch,
  appId: textMatch,
  subject: textMatch,
  userId: text,
  contentType: text,
  contentEncoding: text,
};

/** Unlike other options, a condition that is `undefined` is refused: leaving it out would let more messages through. */
const properties: Schema<PropertyFilter['properties']> = (value, path, problems) => {
  const known: Partial<Record<string, Schema<TextMatch>>> = PROPERTIES;
  for (const [name, match] of Object.entries(record((match) => match)(value, path, problems))) {
    if (Object.hasOwn(known, name)) known[name]?.(match, `${path}.${name}`, problems);
    else problems.push(`the broker can't filter by ${path}.${name}; ${suggest(name, Object.keys(known))}`);
  }
  return value as PropertyFilter['properties'];
};

const headers: Schema<PropertyFilter['headers']> = (value, path, problems) => {
  const matches = record(headerMatch)(value, path, problems);
  const names = Object.keys(matches);
  for (const name of names.filter((name) => name.startsWith('x-'))) {
    problems.push(`${path}.${name} would match nothing: the broker can't filter by a header that starts with x-`);
  }
  if (names.length > MAX_FIELDS)
    problems.push(`${path} has ${names.length} conditions, and at most ${MAX_FIELDS} work`);
  return matches;
};

const ifGiven =
  <T>(schema: Schema<T>) =>
  (...args: Parameters<Schema<T>>) =>
    args[0] === undefined ? undefined : schema(...args);

const propertyFields = object<PropertyFilter>({ properties: ifGiven(properties), headers: ifGiven(headers) });

const propertyFilter: Schema<PropertyFilter> = (value, path, problems) => {
  const known = problems.length;
  const filter = propertyFields(value, path, problems);
  const isEmpty = Object.keys({ ...filter.properties, ...filter.headers }).length === 0;
  if (isEmpty && problems.length === known) problems.push(`${path} has no condition; give properties, headers or sql`);
  return filter;
};

const sql = convert('an SQL condition', (value) => (typeof value === 'string' && value.trim() ? value : undefined));
const NOT_WITH_SQL = 'beside sql, write it into the SQL';
const sqlFilter = object<SqlFilter>({ sql }, { properties: NOT_WITH_SQL, headers: NOT_WITH_SQL });

export const filterExpression = either<PropertyFilter | SqlFilter>((value) =>
  isRecord(value) && 'sql' in value ? sqlFilter : propertyFilter,
);

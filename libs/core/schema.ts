/** Checks options at boot. A schema converts what it can and notes every problem with its path. */
import { AmqpError } from './errors.js';
import type { FieldTable } from './field-value.js';

/** After a problem was noted, the returned value means nothing. */
export type Schema<T> = (value: unknown, path: string, problems: string[]) => T;

/** One schema for each key of `T`, so that the compiler keeps an options type and its checks in step. */
export type Shape<T> = { [K in keyof Required<T>]: Schema<T[K]> };

/** The longest wait that `setTimeout` can hold. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Throws one `CONFIG_INVALID` that lists all the problems, if there are any. */
export function refuse(subject: string, problems: readonly string[]): void {
  const distinct = [...new Set(problems)];
  if (distinct.length === 0) return;
  const list = distinct.length === 1 ? ` ${distinct[0]}` : distinct.map((problem) => `\n- ${problem}`).join('');
  throw new AmqpError('CONFIG_INVALID', `${subject}:${list}`);
}

export function parse<T>(schema: Schema<T>, value: unknown, subject: string): T {
  const problems: string[] = [];
  const result = schema(value, '', problems);
  refuse(subject, problems);
  return result;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

function kindOf(value: unknown): string {
  if (value === undefined || value === null) return String(value);
  if (value === '') return 'an empty string';
  if (Array.isArray(value)) return value.length === 0 ? 'an empty array' : 'an array';
  return typeof value === 'object' ? 'an object' : `a ${typeof value}`;
}

/** Only short plain words are shown: a misplaced URL or token must not reach an error. */
function show(value: unknown): string {
  if (typeof value === 'number' || typeof value === 'boolean') return String(value);
  return typeof value === 'string' && /^[\w .,-]{1,24}$/.test(value) ? `'${value}'` : kindOf(value);
}

/** A schema from a conversion, which gives `undefined` for what it doesn't take. */
export function convert<T>(expected: string, read: (value: unknown) => T | undefined, describe = show): Schema<T> {
  return (value, path, problems) => {
    const result = read(value);
    if (result === undefined) problems.push(`${path || 'the options'} must be ${expected}, not ${describe(value)}`);
    return result as T;
  };
}

export const text = convert('a string', (value) => (typeof value === 'string' ? value : undefined));

/** A string whose value never appears in an error. */
export const secret = convert(
  'a string',
  (value) => (typeof value === 'string' ? value : undefined),
  (value) => (value === undefined ? 'undefined; is its environment variable set?' : kindOf(value)),
);

export const boolean = convert('true or false', (value) => {
  if (typeof value === 'boolean') return value;
  if (typeof value !== 'string') return undefined;
  if (/^\s*(true|1)\s*$/i.test(value)) return true;
  return /^\s*(false|0)\s*$/i.test(value) ? false : undefined;
});

export function integer(min: number, max = Number.MAX_SAFE_INTEGER): Schema<number> {
  const range = max === Number.MAX_SAFE_INTEGER ? `of at least ${min}` : `from ${min} to ${max}`;
  return convert(`a whole number ${range}`, (value) => {
    const number = typeof value === 'string' && /^\s*-?\d+\s*$/.test(value) ? Number(value) : value;
    return typeof number === 'number' && Number.isInteger(number) && number >= min && number <= max
      ? number
      : undefined;
  });
}

export const timeoutMs = integer(1, MAX_TIMER_MS);

export function oneOf<const T extends string>(...choices: readonly T[]): Schema<T> {
  const expected = `one of ${choices.map((choice) => `'${choice}'`).join(', ')}`;
  return convert(expected, (value) => choices.find((choice) => choice === value));
}

export function callback<T extends (...args: never[]) => unknown>(): Schema<T> {
  return convert('a function', (value) => (typeof value === 'function' ? (value as T) : undefined), kindOf);
}

export const table = convert('an object', (value) => (isRecord(value) ? (value as FieldTable) : undefined));

/** Also takes `undefined` and `null`, which configuration sources give for what isn't set. */
export function optional<T>(schema: Schema<T>): Schema<T | undefined> {
  return (value, path, problems) => (value === undefined || value === null ? undefined : schema(value, path, problems));
}

/** For a value with several forms: `choose` looks at it and names the schema to use. */
export function either<T>(choose: (value: unknown) => Schema<T>): Schema<T> {
  return (value, path, problems) => choose(value)(value, path, problems);
}

const anyArray = convert('an array', (value) => (Array.isArray(value) ? (value as unknown[]) : undefined));

export function array<T>(item: Schema<T>): Schema<T[]> {
  return (value, path, problems) =>
    anyArray(value, path, problems)?.map((entry, index) => item(entry, `${path}[${index}]`, problems));
}

export function record<T>(item: Schema<T>): Schema<Record<string, T>> {
  return (value, path, problems) => {
    const entries = Object.entries(table(value, path, problems) ?? {});
    return Object.fromEntries(entries.map(([key, entry]) => [key, item(entry, join(path, key), problems)]));
  };
}

const anyObject = convert('an object', (value) => (isRecord(value) ? value : undefined), kindOf);

/**
 * Refuses unknown keys, and leaves unset ones out of the result so that it can be spread over defaults.
 * `hints` says what to write in place of a key that people are likely to try.
 */
export function object<T>(shape: Shape<T>, hints: Readonly<Record<string, string>> = {}): Schema<T> {
  const fields = Object.entries<Schema<unknown>>(shape);
  return (value, path, problems) => {
    const result: Record<string, unknown> = {};
    const given = anyObject(value, path, problems);
    if (given === undefined) return result as T;
    for (const key of Object.keys(given)) {
      if (Object.hasOwn(shape, key) || given[key] === undefined) continue;
      const hint = Object.hasOwn(hints, key) ? hints[key] : suggest(key, Object.keys(shape));
      problems.push(`${join(path, key)} is not an option; ${hint}`);
    }
    for (const [key, schema] of fields) {
      const field = schema(given[key], join(path, key), problems);
      if (field !== undefined) result[key] = field;
    }
    return result as T;
  };
}

function join(path: string, key: string): string {
  return path === '' ? key : `${path}.${key}`;
}

/** "did you mean …" for a near miss, else the whole list. */
export function suggest(word: string, known: readonly string[]): string {
  const lower = word.toLowerCase();
  const near =
    known.find((name) => editDistance(lower, name.toLowerCase()) <= (word.length > 4 ? 2 : 1)) ??
    known.find((name) => name.toLowerCase().startsWith(lower) || lower.startsWith(name.toLowerCase()));
  if (near !== undefined) return `did you mean ${near}?`;
  return known.length === 0 ? 'there are none' : `choose from ${known.join(', ')}`;
}

function editDistance(a: string, b: string): number {
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) next.push(Math.min(next[j] + 1, row[j + 1] + 1, row[j] + Number(a[i] !== b[j])));
    row = next;
  }
  return row[b.length];
}

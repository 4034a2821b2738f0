/** What a binding asks of a message, for every exchange type, and how two such conditions compare. */
import { isDeepStrictEqual } from 'node:util';
import { isTypedValue, type FieldTable, type FieldValue } from '../../core/field-value.js';
import { align, compareKeys, parsePattern, surelyDisjoint, wordsOf, type Pattern } from './pattern.js';

/** A message meets it if its key matches every pattern and it has every header. `null` asks only that one be there. */
export interface Condition {
  readonly patterns: readonly Pattern[];
  readonly headers: readonly (readonly [name: string, value: FieldValue])[];
}

export const ALWAYS: Condition = { patterns: [], headers: [] };

/** The conditions of one binding; a message needs to meet any one of them. */
export function conditionsOf(exchangeType: string, routingKey: string, table: FieldTable): Condition[] {
  if (exchangeType === 'topic') return [{ patterns: [parsePattern(routingKey)], headers: [] }];
  if (exchangeType === 'direct') return [{ patterns: [wordsOf(routingKey)], headers: [] }];
  // Fanout takes everything, and a plugin's exchange decides by rules that we can't know.
  if (exchangeType !== 'headers') return [ALWAYS];

  const mode = typeof table['x-match'] === 'string' ? table['x-match'] : 'all';
  const counts = (name: string) => name !== 'x-match' && (mode.endsWith('-with-x') || !name.startsWith('x-'));
  const headers = Object.entries(table).flatMap(([name, value]) =>
    value !== undefined && counts(name) ? [[name, value] as const] : [],
  );
  return mode.startsWith('any')
    ? headers.map((header) => ({ patterns: [], headers: [header] }))
    : [{ patterns: [], headers }];
}

export function both(a: Condition, b: Condition): Condition {
  return { patterns: [...a.patterns, ...b.patterns], headers: [...a.headers, ...b.headers] };
}

export function meets(condition: Condition, routingKey: string, headers: FieldTable | undefined): boolean {
  return (
    condition.patterns.every((pattern) => align(pattern, wordsOf(routingKey)) !== undefined) &&
    condition.headers.every(
      ([name, value]) =>
        headers !== undefined && Object.hasOwn(headers, name) && (value === null || same(value, headers[name])),
    )
  );
}

/** The broker compares header values whatever their width. */
function same(a: FieldValue | undefined, b: FieldValue | undefined): boolean {
  return a === b || isDeepStrictEqual(plain(a), plain(b));
}

function plain(value: FieldValue | undefined): unknown {
  const inner = isTypedValue(value) ? value.value : value;
  if (ArrayBuffer.isView(inner)) return Buffer.from(inner).toString();
  return typeof inner === 'bigint' && Number.isSafeInteger(Number(inner)) ? Number(inner) : inner;
}

/** `tied` means that some message meets both, and neither is strictly narrower. */
export type Relation = 'disjoint' | 'narrower' | 'wider' | 'tied';

export function relate(a: Condition, b: Condition): Relation {
  if (a.patterns.some((x) => b.patterns.some((y) => surelyDisjoint(x, y)))) return 'disjoint';
  const clash = a.headers.some(([name, x]) =>
    b.headers.some(([other, y]) => name === other && x !== null && y !== null && !same(x, y)),
  );
  if (clash) return 'disjoint';
  const keys = compareKeys(a.patterns, b.patterns);
  if (!keys.both) return 'disjoint';
  const within = !keys.onlyFirst && impliesHeaders(a, b);
  const around = !keys.onlySecond && impliesHeaders(b, a);
  if (within === around) return 'tied';
  return within ? 'narrower' : 'wider';
}

function impliesHeaders(a: Condition, b: Condition): boolean {
  return b.headers.every(([name, y]) => a.headers.some(([other, x]) => name === other && (y === null || same(x, y))));
}

/** A binding's keys depend on its exchange's type, which for a bare name only the broker knows. */
import type { ExchangeSpec } from '../../core/topology.js';
import type { BindingOptions } from '../options/topology-options.js';
import { paramOf, wordsOf } from '../routing/pattern.js';
import type { BindingPlan, ExchangePlan } from './plan.js';

/** How each exchange routes, as far as is known. */
export class ExchangeTypes {
  readonly #types = new Map<string, string>();

  constructor(exchanges: readonly ExchangePlan[]) {
    for (const { spec } of exchanges) this.#types.set(spec.name, routingTypeOf(spec));
  }

  of(exchange: string): string {
    return this.#types.get(exchange) ?? 'topic';
  }

  learn(exchange: string, type: string): void {
    // The broker doesn't say which type a delayed-message exchange routes by, so the guess stands.
    if (type !== 'x-delayed-message') this.#types.set(exchange, type);
  }
}

function routingTypeOf(spec: ExchangeSpec): string {
  const inner = spec.arguments['x-delayed-type'];
  return spec.type === 'x-delayed-message' && typeof inner === 'string' ? inner : spec.type;
}

export function planBinding(
  options: Omit<BindingOptions, 'queue' | 'toExchange'>,
  destinationType: BindingPlan['destinationType'],
  destination: string,
  owner: string,
): BindingPlan {
  const { exchange, routingKey, match } = options;
  const keys = routingKey === undefined ? undefined : [...new Set([routingKey].flat())];
  const table = { ...options.arguments, ...match };
  return { source: exchange, destination, destinationType, keys, hasMatch: match !== undefined, table, owner };
}

export function keysOf(binding: BindingPlan, types: ExchangeTypes): readonly string[] {
  return binding.keys ?? [types.of(binding.source) === 'topic' ? '#' : ''];
}

const MATCH_MODES: readonly unknown[] = [undefined, 'all', 'any', 'all-with-x', 'any-with-x'];

export function checkBinding(binding: BindingPlan, types: ExchangeTypes, problems: string[]): void {
  const type = types.of(binding.source);
  const note = (problem: string) => problems.push(`${binding.owner}: ${problem}`);
  const exchange = `'${binding.source}' is a ${type} exchange`;

  if (binding.keys?.length === 0) note('routingKey is an empty array, so nothing would be bound');
  if (binding.hasMatch && type !== 'headers') note(`match needs a headers exchange, but ${exchange}`);
  if (type === 'direct' && binding.keys === undefined) note(`${exchange}, so it needs a routingKey`);
  if (type === 'headers') {
    if (binding.keys?.some(Boolean)) note(`${exchange}, which ignores routingKey; use match`);
    if (!MATCH_MODES.includes(binding.table['x-match']))
      note(`x-match must be 'all', 'any', 'all-with-x' or 'any-with-x'`);
  }
  for (const key of binding.keys ?? []) {
    const words = wordsOf(key);
    const params = words.map(paramOf).filter(Boolean);
    if (params.length > 0 && type !== 'topic') note(`the params in '${key}' need a topic exchange, but ${exchange}`);
    if (new Set(params).size < params.length) note(`'${key}' uses one param name twice`);
    if (type === 'topic' && words.some((word) => !paramOf(word) && /\{[\w$-]*\}/.test(word) && !word.includes('"'))) {
      note(`in '${key}', a param must be a whole word with a name, such as a.{id}.b`);
    }
  }
}

import { isRecord, suggest } from '../../core/schema.js';
import type { StandardSchema } from '../../core/standard-schema.js';
import type { ExchangeOptions } from '../options/topology-options.js';
import { paramOf, wordsOf } from '../routing/pattern.js';
import { invalidMessage } from './errors.js';

/** What `defineMessage` was given. A schema's input is what travels, and its output is what the receiver gets. */
export interface Contract {
  readonly exchange: string | ExchangeOptions;
  readonly routingKey: string;
  readonly schema: StandardSchema;
  readonly reply?: StandardSchema | undefined;
}

/** Marks a contract. A shared symbol, since the contract may come from this package's other build. */
export const CONTRACT = Symbol.for('nestjs-amqp-kit.contract');

export function isContract(value: unknown): value is Contract {
  return typeof value === 'object' && value !== null && CONTRACT in value;
}

export function exchangeNameOf({ exchange }: Contract): string {
  return typeof exchange === 'string' ? exchange : exchange.name;
}

/** The contract's routing key with its params filled in. Throws `INVALID_MESSAGE`. */
export function routingKeyOf({ routingKey }: Contract, params: unknown): string {
  if (!isRecord(params)) throw invalidMessage('params must be an object');
  const words = wordsOf(routingKey);
  const names = words.map(paramOf);
  for (const name of Object.keys(params)) {
    if (names.includes(name)) continue;
    const known = names.filter((other) => other !== undefined);
    throw invalidMessage(`the key has no param named ${name}; ${suggest(name, known)}`);
  }
  return names.map((name, index) => (name ? wordOf(name, params[name]) : words[index])).join('.');
}

function wordOf(name: string, value: unknown): string {
  const refusal = (problem: string) => invalidMessage(`params.${name} ${problem}`);
  if (value === undefined || value === null) throw refusal('is missing');
  if (typeof value !== 'string') throw refusal('must be a string');
  if (value === '') throw refusal('is empty');
  if (value.includes('.')) throw refusal('holds a dot, which would split it into two words of the key');
  return value;
}

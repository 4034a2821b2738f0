import { isRecord } from '../../core/schema.js';
import { isContract, type Contract } from '../../runtime/index.js';

/** A handler's options, less what its contract says. */
export type ContractOptions<Options> = Omit<Options, 'exchange' | 'routingKey'>;

/** Reads a handler's arguments, `(options)` or `(contract, options)`, into unchecked options and the contract. */
export function readArguments(args: readonly unknown[], problems: string[]): { given: unknown; contract?: Contract } {
  const [contract, options = {}] = args;
  if (!isContract(contract)) {
    if (args.length < 2) return { given: contract };
    problems.push('the contract must come from defineMessage(); if it is undefined, look for a circular import');
    return { given: {} };
  }
  if (!isRecord(options)) return { given: options };
  for (const key of ['exchange', 'routingKey']) {
    if (options[key] !== undefined) problems.push(`${key} comes from the contract, so leave it out`);
  }
  return { given: { ...options, exchange: contract.exchange, routingKey: contract.routingKey }, contract };
}

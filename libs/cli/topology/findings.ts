import type { BindingSpec } from '../../core/topology.js';
import { checkBinding, type ExchangeTypes, type TopologySlice } from '../../runtime/index.js';
import { counted, json } from '../text.js';
import { describeRoute, type Topology } from './model.js';

export interface Subject {
  readonly kind: 'exchange' | 'queue' | 'binding';
  readonly name: string;
  /** The handler or the option that asks for it. */
  readonly owner: string;
  readonly binding?: BindingSpec;
}

export interface Difference extends Subject {
  readonly problem: 'missing' | 'different' | 'stale';
  /** With `different`: the flag or argument, and its two values. `null` is unset. */
  readonly field?: string;
  readonly wanted?: unknown;
  readonly actual?: unknown;
  /** The broker's words, where they don't tell the actual value. */
  readonly detail?: string;
}

export interface Findings {
  /** Whether bindings and every argument were compared. */
  readonly complete: boolean;
  readonly differences: readonly Difference[];
  /** What wasn't compared, and what is worth a look but no difference. */
  readonly notes: readonly string[];
}

export function bindingSubject(given: BindingSpec, owner: string): Subject {
  const { source, destination, destinationType, routingKey, arguments: table } = given;
  const route = describeRoute(given);
  const name = `${source} -> ${destinationType} ${destination}${route && ` [${route}]`}`;
  return {
    kind: 'binding',
    name,
    owner,
    binding: { source, destination, destinationType, routingKey, arguments: table },
  };
}

/** An exchange that is used by its bare name may have a type that its bindings don't suit, which fails the boot. */
export function misfits({ bindings }: TopologySlice, types: ExchangeTypes): Difference[] {
  return bindings.flatMap((binding) => {
    const { source: name, owner } = binding;
    const problems: string[] = [];
    checkBinding(binding, types, problems);
    return problems.map((problem): Difference => ({
      kind: 'exchange',
      name,
      owner,
      problem: 'different',
      detail: problem.slice(`${owner}: `.length),
    }));
  });
}

export function headingOf({ connection, broker }: Topology): string {
  return `Connection '${connection}' at ${broker.first.endpoint.label}`;
}

export function describeFindings(topology: Topology, { differences, notes }: Findings): string[] {
  const summary = differences.length === 0 ? 'no differences' : counted(differences.length, 'difference');
  return [
    `${headingOf(topology)}: ${summary}`,
    ...differences.map(describeDifference),
    ...notes.map((note) => `Note: ${note}`),
  ];
}

export function describeDifference({ problem, kind, name, owner, field, wanted, actual, detail }: Difference): string {
  const show = (value: unknown) => (value === null ? 'unset' : value === undefined ? 'unknown' : json(value));
  const values = field && `${field}: wanted ${show(wanted)}, actual ${show(actual)}`;
  return [`  ${problem.padEnd(9)}`, `${kind} ${name}`, `(${owner})`, values, detail].filter(Boolean).join('  ');
}

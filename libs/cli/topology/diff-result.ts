import type { BindingSpec } from '../../core/topology.js';
import { checkBinding, type ExchangeTypes, type TopologySlice } from '../../runtime/index.js';
import { formatCount, printableJson } from '../text.js';
import { describeRoute, type Topology } from './model.js';

export interface TopologyItem {
  readonly kind: 'exchange' | 'queue' | 'binding';
  readonly name: string;
  /** The handler or the option that requires it. */
  readonly owner: string;
  readonly binding?: BindingSpec;
}

export interface Difference extends TopologyItem {
  readonly problem: 'missing' | 'different' | 'stale' | 'policy';
  /** For `different` and `policy`: the flag, argument or key that differs, followed by its two values. `null` means unset. */
  readonly field?: string;
  readonly wanted?: unknown;
  readonly actual?: unknown;
  /** The name of the policy that sets the actual value. */
  readonly policy?: string;
  /** What the policy does, or the broker's error text if the actual value can't be read from it. */
  readonly detail?: string;
}

export interface DiffResult {
  /** Whether bindings and every argument were compared. */
  readonly complete: boolean;
  readonly differences: readonly Difference[];
  /** The side queues that no handler needs. Each has a note too. */
  readonly unneeded: readonly string[];
  /** What wasn't compared, and anything else that deserves attention but isn't a difference. */
  readonly notes: readonly string[];
}

export function bindingItem(binding: BindingSpec, owner: string): TopologyItem {
  const { source, destination, destinationType, routingKey, arguments: table } = binding;
  const route = describeRoute(binding);
  const name = `${source} -> ${destinationType} ${destination}${route && ` [${route}]`}`;
  return {
    kind: 'binding',
    name,
    owner,
    binding: { source, destination, destinationType, routingKey, arguments: table },
  };
}

/**
 * If the app refers to an exchange only by name, its type on the broker may not suit the app's bindings. That makes the
 * app's startup fail.
 */
export function exchangeTypeConflicts({ bindings }: TopologySlice, types: ExchangeTypes): Difference[] {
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
  return `Connection '${connection}' at ${broker.connectOptions.endpoint.label}`;
}

export function describeDiffResult(topology: Topology, { differences, notes }: DiffResult): string[] {
  const summary = differences.length === 0 ? 'no differences' : formatCount(differences.length, 'difference');
  return [
    `${headingOf(topology)}: ${summary}`,
    ...differences.map(describeDifference),
    ...notes.map((note) => `Note: ${note}`),
  ];
}

export function describeDifference({ problem, kind, name, owner, field, wanted, actual, detail }: Difference): string {
  const show = (value: unknown) => (value === null ? 'unset' : value === undefined ? 'unknown' : printableJson(value));
  const values = field && `${field}: wanted ${show(wanted)}, actual ${show(actual)}`;
  return [`  ${problem.padEnd(9)}`, `${kind} ${name}`, `(${owner})`, values, detail].filter(Boolean).join('  ');
}

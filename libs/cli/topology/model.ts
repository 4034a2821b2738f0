/** A connection's plan, flattened into what it wants of the broker. */
import type { FieldTable } from '../../core/field-value.js';
import type { BindingSpec, QueueSpec } from '../../core/topology.js';
import type { PlannedConnection } from '../../nest/registry.js';
import {
  ExchangeTypes,
  keysOf,
  withoutParams,
  type BindingPlan,
  type QueueDeclaration,
  type QueuePlan,
  type TopologySlice,
  type TopologyMode,
} from '../../runtime/index.js';
import type { Broker } from '../broker.js';
import { json } from '../text.js';

export interface Topology extends TopologySlice {
  readonly connection: string;
  readonly mode: TopologyMode;
  readonly broker: Broker;
  /** The app declares nothing for a disabled one, so only its exchange is in the slice. */
  readonly consumers: readonly QueuePlan[];
}

/** One binding on the broker. Its destination is a queue's id, which is its name unless it is temporary. */
export interface Binding extends BindingSpec {
  readonly owner: string;
}

export function topologyOf({ name, options, plan }: PlannedConnection, broker: Broker): Topology {
  const slices = [plan.shared, ...plan.queues.filter(({ enabled }) => enabled).map(({ slice }) => slice)];
  return {
    connection: name,
    mode: options.topology?.mode ?? 'declare',
    broker,
    exchanges: plan.shared.exchanges,
    queues: uniqueBy(
      slices.flatMap(({ queues }) => queues),
      ({ id }) => id,
    ),
    bindings: [...new Set(slices.flatMap(({ bindings }) => bindings))],
    consumers: plan.queues,
  };
}

/** Without exclusive queues, which live and die with the app's own connection. */
export function lasting({ exchanges, queues, bindings }: TopologySlice): TopologySlice {
  const exclusive = new Set(queues.filter(({ spec }) => spec.exclusive).map(({ id }) => id));
  return {
    exchanges,
    queues: queues.filter(({ id }) => !exclusive.has(id)),
    bindings: bindings.filter(
      ({ destinationType, destination }) => destinationType !== 'queue' || !exclusive.has(destination),
    ),
  };
}

/** As the broker keeps it: a super stream is an exchange, with a stream bound to it for each partition. */
export function stored(slice: TopologySlice): TopologySlice {
  const { exchanges, queues, bindings } = lasting(slice);
  const isSuper = ({ spec }: QueueDeclaration) => 'x-partitions' in spec.arguments;
  const supers = queues.filter(isSuper).map(superStreamParts);
  return {
    exchanges: [...exchanges, ...supers.flatMap((parts) => parts.exchanges)],
    queues: [...queues.filter((queue) => !isSuper(queue)), ...supers.flatMap((parts) => parts.queues)],
    bindings: [...bindings, ...supers.flatMap((parts) => parts.bindings)],
  };
}

function superStreamParts({ spec, owner }: QueueDeclaration): TopologySlice {
  const { 'x-partitions': count, ...table } = spec.arguments;
  const names = Array.from({ length: Number(count) }, (_, index) => `${spec.name}-${index}`);
  const flags = { durable: true, autoDelete: false, internal: false };
  return {
    exchanges: [
      {
        spec: { name: spec.name, type: 'direct', ...flags, arguments: { 'x-super-stream': true } },
        bare: false,
        owner,
      },
    ],
    queues: names.map((name) => ({
      id: name,
      label: `queue '${name}'`,
      spec: { ...spec, name, arguments: table },
      role: 'work',
      owner,
    })),
    bindings: names.map((destination, index) => ({
      source: spec.name,
      destination,
      destinationType: 'queue',
      keys: [String(index)],
      hasMatch: false,
      table: { 'x-stream-partition-order': index },
      owner,
    })),
  };
}

export function bindingsOf(slice: TopologySlice, types = new ExchangeTypes(slice.exchanges)): Binding[] {
  return uniqueBy(
    slice.bindings.flatMap((binding) => expand(binding, types)),
    identityOf,
  );
}

function expand(binding: BindingPlan, types: ExchangeTypes): Binding[] {
  const { source, destination, destinationType, table, owner } = binding;
  return keysOf(binding, types).map((key) => {
    const routingKey = types.of(source) === 'topic' ? withoutParams(key) : key;
    return { source, destination, destinationType, routingKey, arguments: table, owner };
  });
}

export function identityOf({
  source,
  destinationType,
  destination,
  routingKey,
  arguments: table,
}: BindingSpec): string {
  return canonical([source, destinationType, destination, routingKey, table]);
}

/** The same text for values that the broker takes for the same: the order of keys and a number's width don't count. */
export function canonical(value: unknown): string {
  const sorted = (_key: string, entry: unknown) =>
    typeof entry === 'object' && entry !== null && !Array.isArray(entry)
      ? Object.fromEntries(Object.entries(entry).sort(([a], [b]) => (a < b ? -1 : 1)))
      : entry;
  return JSON.stringify(JSON.parse(json(value ?? null), sorted));
}

/** Whether the app gives only its name and declares nothing, so that any queue of that name will do. */
export function takesAsItIs({ durable, autoDelete, arguments: table }: QueueSpec, mode: TopologyMode): boolean {
  return mode !== 'declare' && durable && !autoDelete && Object.keys(table).length === 0;
}

/** Such as `order.*`, or for a headers exchange `region="eu"`. */
export function describeRoute({ routingKey, arguments: table }: BindingSpec): string {
  return [routingKey, ...describeTable(table)].filter(Boolean).join(' ');
}

export function describeTable(table: FieldTable): string[] {
  return Object.entries(table).flatMap(([key, value]) => (value === undefined ? [] : [`${key}=${json(value)}`]));
}

function uniqueBy<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  const firsts = new Map<string, T>();
  for (const item of items) if (!firsts.has(keyOf(item))) firsts.set(keyOf(item), item);
  return [...firsts.values()];
}

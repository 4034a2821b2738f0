/** A connection's plan, flattened into the exchanges, queues and bindings that it needs on the broker. */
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
  type TopologyMode,
  type TopologySlice,
} from '../../runtime/index.js';
import type { BrokerTarget } from '../broker-target.js';
import { printableJson } from '../text.js';

export interface Topology extends TopologySlice {
  readonly connection: string;
  readonly mode: TopologyMode;
  readonly broker: BrokerTarget;
  /** Includes disabled consumers. The app declares nothing for those, so only their exchanges are in this topology. */
  readonly consumers: readonly QueuePlan[];
}

/** One binding on the broker. Its destination is a queue's id, which is its name unless it is temporary. */
export interface Binding extends BindingSpec {
  readonly owner: string;
}

export function topologyOf({ name, options, plan }: PlannedConnection, broker: BrokerTarget): Topology {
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

/** The side queues that the app declares only at their first use. */
export function onDemandQueuesOf({ consumers }: Topology): QueueDeclaration[] {
  return consumers.filter(({ enabled }) => enabled).flatMap(({ onDemand }) => onDemand);
}

/** Leaves out exclusive queues and their bindings, since they exist only as long as the app's own connection. */
export function withoutExclusiveQueues({ exchanges, queues, bindings }: TopologySlice): TopologySlice {
  const exclusive = new Set(queues.filter(({ spec }) => spec.exclusive).map(({ id }) => id));
  return {
    exchanges,
    queues: queues.filter(({ id }) => !exclusive.has(id)),
    bindings: bindings.filter(
      ({ destinationType, destination }) => destinationType !== 'queue' || !exclusive.has(destination),
    ),
  };
}

/**
 * The topology as the broker stores it: no exclusive queues, and each super stream as an exchange with one stream bound
 * to it per partition.
 */
export function asStoredOnBroker(slice: TopologySlice): TopologySlice {
  const { exchanges, queues, bindings } = withoutExclusiveQueues(slice);
  const isSuperStream = ({ spec }: QueueDeclaration) => 'x-partitions' in spec.arguments;
  const superStreams = queues.filter(isSuperStream).map(expandSuperStream);
  return {
    exchanges: [...exchanges, ...superStreams.flatMap((parts) => parts.exchanges)],
    queues: [...queues.filter((queue) => !isSuperStream(queue)), ...superStreams.flatMap((parts) => parts.queues)],
    bindings: [...bindings, ...superStreams.flatMap((parts) => parts.bindings)],
  };
}

function expandSuperStream({ spec, owner }: QueueDeclaration): TopologySlice {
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
    slice.bindings.flatMap((binding) => expandBindingKeys(binding, types)),
    bindingIdentity,
  );
}

function expandBindingKeys(binding: BindingPlan, types: ExchangeTypes): Binding[] {
  const { source, destination, destinationType, table, owner } = binding;
  return keysOf(binding, types).map((key) => {
    const routingKey = types.of(source) === 'topic' ? withoutParams(key) : key;
    return { source, destination, destinationType, routingKey, arguments: table, owner };
  });
}

export function bindingIdentity({
  source,
  destinationType,
  destination,
  routingKey,
  arguments: table,
}: BindingSpec): string {
  return canonicalJson([source, destinationType, destination, routingKey, table]);
}

/** Gives the same text for values that the broker treats as equal: key order and number width are ignored. */
export function canonicalJson(value: unknown): string {
  const sortKeys = (_key: string, entry: unknown) =>
    typeof entry === 'object' && entry !== null && !Array.isArray(entry)
      ? Object.fromEntries(Object.entries(entry).sort(([a], [b]) => (a < b ? -1 : 1)))
      : entry;
  return JSON.stringify(JSON.parse(printableJson(value ?? null), sortKeys));
}

/** Whether the app only names the queue and doesn't declare it, so that any queue with that name will do. */
export function acceptsAnyExistingQueue(
  { durable, autoDelete, arguments: table }: QueueSpec,
  mode: TopologyMode,
): boolean {
  return mode !== 'declare' && durable && !autoDelete && Object.keys(table).length === 0;
}

/** The type that the broker gives a queue which is declared without one. */
export function defaultTypeOf({ durable, autoDelete }: QueueSpec, vhostDefault: string): string {
  return durable && !autoDelete ? vhostDefault : 'classic';
}

/** Such as `order.*`, or for a headers exchange `region="eu"`. */
export function describeRoute({ routingKey, arguments: table }: BindingSpec): string {
  return [routingKey, ...describeTable(table)].filter(Boolean).join(' ');
}

export function describeTable(table: FieldTable): string[] {
  return Object.entries(table).flatMap(([key, value]) =>
    value === undefined ? [] : [`${key}=${printableJson(value)}`],
  );
}

function uniqueBy<T>(items: readonly T[], keyOf: (item: T) => string): T[] {
  const firstByKey = new Map<string, T>();
  for (const item of items) if (!firstByKey.has(keyOf(item))) firstByKey.set(keyOf(item), item);
  return [...firstByKey.values()];
}

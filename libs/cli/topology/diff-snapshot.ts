/** The complete diff, against a snapshot from the management API. */
import type { FieldTable } from '../../core/field-value.js';
import type { BindingSpec } from '../../core/topology.js';
import { ExchangeTypes, type ExchangePlan, type QueueDeclaration, type TopologySlice } from '../../runtime/index.js';
import { diffPolicies } from './diff-policies.js';
import {
  bindingItem,
  exchangeTypeConflicts,
  type Difference,
  type DiffResult,
  type TopologyItem,
} from './diff-result.js';
import type { VhostSnapshot } from './management.js';
import {
  acceptsAnyExistingQueue,
  asStoredOnBroker,
  bindingIdentity,
  bindingsOf,
  canonicalJson,
  defaultTypeOf,
  onDemandQueuesOf,
  type Topology,
} from './model.js';
import { unneededNote, unneededSideQueues } from './unneeded.js';

export function diffSnapshot(
  topology: Topology,
  snapshot: VhostSnapshot,
  acceptedPolicies: readonly string[],
): DiffResult {
  const slice = asStoredOnBroker(topology);
  const types = new ExchangeTypes(slice.exchanges);
  for (const { spec, bare } of slice.exchanges) {
    const found = snapshot.exchanges.get(spec.name);
    if (bare && found) types.learn(spec.name, found.type);
  }
  const bindings = diffBindings(topology, slice, types, snapshot);
  const eventual = { ...slice, queues: [...slice.queues, ...onDemandQueuesOf(topology)] };
  const policies = diffPolicies(topology, eventual, snapshot, acceptedPolicies);
  // We bind no side queue, so one that is bound is someone's own.
  const bound = new Set(snapshot.bindings.filter(({ source }) => source !== '').map(({ destination }) => destination));
  const unneeded = unneededSideQueues(topology, [...snapshot.queues.keys()]).filter((name) => !bound.has(name));
  return {
    complete: true,
    differences: [
      ...slice.exchanges.flatMap((exchange) => diffExchange(exchange, snapshot)),
      ...exchangeTypeConflicts(topology, types),
      ...slice.queues.flatMap((queue) => diffQueue(queue, topology, snapshot)),
      ...bindings.differences,
      ...policies.differences,
    ],
    unneeded,
    notes: [...bindings.notes, ...unneeded.map(unneededNote), ...policies.notes],
  };
}

function diffExchange({ spec, bare, owner }: ExchangePlan, { exchanges }: VhostSnapshot): Difference[] {
  const item: TopologyItem = { kind: 'exchange', name: spec.name, owner };
  const found = exchanges.get(spec.name);
  if (found === undefined) return [{ ...item, problem: 'missing' }];
  if (bare) return [];
  const flags = { type: spec.type, durable: spec.durable, auto_delete: spec.autoDelete, internal: spec.internal };
  return [...diffFields(item, flags, found, Object.keys(flags)), ...diffFields(item, spec.arguments, found.arguments)];
}

function diffQueue(queue: QueueDeclaration, topology: Topology, snapshot: VhostSnapshot): Difference[] {
  const { spec, owner, mode = topology.mode } = queue;
  const item: TopologyItem = { kind: 'queue', name: spec.name, owner };
  const found = snapshot.queues.get(spec.name);
  if (found === undefined) return [{ ...item, problem: 'missing' }];
  if (acceptsAnyExistingQueue(spec, mode)) return [];
  const flags = { durable: spec.durable, auto_delete: spec.autoDelete, exclusive: spec.exclusive };
  // The broker sets these two arguments itself when a declaration omits them.
  const wanted = {
    'x-queue-type': defaultTypeOf(spec, snapshot.defaultQueueType),
    'x-queue-leader-locator': found.arguments['x-queue-leader-locator'],
    ...spec.arguments,
  };
  const actual = { ...found.arguments, 'x-queue-type': found.type };
  return [...diffFields(item, flags, found, Object.keys(flags)), ...diffFields(item, wanted, actual)];
}

function diffFields(
  item: TopologyItem,
  wanted: FieldTable,
  actual: FieldTable,
  fields = Object.keys({ ...wanted, ...actual }),
): Difference[] {
  return fields
    .filter((field) => canonicalJson(wanted[field]) !== canonicalJson(actual[field]))
    .map((field) => ({
      ...item,
      problem: 'different',
      field,
      wanted: wanted[field] ?? null,
      actual: actual[field] ?? null,
    }));
}

/**
 * A binding that the app doesn't declare is stale if its destination is a queue that the app both binds and consumes.
 * If its destination is another of the app's queues, or an exchange that the app binds, it may belong to another
 * service, so it only gets a note. The binding of a super stream's extra partition is stale too, since it makes the
 * app's startup fail.
 */
function diffBindings({ consumers }: Topology, slice: TopologySlice, types: ExchangeTypes, snapshot: VhostSnapshot) {
  const wanted = bindingsOf(slice, types);
  const actual = snapshot.bindings.filter(({ source }) => source !== '');
  const [wantedIds, actualIds] = [wanted, actual].map((all) => new Set(all.map(bindingIdentity)));
  const destinationOf = ({ destinationType, destination }: BindingSpec) => `${destinationType} ${destination}`;
  const boundDestinations = new Set(wanted.map(destinationOf));
  const queueOwners = new Map(slice.queues.map(({ id, owner }) => [`queue ${id}`, owner]));
  const consumedQueues = new Set(consumers.filter(({ enabled }) => enabled).map(({ queue }) => `queue ${queue.id}`));
  const superStreamOwners = new Map(
    slice.exchanges.filter(({ spec }) => spec.arguments['x-super-stream']).map(({ spec, owner }) => [spec.name, owner]),
  );

  const differences = wanted
    .filter((binding) => !actualIds.has(bindingIdentity(binding)))
    .map((binding): Difference => ({ ...bindingItem(binding, binding.owner), problem: 'missing' }));
  const notes: string[] = [];
  for (const binding of actual.filter((entry) => !wantedIds.has(bindingIdentity(entry)))) {
    const destination = destinationOf(binding);
    const superStreamOwner =
      'x-stream-partition-order' in binding.arguments ? superStreamOwners.get(binding.source) : undefined;
    const item = bindingItem(binding, superStreamOwner ?? queueOwners.get(destination) ?? '');
    if (superStreamOwner !== undefined || (boundDestinations.has(destination) && consumedQueues.has(destination)))
      differences.push({ ...item, problem: 'stale' });
    else if (boundDestinations.has(destination) || queueOwners.has(destination))
      notes.push(`The binding ${item.name} isn't the app's; it may be stale, or someone else's.`);
  }
  return { differences, notes };
}

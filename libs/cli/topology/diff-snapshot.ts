/** The complete diff, against what the management API describes. */
import type { FieldTable } from '../../core/field-value.js';
import type { BindingSpec } from '../../core/topology.js';
import { ExchangeTypes, type ExchangePlan, type QueueDeclaration, type TopologySlice } from '../../runtime/index.js';
import { bindingSubject, misfits, type Difference, type Findings, type Subject } from './findings.js';
import type { Snapshot } from './management.js';
import { bindingsOf, canonical, identityOf, stored, takesAsItIs, type Topology } from './model.js';

export function diffSnapshot(topology: Topology, snapshot: Snapshot): Findings {
  const slice = stored(topology);
  const types = new ExchangeTypes(slice.exchanges);
  for (const { spec, bare } of slice.exchanges) {
    const found = snapshot.exchanges.get(spec.name);
    if (bare && found) types.learn(spec.name, found.type);
  }
  const bindings = diffBindings(topology, slice, types, snapshot);
  return {
    complete: true,
    differences: [
      ...slice.exchanges.flatMap((exchange) => diffExchange(exchange, snapshot)),
      ...misfits(topology, types),
      ...slice.queues.flatMap((queue) => diffQueue(queue, topology, snapshot)),
      ...bindings.differences,
    ],
    notes: [...bindings.notes, ...leftOverRetryQueues(slice, snapshot)],
  };
}

function diffExchange({ spec, bare, owner }: ExchangePlan, { exchanges }: Snapshot): Difference[] {
  const subject: Subject = { kind: 'exchange', name: spec.name, owner };
  const found = exchanges.get(spec.name);
  if (found === undefined) return [{ ...subject, problem: 'missing' }];
  if (bare) return [];
  const flags = { type: spec.type, durable: spec.durable, auto_delete: spec.autoDelete, internal: spec.internal };
  return [...compare(subject, flags, found, Object.keys(flags)), ...compare(subject, spec.arguments, found.arguments)];
}

function diffQueue({ spec, owner }: QueueDeclaration, { mode }: Topology, snapshot: Snapshot): Difference[] {
  const subject: Subject = { kind: 'queue', name: spec.name, owner };
  const found = snapshot.queues.get(spec.name);
  if (found === undefined) return [{ ...subject, problem: 'missing' }];
  if (takesAsItIs(spec, mode)) return [];
  const flags = { durable: spec.durable, auto_delete: spec.autoDelete, exclusive: spec.exclusive };
  // The broker fills these two in by itself.
  const wanted = {
    'x-queue-type': spec.durable && !spec.autoDelete ? snapshot.defaultQueueType : 'classic',
    'x-queue-leader-locator': found.arguments['x-queue-leader-locator'],
    ...spec.arguments,
  };
  const actual = { ...found.arguments, 'x-queue-type': found.type };
  return [...compare(subject, flags, found, Object.keys(flags)), ...compare(subject, wanted, actual)];
}

function compare(
  subject: Subject,
  wanted: FieldTable,
  actual: FieldTable,
  fields = Object.keys({ ...wanted, ...actual }),
): Difference[] {
  return fields
    .filter((field) => canonical(wanted[field]) !== canonical(actual[field]))
    .map((field) => ({
      ...subject,
      problem: 'different',
      field,
      wanted: wanted[field] ?? null,
      actual: actual[field] ?? null,
    }));
}

/**
 * A binding is stale if it leads into a queue that the app both binds and consumes. What leads into its other queues, or
 * into an exchange that it binds, may well be another service's. A super stream's surplus partition is stale too, since it
 * fails the boot.
 */
function diffBindings({ consumers }: Topology, slice: TopologySlice, types: ExchangeTypes, snapshot: Snapshot) {
  const wanted = bindingsOf(slice, types);
  const actual = snapshot.bindings.filter(({ source }) => source !== '');
  const [wantedIds, actualIds] = [wanted, actual].map((all) => new Set(all.map(identityOf)));
  const endOf = ({ destinationType, destination }: BindingSpec) => `${destinationType} ${destination}`;
  const bound = new Set(wanted.map(endOf));
  const owners = new Map(slice.queues.map(({ id, owner }) => [`queue ${id}`, owner]));
  const consumed = new Set(consumers.filter(({ enabled }) => enabled).map(({ queue }) => `queue ${queue.id}`));
  const superStreams = new Map(
    slice.exchanges.filter(({ spec }) => spec.arguments['x-super-stream']).map(({ spec, owner }) => [spec.name, owner]),
  );

  const differences = wanted
    .filter((binding) => !actualIds.has(identityOf(binding)))
    .map((binding): Difference => ({ ...bindingSubject(binding, binding.owner), problem: 'missing' }));
  const notes: string[] = [];
  for (const binding of actual.filter((entry) => !wantedIds.has(identityOf(entry)))) {
    const end = endOf(binding);
    const partitioner = 'x-stream-partition-order' in binding.arguments ? superStreams.get(binding.source) : undefined;
    const subject = bindingSubject(binding, partitioner ?? owners.get(end) ?? '');
    if (partitioner !== undefined || (bound.has(end) && consumed.has(end)))
      differences.push({ ...subject, problem: 'stale' });
    else if (bound.has(end) || owners.has(end))
      notes.push(`The binding ${subject.name} isn't the app's; it may be stale, or someone else's.`);
  }
  return { differences, notes };
}

function leftOverRetryQueues({ queues }: TopologySlice, snapshot: Snapshot): string[] {
  const known = new Set(queues.map(({ spec }) => spec.name));
  return [...snapshot.queues.keys()]
    .filter((name) => !known.has(name) && known.has(name.replace(/\.retry\.\d+$/, '')))
    .map((name) => `No handler uses the retry queue '${name}'; delete it once it is empty.`);
}

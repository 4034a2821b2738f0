/** Side queues that the app's handlers no longer need. */
import { deadQueueName, type QueuePlan } from '../../runtime/index.js';
import type { Topology } from './model.js';

const SIDE_QUEUE = /^(.*)\.(?:retry\.\d+|dead)$/s;

/**
 * Those of `names` that are named like a side queue of a queue which the app consumes, and that nothing in the app refers to.
 * The side queues of a queue that it only declares belong to whoever consumes that.
 */
export function unneededSideQueues(topology: Topology, names: readonly string[]): string[] {
  const consumed = new Set(topology.consumers.filter(({ enabled }) => enabled).map(({ queue }) => queue.spec.name));
  // A disabled handler may be enabled in other replicas.
  const queues = [
    ...topology.queues,
    ...topology.consumers.flatMap(({ slice, onDemand }) => [...slice.queues, ...onDemand]),
  ];
  const needed = new Set<unknown>([
    ...queues.flatMap(({ spec }) => [spec.name, spec.arguments['x-dead-letter-routing-key']]),
    ...topology.consumers.filter(leavesParkingToBroker).map(({ queue }) => deadQueueName(queue.spec.name)),
  ]);
  return names.filter((name) => !needed.has(name) && consumed.has(SIDE_QUEUE.exec(name)?.[1] ?? '\n'));
}

/** A policy, which the app doesn't know, may lead to the dead queue then. */
function leavesParkingToBroker({ handlers }: QueuePlan): boolean {
  return handlers.some(({ failure }) => failure.end === 'reject');
}

export function unneededNote(name: string): string {
  const kind = name.endsWith(deadQueueName('')) ? 'dead' : 'retry';
  return `No handler uses the ${kind} queue '${name}'; topology prune deletes it once it is empty.`;
}

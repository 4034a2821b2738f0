import type { QueuePlan } from '../plan/plan.js';
import type { Declared } from '../topology/declarer.js';

/**
 * Closed for a moment as consuming begins, while each queue saves the messages that are close to the broker's delivery
 * limit. No handler runs meanwhile, and the boot waits, since either may end the process.
 */
export class StartGate {
  /** `undefined` while it is open. */
  opening: Promise<void> | undefined;

  closeDuring(work: readonly Promise<unknown>[]): void {
    if (work.length > 0) this.opening = Promise.all(work).then(() => (this.opening = undefined));
  }
}

/** How many messages were waiting in what may be a quorum queue, if a copy could save them from its delivery limit. */
export function backlogAtRisk(
  { queue, redelivery, defaultHandler }: QueuePlan,
  declared: Declared | undefined,
): number {
  const type = queue.spec.arguments['x-queue-type'];
  const copies = redelivery.requeueFrom < Infinity || defaultHandler.failure.end === 'park';
  if (!copies || !declared?.connection.topology || (type ?? 'quorum') !== 'quorum') return 0;
  return declared.backlogs.get(queue.id) ?? (type === 'quorum' ? Infinity : 0);
}

import type { Delivery } from '../../core/driver.js';
import { deathsOf } from '../message/deaths.js';
import { storedRedeliveries, type Redeliveries } from '../message/stored-format.js';
import type { QueuePlan } from '../plan/plan.js';
import { DEFAULT_DELIVERY_LIMIT } from '../plan/redelivery-plan.js';

/** What is known of a message's earlier deliveries. */
export interface History {
  /** All that were counted: by the broker, by `redelivered`, and before it was moved to the back of the queue. */
  readonly count: number;
  /** Those that count toward the broker's delivery limit. */
  readonly brokerCount: number;
  /** What its headers say. */
  readonly stored: Redeliveries;
  /** Whether it has come back unsettled since it last joined the queue. */
  readonly returned: boolean;
  /** Whether the count may be that of another queue, which dead-lettered the message into this one. */
  readonly doubtful: boolean;
}

const NOTHING_STORED: Redeliveries = { count: 0, lastRun: false };
export const NO_HISTORY: History = {
  count: 0,
  brokerCount: 0,
  stored: NOTHING_STORED,
  returned: false,
  doubtful: false,
};

/** `early` says that it is among a receiver's first deliveries, where what a dead process held comes back. */
export function historyOf(
  delivery: Delivery,
  { queue, redelivery }: QueuePlan,
  early: boolean,
  hasQuorumQueues: boolean,
): History {
  const stored = storedRedeliveries(delivery);
  if (!delivery.redelivered && stored === undefined) return NO_HISTORY;
  const [death] = deathsOf(delivery.properties);
  const doubtful = death !== undefined && !death.queue.startsWith(`${queue.spec.name}.retry.`);
  // On its first delivery here, RabbitMQ shows a message with the count that it reached in the queue before.
  const { deliveryCount } = delivery;
  const inherited = deliveryCount > redelivery.deliveryLimit || deliveryCount === DEFAULT_DELIVERY_LIMIT + 1;
  const brokerCount = doubtful && inherited ? 0 : deliveryCount;

  // A classic queue only sets the flag. Over AMQP 1.0 every dead-lettered message has it, and with that every retry.
  const isQuorum =
    (hasQuorumQueues && queue.spec.arguments['x-queue-type'] === 'quorum') ||
    'x-acquired-count' in (delivery.properties.headers ?? {});
  const onlyFlagged = delivery.redelivered && deliveryCount === 0 && !isQuorum;
  // A copy can't have another user's id, which a guard may need.
  const mayCopy = redelivery.requeues && delivery.properties.userId === undefined;
  const returns = brokerCount || Number(onlyFlagged && mayCopy && (early || death === undefined));
  const count = (stored?.count ?? 0) + returns;
  if (count === 0) return NO_HISTORY;
  return { count, brokerCount, stored: stored ?? NOTHING_STORED, returned: returns > 0, doubtful };
}

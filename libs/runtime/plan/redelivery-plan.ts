import type { QueueSpec } from '../../core/topology.js';
import type { HandlerPlan, QueueDeclaration, RedeliveryPlan } from './plan.js';

/** RabbitMQ 4's default. */
export const DEFAULT_DELIVERY_LIMIT = 20;
const DEFAULT_MAX_REDELIVERIES = 10;

/** Side queues and copies would outlive such a queue, or be of no use, since it goes with its consumer. */
export function isShortLived({ exclusive, autoDelete, arguments: table }: QueueSpec): boolean {
  return exclusive || autoDelete || 'x-expires' in table;
}

/** LavinMQ then drops a copy as a repeat, by a header of the user's own that the copy must keep. */
export function dropsCopies({ arguments: table }: QueueSpec): boolean {
  return 'x-deduplication-header' in table;
}

/** Messages that would wait longer than this for a hold to end go back to the broker. */
export function longestHoldMs(consumerTimeoutMs: number): number {
  return consumerTimeoutMs / 4;
}

/** The counts are chosen well below the delivery limit, since a crash can also interrupt the copy that saves a message. */
export function planRedelivery(
  { spec }: QueueDeclaration,
  handlers: readonly HandlerPlan[],
  keepsOrder: boolean,
  maxRedeliveries: number | undefined,
): RedeliveryPlan {
  const given = spec.arguments['x-delivery-limit'];
  const deliveryLimit = typeof given !== 'number' ? DEFAULT_DELIVERY_LIMIT : given > 0 ? given : Infinity;
  const ends = handlers.map(({ failure }) => failure.end);
  // A copy would change the key that the queue's own dead-letter exchange sees.
  const mayCopy = !isShortLived(spec) && !dropsCopies(spec) && !ends.includes('reject') && !ends.includes('stop');
  const runsInOrder = keepsOrder || (maxRedeliveries === undefined && handlers.every(isSerial));
  const requeues = mayCopy && !runsInOrder && ends.some((end) => end !== 'answer');

  const parkFrom = Math.ceil(deliveryLimit * 0.8);
  const wanted = maxRedeliveries ?? DEFAULT_MAX_REDELIVERIES;
  const max = requeues ? wanted : Math.min(wanted, Math.max(0, parkFrom - 2));
  const early = Math.max(2, Math.min(max + 2, Math.floor(deliveryLimit * 0.6)));
  // With no dead queue, breaking the order is better than losing the message.
  const requeueFrom = requeues ? early : mayCopy && !ends.includes('park') ? parkFrom : Infinity;
  // Late enough that a few ordinary restarts don't slow a queue to one message at a time.
  return { deliveryLimit, max, suspectFrom: Math.max(1, Math.ceil(max / 2)), requeues, requeueFrom, parkFrom };
}

function isSerial({ options }: HandlerPlan): boolean {
  return options.concurrency === 1;
}

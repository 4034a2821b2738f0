import { either, integer, isRecord, object, oneOf, optional } from '../../core/schema.js';
import { MAX_TTL_MS, name } from './topology-options.js';

/** Turns on `delayMs` and `deliverAt`. */
export interface DelayOptions {
  /** Starts the names of the queues in which messages wait. Replicas of one service share it. */
  name: string;
  /** The longest delay that a publish may ask for. It can change between deploys. Default: 30 days. */
  maxMs?: number;
}

/** Turns on `delayMs` and `deliverAt` where the broker can hold a message back by itself: Artemis and ActiveMQ Classic. */
export interface BrokerDelayOptions {
  /** The boot fails with `UNSUPPORTED` if the broker has no scheduler. */
  scheduler: 'broker';
  /** The longest delay that a publish may ask for. Default: 30 days. */
  maxMs?: number;
}

export const DEFAULT_MAX_DELAY_MS = 30 * 86_400_000;

/** With `delays`, a longer retry delay gets no retry queue of its own. */
export const LONGEST_RETRY_QUEUE_MS = 3_600_000;

const maxMs = optional(integer(1, MAX_TTL_MS));
const inQueues = object<DelayOptions>({ name, maxMs });
const byBroker = object<BrokerDelayOptions>({ scheduler: oneOf('broker'), maxMs });

export const delayOptions = either<DelayOptions | BrokerDelayOptions>((value) =>
  isRecord(value) && 'scheduler' in value ? byBroker : inQueues,
);

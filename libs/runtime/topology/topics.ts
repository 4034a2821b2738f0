/**
 * On a JMS broker an exchange is a topic, which needs no declaring, and a queue that is bound to it is a subscription. That
 * gets all of the topic's messages, so the bindings are applied as they arrive.
 */
import type { DriverConnection } from '../../core/driver.js';
import { unsupported } from '../../core/errors.js';
import type { ExchangeSpec, QueueSpec } from '../../core/topology.js';
import type { TopologyMode } from '../options/topology-options.js';
import type { QueuePlan, TopologySlice } from '../plan/plan.js';

const ROUTING_TYPES = ['topic', 'direct', 'fanout', 'headers'];

export function isTopic({ subscribe }: DriverConnection, spec: ExchangeSpec): boolean {
  return subscribe !== undefined && ROUTING_TYPES.includes(spec.type) && Object.keys(spec.arguments).length === 0;
}

export function isTemporarySubscription({ subscribe }: DriverConnection, spec: QueueSpec): boolean {
  return subscribe !== undefined && spec.name === '' && Object.keys(spec.arguments).length === 0;
}

/** The topic that a consumer's queue subscribes to, if any. Throws `UNSUPPORTED`. */
export function topicOf({ subscribe }: DriverConnection, { queue, slice }: QueuePlan, mode: TopologyMode) {
  if (!subscribe || (!queue.spec.exclusive && (queue.mode ?? mode) !== 'declare')) return undefined;
  const topic = soleTopicOf(slice);
  if (topic === undefined && queue.spec.name === '')
    throw unsupported('on this broker a temporary queue needs an exchange');
  return topic;
}

/** Throws `UNSUPPORTED` if there are several. */
export function soleTopicOf({ bindings, consumes }: TopologySlice): string | undefined {
  const topics = [
    ...new Set(bindings.filter(({ destination }) => destination === consumes).map(({ source }) => source)),
  ];
  if (topics.length <= 1) return topics[0];
  const problem = `on this broker a queue subscribes to one exchange, and this one has '${topics.join(`' and '`)}'`;
  throw unsupported(`${problem}. Give each a queue of its own`);
}

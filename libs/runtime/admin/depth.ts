import type { DriverConnection } from '../../core/driver.js';
import { AmqpError, unsupported } from '../../core/errors.js';
import type { DepthReading } from '../../core/instrumentation.js';
import { object, parse } from '../../core/schema.js';
import { deadQueueName, retryQueueName } from '../message/stored-format.js';
import type { RuntimeOptions } from '../options/runtime-options.js';
import { name } from '../options/topology-options.js';
import { defaultDelaysOf } from '../plan/failure-plan.js';
import type { QueuePlan } from '../plan/plan.js';
import { isShortLived } from '../plan/redelivery-plan.js';
import { explain } from '../topology/explain.js';

/** The broker's counts for a queue, over all replicas. Messages that a consumer holds are in none of them. */
export interface QueueDepth {
  /** Messages that wait for a consumer. */
  readonly ready: number;
  readonly consumers: number;
  /** Messages that wait in its retry queues. */
  readonly retrying: number;
  /** Messages in its dead queue. */
  readonly parked: number;
}

const request = object<{ queue: string }>({ queue: name });

/** AMQP can't list queues, so the retry queues are those of the queue's handlers or, without any, those of the defaults. */
export function retryQueuesOf(queue: string, plans: readonly QueuePlan[], options: RuntimeOptions): string[] {
  const own = plans.filter((plan) => plan.queue.spec.name === queue);
  if (own.length === 0) return defaultDelaysOf(options).map((delayMs) => retryQueueName(queue, delayMs));
  const sideQueues = own.flatMap(({ slice, onDemand }) => [...slice.queues, ...onDemand]).map(({ spec }) => spec.name);
  return [...new Set(sideQueues)].filter((side) => side.startsWith(`${queue}.retry.`));
}

export function checkDepthRequest(queue: string): void {
  parse(request, { queue }, `Can't count messages`);
}

/** A side queue that doesn't exist counts as empty. */
export async function readDepth(
  connection: DriverConnection,
  queue: string,
  retryQueues: readonly string[],
): Promise<QueueDepth> {
  const { topology } = connection;
  try {
    // The stream protocol has no counts.
    if (!topology || connection.partitionsOf) throw unsupported(`this driver can't count a queue's messages`);
    const [work, dead, ...retries] = await Promise.all(
      [queue, deadQueueName(queue), ...retryQueues].map(async (one) =>
        fits(one) ? topology.findQueue(one) : undefined,
      ),
    );
    if (work === undefined) throw new AmqpError('NOT_FOUND', 'there is no such queue');
    const retrying = retries.reduce((sum, found) => sum + (found?.messages ?? 0), 0);
    return { ready: work.messages, consumers: work.consumers, retrying, parked: dead?.messages ?? 0 };
  } catch (error) {
    throw explain(error, `Queue '${queue}'`, 'count its messages', {
      ACCESS_REFUSED: 'This broker lets only a user with configure permission count a queue and its side queues',
    });
  }
}

/** For gauges: the app's lasting queues. One that can't be counted now is left out. */
export async function readDepths(
  connection: DriverConnection | undefined,
  plans: readonly QueuePlan[],
  options: RuntimeOptions,
): Promise<DepthReading[]> {
  if (connection === undefined) return [];
  const lasting = plans.filter(({ queue, stream, enabled }) => enabled && !stream && !isShortLived(queue.spec));
  const readings = await Promise.allSettled(
    lasting.map(async ({ queue: { spec } }) => ({
      queue: spec.name,
      ...(await readDepth(connection, spec.name, retryQueuesOf(spec.name, plans, options))),
    })),
  );
  return readings.flatMap((reading) => (reading.status === 'fulfilled' ? [reading.value] : []));
}

function fits(queue: string): boolean {
  const problems: string[] = [];
  name(queue, '', problems);
  return problems.length === 0;
}

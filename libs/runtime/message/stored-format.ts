/**
 * The stored format, version 1: side queues and the headers of the messages in them. Users' brokers hold both across
 * upgrades, so nothing here may change without a migration. See docs/stored-format.md.
 */
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, MessageProperties } from '../../core/message.js';
import type { QueueSpec } from '../../core/topology.js';

export const HEADER = {
  /** How many attempts have been made. */
  attempt: 'amqp-kit-attempt',
  exchange: 'amqp-kit-exchange',
  routingKey: 'amqp-kit-routing-key',
  userId: 'amqp-kit-user-id',
  /** How often it came back unsettled before it was moved to the back of its queue. */
  redeliveries: 'amqp-kit-redeliveries',
  /** True if the next such return parks it. */
  lastRun: 'amqp-kit-last-run',
  /** How much longer it must wait once it is back from this retry queue. */
  waitMs: 'amqp-kit-wait-ms',
  /** When a delayed message is due, in milliseconds since 1970. */
  dueAt: 'amqp-kit-due-at',
  /** The work queue that a delayed retry goes back to. */
  dueQueue: 'amqp-kit-due-queue',
  /** JSON: the properties and headers of a delayed message that take effect only when it is due. */
  deferred: 'amqp-kit-deferred',
  reason: 'amqp-kit-reason',
  error: 'amqp-kit-error',
  stack: 'amqp-kit-stack',
  handler: 'amqp-kit-handler',
  failedAt: 'amqp-kit-failed-at',
  code: 'amqp-kit-error-code',
  /** One line for each cause. */
  causes: 'amqp-kit-error-causes',
  /** The `failedAt` that `code` and `causes` belong to. The first release doesn't know them, and keeps them on its copies. */
  detailsAt: 'amqp-kit-error-details-at',
} as const;

/** Why a message was parked. */
export type ParkReason = 'failed' | 'invalid' | 'undecodable' | 'refused' | 'unmatched' | 'redelivered';

type SideQueueType = 'quorum' | 'classic';

/**
 * Each listing counts as a delivery, and past its limit a quorum queue deletes the message. RabbitMQ 3.13 takes -1 for
 * a limit, and with none at all it puts listed messages at the back.
 */
export const NEVER_REACHED = 2 ** 31 - 1;

export function retryQueueName(queue: string, delayMs: number): string {
  return `${queue}.retry.${delayMs}`;
}

export function deadQueueName(queue: string): string {
  return `${queue}.dead`;
}

/** Where `queue move` keeps a queue's messages and bindings meanwhile. A later run finds an interrupted move by it. */
export function holdingQueueName(queue: string): string {
  return `${queue}.amqp-kit-move`;
}

export function isDeadQueueName(queue: string): boolean {
  return queue.endsWith(deadQueueName(''));
}

export function retryQueueSpec(queue: string, delayMs: number, type: SideQueueType): QueueSpec {
  return sideQueue(retryQueueName(queue, delayMs), {
    'x-queue-type': type,
    'x-message-ttl': delayMs,
    'x-dead-letter-exchange': '',
    'x-dead-letter-routing-key': queue,
    // At-least-once dead-lettering silently needs this overflow setting.
    ...(type === 'quorum' && { 'x-dead-letter-strategy': 'at-least-once', 'x-overflow': 'reject-publish' }),
  });
}

export function deadQueueSpec(queue: string, type: SideQueueType): QueueSpec {
  return sideQueue(deadQueueName(queue), {
    'x-queue-type': type,
    ...(type === 'quorum' && { 'x-delivery-limit': NEVER_REACHED }),
  });
}

function sideQueue(name: string, table: FieldTable): QueueSpec {
  return { name, durable: true, exclusive: false, autoDelete: false, arguments: table };
}

/** Where a message was first published, and how many attempts it has had. */
export interface Origin {
  readonly exchange: string;
  readonly routingKey: string;
  readonly attempts: number;
}

type Addressed = Pick<InboundMessage, 'exchange' | 'routingKey' | 'properties'>;

/**
 * `undefined` unless the message is one of our copies. The headers count only on a message that came straight to the
 * queue, or a publisher could use them to dodge a binding or a topic permission.
 */
export function storedOrigin({ exchange, routingKey, properties: { headers } }: Addressed): Origin | undefined {
  if (exchange !== '' || headers === undefined) return undefined;
  const { [HEADER.exchange]: first, [HEADER.routingKey]: key, [HEADER.attempt]: attempts } = headers;
  if (first === undefined && attempts === undefined) return undefined;
  const routed = typeof first === 'string' && typeof key === 'string';
  return {
    exchange: routed ? first : exchange,
    routingKey: routed ? key : routingKey,
    attempts: typeof attempts === 'number' && Number.isSafeInteger(attempts) && attempts > 0 ? attempts : 0,
  };
}

/** What a message carries of its earlier returns to the queue. */
export interface Redeliveries {
  readonly count: number;
  readonly lastRun: boolean;
}

/** As `storedOrigin`. */
export function storedRedeliveries({ exchange, properties: { headers } }: Addressed): Redeliveries | undefined {
  const count = exchange === '' ? headers?.[HEADER.redeliveries] : undefined;
  if (typeof count !== 'number' || !Number.isSafeInteger(count) || count <= 0) return undefined;
  return { count, lastRun: headers?.[HEADER.lastRun] === true };
}

/** For a message with a `storedOrigin`. */
export function storedWaitMs({ headers }: MessageProperties): number | undefined {
  const waitMs = headers?.[HEADER.waitMs];
  return typeof waitMs === 'number' && waitMs > 0 && Number.isFinite(waitMs) ? waitMs : undefined;
}

/** What RabbitMQ does alike over each of its protocols. */
import { onCode } from '../core/errors.js';
import type { InboundMessage } from '../core/message.js';

/** Names under `amq.` can't be declared, so their types can't be learnt by trying. */
export const BUILT_IN_EXCHANGE_TYPES: ReadonlyMap<string, string> = new Map([
  ['', 'direct'],
  ['amq.direct', 'direct'],
  ['amq.fanout', 'fanout'],
  ['amq.topic', 'topic'],
  ['amq.headers', 'headers'],
  ['amq.match', 'headers'],
  ['amq.rabbitmq.event', 'topic'],
  ['amq.rabbitmq.log', 'topic'],
  ['amq.rabbitmq.trace', 'topic'],
]);

/** For `findExchange`. `check` rejects with `NOT_FOUND` if it is missing, and gives false if the user may not look. */
export async function describeExchange(
  name: string,
  check: Promise<boolean>,
  learnType: () => Promise<string | undefined>,
): Promise<{ type?: string } | undefined> {
  const visible = await check.catch(onCode('NOT_FOUND', undefined));
  if (visible === undefined) return undefined;
  const type = BUILT_IN_EXCHANGE_TYPES.get(name) ?? (visible ? await learnType() : undefined);
  return type === undefined ? {} : { type };
}

/**
 * Nothing tells an exchange's type, but the refusal to declare it as a topic exchange does. RabbitMQ compares the type
 * before anything else, so a mismatch in another argument means that it was right.
 */
export function exchangeTypeIn(refusal = ''): string | undefined {
  const [, argument] = /inequivalent arg '([^']+)'/.exec(refusal) ?? [];
  if (argument !== undefined && argument !== 'type') return 'topic';
  return /but current is '+([^']+)'+$/.exec(refusal)?.[1];
}

/**
 * How many deliveries a quorum queue has counted toward its limit; `undefined` if it doesn't say. A queue that counts
 * none leaves in place a header that the publisher carried over from another: so on a first delivery, and from 4.3 on
 * after hand-backs. What it has counted is never more than `x-acquired-count`, which is every hand-out.
 */
export function deliveryCountOf(message: InboundMessage): number | undefined {
  if (!message.redelivered) return 0;
  const { 'x-delivery-count': count, 'x-acquired-count': acquired } = message.properties.headers ?? {};
  if (typeof count !== 'number' || !Number.isInteger(count) || count <= 0) return undefined;
  return typeof acquired === 'number' && count > acquired ? 0 : count;
}

/** Whether a quorum queue has had the message back before, whether or not it counted that. */
export function cameBackToQuorumQueue(message: InboundMessage): boolean {
  const headers = message.redelivered ? message.properties.headers : undefined;
  return headers?.['x-delivery-count'] !== undefined || headers?.['x-acquired-count'] !== undefined;
}

/** A build from source has no version, or 0.0.0, and is taken to be recent. */
export function isBefore(version: unknown, major: number, minor = 0): boolean {
  const [itsMajor, itsMinor] = String(version).split('.').map(Number);
  return itsMajor > 0 && (itsMajor < major || (itsMajor === major && itsMinor < minor));
}

/** Finds the queue options that a broker would refuse, or would accept and then not honour. */
import type { QueueSpec } from '../../core/topology.js';
import { deadQueueName } from '../message/stored-format.js';
import { QUEUE_ARGUMENTS } from '../options/topology-options.js';
import type { QueuePlan } from './plan.js';

const NOT_ON_STREAMS = [
  'messageTtlMs',
  'expiresMs',
  'maxLength',
  'overflow',
  'deadLetterExchange',
] as const satisfies (keyof typeof QUEUE_ARGUMENTS)[];

export const DROPS_HEAD = `a quorum queue takes overflow: 'reject-publish-dlx' for 'drop-head', and drops confirmed messages; write 'reject-publish'`;

/** `declares` is false if the queue is someone else's to declare. */
export function checkQueue(spec: QueueSpec, declares: boolean, note: (problem: string) => void): void {
  const table = spec.arguments;
  const { 'x-queue-type': type, 'x-overflow': overflow } = table;
  if (type === 'quorum' || type === 'stream') {
    if (!spec.durable || spec.exclusive || spec.autoDelete)
      note(`a ${type} queue is durable, and can't be temporary, exclusive or auto-delete`);
    if ('x-max-priority' in table) note(`maxPriority needs a classic queue, not a ${type} queue`);
  }
  if (type === 'quorum' && overflow === 'reject-publish-dlx') note(DROPS_HEAD);
  if (table['x-dead-letter-strategy'] === 'at-least-once' && (overflow ?? 'reject-publish') !== 'reject-publish') {
    note(`the broker ignores x-dead-letter-strategy: 'at-least-once' unless overflow is 'reject-publish'`);
  }
  if (type === 'stream') {
    if ('x-single-active-consumer' in table) note(`a stream's readers take turns with stream.singleActive`);
    const unknown = declares ? NOT_ON_STREAMS.filter((option) => QUEUE_ARGUMENTS[option] in table) : [];
    if (unknown.length > 0) note(`a stream has no ${unknown.join(' or ')}; maxAge and maxLengthBytes limit its size`);
  } else {
    if ('x-max-age' in table) note(`maxAge needs type: 'stream'; other queues take messageTtlMs`);
    if ('x-partitions' in table || 'x-stream-max-segment-size-bytes' in table)
      note(`partitions and maxSegmentBytes need type: 'stream'`);
  }
  if ('x-dead-letter-routing-key' in table && !('x-dead-letter-exchange' in table)) {
    note('deadLetterRoutingKey needs a deadLetterExchange');
  }
  if (declares && spec.name.startsWith('amq.')) note(`the broker keeps queue names that start with 'amq.' to itself`);
}

/** What probably isn't meant, but is no error, since a policy that we can't see may put it right. */
export function warningsOf({ queue, handlers, exclusive, redelivery }: QueuePlan, declares: boolean): string[] {
  const { label, spec } = queue;
  const { 'x-dead-letter-exchange': exchange, 'x-queue-type': type, 'x-overflow': overflow } = spec.arguments;
  const rejecting = handlers.find(({ failure }) => failure.end === 'reject');
  const parking = handlers.find(({ failure, options }) => failure.end === 'park' && options.deadLetter === undefined);
  const capped = handlers.find(({ options }) => (options.maxRedeliveries ?? 0) > redelivery.max);
  const warnings = [
    rejecting &&
      declares &&
      exchange === undefined &&
      `${rejecting.name} has deadLetter: 'broker', but ${label} has no deadLetterExchange. Unless a policy gives it one, the broker drops what fails`,
    parking &&
      typeof exchange === 'string' &&
      `${parking.name} parks what fails in '${deadQueueName(spec.name)}', not in the dead-letter exchange '${exchange}' of ${label}. ` +
        `Set deadLetter: 'broker' to use that exchange, or deadLetter: true to keep parking`,
    declares &&
      overflow === undefined &&
      spec.arguments['x-dead-letter-strategy'] === 'at-least-once' &&
      `The broker ignores the at-least-once dead-lettering of ${label}, unless overflow or a policy says 'reject-publish'`,
    exclusive &&
      type === 'quorum' &&
      `A quorum queue ignores exclusive, so other replicas also consume ${label}. Give it singleActiveConsumer`,
    capped &&
      `${capped.name} parks a message after ${redelivery.max} redeliveries, before a quorum queue's delivery limit ` +
        `of ${redelivery.deliveryLimit} deletes it. For more, raise x-delivery-limit in the queue's arguments`,
  ];
  return warnings.filter((warning) => typeof warning === 'string');
}

import { typed } from '../../core/field-value.js';
import { rewriteProperties, type Death, type Message } from './message.js';

export interface DeadLetterRoute {
  readonly exchange: string;
  /** If `undefined`, the message keeps its routing keys. */
  readonly routingKey: string | undefined;
}

/** The message to publish to the dead-letter exchange, with this dead-lettering added to its `x-death` history. */
export function toDeadLetter(
  message: Message,
  { queue, reason }: Pick<Death, 'queue' | 'reason'>,
  { exchange, routingKey }: DeadLetterRoute,
  time: Date,
): Message {
  const previous = message.deaths.find((death) => death.queue === queue && death.reason === reason);
  const details = previous?.details ?? {
    time,
    exchange: message.exchange,
    'routing-keys': keysWithoutBcc(message),
    'original-expiration': message.ttlMs?.toString(),
  };
  const latest = { queue, reason, count: (previous?.count ?? 0) + 1, details };
  const deaths = [latest, ...message.deaths.filter((death) => death !== previous)];
  const summaryHeaders = (which: 'first' | 'last') => ({
    [`x-${which}-death-queue`]: queue,
    [`x-${which}-death-reason`]: reason,
    [`x-${which}-death-exchange`]: message.exchange,
  });
  const encodedProperties = rewriteProperties(
    message.encodedProperties,
    ({ expiration: _expiration, headers, ...otherProperties }) => ({
      ...otherProperties,
      headers: {
        ...headers,
        ...(message.deaths.length === 0 && summaryHeaders('first')),
        ...summaryHeaders('last'),
        'x-death': deaths.map(({ count, details: rest, ...death }) => ({
          count: typed('int64', count),
          ...death,
          ...rest,
        })),
      },
    }),
  );
  const replacedKeys = routingKey !== undefined && { routingKeys: [routingKey], bccKeys: [] };
  return { ...message, ...replacedKeys, exchange, encodedProperties, deaths, ttlMs: undefined };
}

/**
 * Like RabbitMQ, removes the first occurrence of each BCC key from the list of all keys. That occurrence may be the
 * routing key or a CC key with the same value.
 */
function keysWithoutBcc({ routingKeys, bccKeys }: Message): string[] {
  const keys = [...routingKeys, ...bccKeys];
  for (const key of bccKeys) keys.splice(keys.indexOf(key), 1);
  return keys;
}

/**
 * Whether routing the message to `queue` would complete a dead-letter cycle in which no consumer rejected it. The
 * broker drops such a message.
 */
export function isDeadLetterCycle({ deaths }: Message, queue: string): boolean {
  const lastDeathInQueue = deaths.findIndex((death) => death.queue === queue);
  return lastDeathInQueue >= 0 && deaths.slice(0, lastDeathInQueue + 1).every(({ reason }) => reason !== 'rejected');
}

import { typed } from '../../core/field-value.js';
import { rewritten, type Death, type Message } from './message.js';

export interface DeadLetterRoute {
  readonly exchange: string;
  /** Without it, the message keeps its keys. */
  readonly routingKey: string | undefined;
}

/** The message as it goes to the dead-letter exchange, with this death in its history. */
export function deadLettered(
  message: Message,
  { queue, reason }: Pick<Death, 'queue' | 'reason'>,
  { exchange, routingKey }: DeadLetterRoute,
  time: Date,
): Message {
  const earlier = message.deaths.find((death) => death.queue === queue && death.reason === reason);
  const details = earlier?.details ?? {
    time,
    exchange: message.exchange,
    'routing-keys': visibleKeysOf(message),
    'original-expiration': message.ttlMs?.toString(),
  };
  const latest = { queue, reason, count: (earlier?.count ?? 0) + 1, details };
  const deaths = [latest, ...message.deaths.filter((death) => death !== earlier)];
  const summary = (which: 'first' | 'last') => ({
    [`x-${which}-death-queue`]: queue,
    [`x-${which}-death-reason`]: reason,
    [`x-${which}-death-exchange`]: message.exchange,
  });
  const header = rewritten(message.header, ({ expiration: _expiration, headers, ...kept }) => ({
    ...kept,
    headers: {
      ...headers,
      ...(message.deaths.length === 0 && summary('first')),
      ...summary('last'),
      'x-death': deaths.map(({ count, details: rest, ...death }) => ({
        count: typed('int64', count),
        ...death,
        ...rest,
      })),
    },
  }));
  const rekeyed = routingKey !== undefined && { keys: [routingKey], blindKeys: [] };
  return { ...message, ...rekeyed, exchange, header, deaths, ttlMs: undefined };
}

/** RabbitMQ strikes each blind key out where it first stands, which may be among the others. */
function visibleKeysOf({ keys, blindKeys }: Message): string[] {
  const visible = [...keys, ...blindKeys];
  for (const key of blindKeys) visible.splice(visible.indexOf(key), 1);
  return visible;
}

/** Whether going to `queue` would close a circle in which no consumer had a say. The broker drops such a message. */
export function goesInCircles({ deaths }: Message, queue: string): boolean {
  const last = deaths.findIndex((death) => death.queue === queue);
  return last >= 0 && deaths.slice(0, last + 1).every(({ reason }) => reason !== 'rejected');
}

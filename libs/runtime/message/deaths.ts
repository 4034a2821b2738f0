import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';

/** One entry of the `x-death` header: the broker dead-lettered the message from `queue`, where it had this address. */
export interface Death {
  readonly queue: string;
  readonly exchange: string;
  /** The routing key, then the keys of a `CC` header. */
  readonly routingKeys: readonly string[];
}

const MAX_ENTRIES = 32;

/** The latest first. Any publisher can write this header, so it may hold anything. */
export function deathsOf({ headers }: MessageProperties): Death[] {
  const entries = headers?.['x-death'];
  if (!Array.isArray(entries)) return [];
  return (entries as (FieldTable | null)[]).slice(0, MAX_ENTRIES).flatMap((entry) => {
    const { queue, exchange, 'routing-keys': keys } = entry ?? {};
    if (typeof queue !== 'string' || typeof exchange !== 'string' || !Array.isArray(keys)) return [];
    return { queue, exchange, routingKeys: (keys as unknown[]).filter((key) => typeof key === 'string') };
  });
}

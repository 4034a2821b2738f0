import { createHash } from 'node:crypto';
import type { Delivery } from '../../../core/driver.js';

/** Enough to tell two bodies apart, and cheap however large they are. */
const HASHED_BODY_BYTES = 4_096;

/**
 * A message that was seen in a stream. Streams have no id, but never change a message, so another message at its offset
 * shows that this is another stream.
 */
export interface Landmark {
  readonly offset: bigint;
  readonly digest: string;
}

/** Call it before a handler has had the chance to change the delivery. */
export function landmarkOf({ offset = 0n, storedAtMs, body, properties }: Delivery): Landmark {
  const digest = createHash('sha256')
    .update(JSON.stringify([storedAtMs, properties.messageId, properties.timestamp, body.length]))
    .update(body.subarray(0, HASHED_BODY_BYTES))
    .digest('base64');
  return { offset, digest };
}

import type { InboundMessage } from '../../core/message.js';
import { Mutex } from '../support/mutex.js';
import type { Eventually } from '../support/promises.js';
import type { Bodies } from './bodies.js';
import { mayBeCompressed, type Inflated } from './compression.js';

/** So that a burst of large replies isn't in memory all at once. */
const inflating = new Mutex();

/** Calls `read`, which decodes `reply`: at once, unless its body must first be decompressed off the event loop. */
export function afterInflating<T>(reply: InboundMessage, bodies: Bodies, read: () => Eventually<T>): Eventually<T> {
  const compressed = mayBeCompressed(reply.properties) && bodies.compressed(reply.body, reply.properties);
  if (!compressed) return read();
  const readWith = (inflated: Inflated) => bodies.withInflated(new Map([[reply.body, inflated]]), read);
  const quick = compressed.inflateIfQuick();
  if (quick !== undefined) return readWith(quick);
  return inflating.lock().then(async (unlock) => {
    const size = await compressed.measure();
    const inflated = typeof size === 'number' ? await compressed.inflate(size) : size;
    unlock();
    return readWith(inflated);
  });
}

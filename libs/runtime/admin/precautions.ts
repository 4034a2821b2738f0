import type { DriverConnection } from '../../core/driver.js';
import { AmqpError, hasCode } from '../../core/errors.js';
import { deadQueueSpec } from '../message/stored-format.js';

/** A quorum queue counts each sweep as a delivery, and deletes a message at its limit. These keep a sweep harmless. */
export interface Precautions {
  /** Whether to take every message, since what is handed back may go to the back (RabbitMQ 3.13, with no limit). */
  readonly whole: boolean;
  /** Whether to write the messages again, given the highest delivery count. That resets their counts. */
  readonly renews: (count: number) => boolean;
  /** Whether to take one message at a time. A batch needs a consumer, with which an auto-delete queue would go. */
  readonly singly?: boolean;
}

export const OURS: Precautions = { whole: false, renews: () => false };
/** Declared with other arguments, so with any limit or none. */
const FOREIGN: Precautions = { whole: true, renews: (count) => count > 0 };
/** The user may not ask. RabbitMQ 4's default limit is 20, so a count past that shows that it doesn't apply. */
const UNKNOWN: Precautions = { whole: false, renews: (count) => count >= 15 && count <= 20 };

/** Declaring a queue that exists changes nothing, and tells whether it has these arguments. */
export async function precautionsFor({ topology }: DriverConnection, name: string): Promise<Precautions> {
  if (!topology) return UNKNOWN;
  for (const type of ['quorum', 'classic'] as const) {
    try {
      await topology.declareQueue({ ...deadQueueSpec('', type), name });
      return OURS;
    } catch (error) {
      if (hasCode(error, 'ACCESS_REFUSED')) return UNKNOWN;
      if (!hasCode(error, 'TOPOLOGY_MISMATCH', 'PRECONDITION_FAILED')) throw error;
      if (/'(auto_delete|durable)'/.test(error.message)) return { ...FOREIGN, singly: true };
    }
  }
  return FOREIGN;
}

/** Infinity where the driver or the user's permissions don't let us count. */
export async function countOf(connection: DriverConnection, queue: string): Promise<number> {
  if (!connection.topology) return Infinity;
  try {
    const found = await connection.topology.findQueue(queue);
    if (found) return found.messages;
  } catch (error) {
    if (hasCode(error, 'ACCESS_REFUSED')) return Infinity;
    throw error;
  }
  throw new AmqpError('NOT_FOUND', 'there is no such queue');
}

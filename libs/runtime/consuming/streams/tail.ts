import type { Delivery, DriverConnection } from '../../../core/driver.js';
import { AmqpError } from '../../../core/errors.js';
import { Monitor } from '../../support/monitor.js';

const PREFETCH = 1_000;

export interface Tail {
  /** The first and the last offset seen, from the stream's last chunk on. */
  readonly first: bigint;
  readonly last: bigint;
}

/**
 * Finds where a stream ends, which no protocol tells: it reads from the last chunk until `enough` holds or `waitMs`
 * have passed. `undefined` if nothing came.
 */
export async function readTail(
  connection: DriverConnection,
  queue: string,
  waitMs: number,
  enough: (tail: Tail) => boolean,
): Promise<Tail | undefined> {
  const progress = new Monitor();
  let tail: Tail | undefined;
  let ended: AmqpError | undefined;
  const onDelivery = (delivery: Delivery): void => {
    const { offset = 0n } = delivery;
    tail = { first: tail?.first ?? offset, last: offset };
    delivery.settle('accept');
    progress.notify();
  };
  const receiver = await connection.openReceiver({ queue, prefetch: PREFETCH, stream: { from: 'last' }, onDelivery });
  void receiver.closed.then((error) => {
    ended = error ?? new AmqpError('CLOSED', 'The connection was closed');
    progress.notify();
  });
  await progress.until(() => ended !== undefined || (tail !== undefined && enough(tail)), waitMs);
  if (ended) throw ended;
  // Stopping is a round trip: slow deliveries arrive before it ends, and a dead connection is noticed.
  await receiver.stop();
  await receiver.close();
  // The receiver may have had a connection of its own, to a replica's node.
  const error = await receiver.closed;
  if (error) throw error;
  if (!connection.open)
    throw new AmqpError('CONNECTION_LOST', `The connection ended while finding the end of stream '${queue}'`);
  return tail;
}

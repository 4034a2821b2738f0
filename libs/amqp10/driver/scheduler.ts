import { AmqpError, unsupported } from '../../core/errors.js';
import { STANDARD } from '../codec/conventions.js';
import { timedOut } from '../protocol/conditions.js';
import type { Connection } from '../protocol/connection.js';
import { SenderLink } from '../protocol/sender-link.js';
import type { Broker } from './brokers.js';
import { openReplyLink } from './receiving.js';

/** A broker that takes longer than the first over a message is given the second. */
const TRIAL_DELAYS_MS = [1_000, 10_000];

/**
 * Rejects with `UNSUPPORTED` unless the broker holds scheduled messages back. ActiveMQ Classic claims to even while its
 * scheduler is off, and then delivers them at once, so it is put to the test.
 */
export async function checkScheduler(connection: Connection, broker: Broker): Promise<void> {
  if (!broker.schedules) throw unsupported('the broker offers no scheduled delivery');
  if (broker.kind !== 'classic') return;
  for (const delayMs of TRIAL_DELAYS_MS) {
    const startedAt = performance.now();
    if ((await firstToArrive(connection, delayMs)) === 'plain') return;
    if (performance.now() - startedAt < delayMs) break;
  }
  throw unsupported('the broker delivers a scheduled message at once; set schedulerSupport="true" in its activemq.xml');
}

/** Sends a scheduled message and then a plain one to a temporary queue, which lasts until both have come. */
async function firstToArrive(connection: Connection, delayMs: number): Promise<string> {
  const { transport, timeouts, limits } = connection;
  let onArrival: (body: string) => void = () => undefined;
  const source = { queue: '', conventions: STANDARD, limits };
  const queue = await openReplyLink(connection.session(), 'temporary-queue', source, ({ body }) =>
    onArrival(String(body)),
  );
  const attachment = { target: { kind: 'target', address: queue.address } } as const;
  const sender = new SenderLink(connection.session(), { attachment, conventions: STANDARD });
  const cancel = transport.deadline(timeouts.callMs, () => sender.fail(timedOut('deliver a message', timeouts.callMs)));
  return new Promise((resolve, reject) => {
    let arrived = 0;
    onArrival = (body) => {
      resolve(body);
      if (++arrived === 2) void sender.close();
    };
    void sender.closed.then((error) => {
      cancel();
      reject(error ?? new AmqpError('CLOSED', 'The connection is closed'));
      return queue.link.close();
    });
    const sink = { onOutcome: (_: unknown, cause?: AmqpError) => cause && sender.fail(cause) };
    const scheduled = { headers: { 'x-opt-delivery-delay': delayMs } };
    sender.send({ body: 'scheduled', properties: scheduled, mandatory: true }, undefined, sink);
    sender.send({ body: 'plain', properties: {}, mandatory: true }, undefined, sink);
  });
}

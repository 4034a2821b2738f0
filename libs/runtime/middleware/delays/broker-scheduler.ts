/** `delays: { scheduler: 'broker' }`: a delayed message goes straight to its destination, and says when it is due. */
import { SCHEDULED_TIME_HEADER, type Driver } from '../../../core/driver.js';
import { hasCode, unsupported } from '../../../core/errors.js';
import { typed } from '../../../core/field-value.js';
import type { OutgoingMessage } from '../../message/outgoing-message.js';
import type { RuntimeOptions } from '../../options/runtime-options.js';

/** The in-memory broker, which keeps a time of its own, stands in for a scheduler with queues under this name. */
export const STAND_IN_NAME = 'scheduler';

export function usesBrokerScheduler(driver: Driver, { delays }: RuntimeOptions): boolean {
  return delays !== undefined && 'scheduler' in delays && driver.now === undefined;
}

export function scheduleWithBroker(message: OutgoingMessage, delayMs: number, dueAt: number): OutgoingMessage {
  const { properties } = message;
  properties.headers = { ...properties.headers, [SCHEDULED_TIME_HEADER]: typed('int64', dueAt) };
  // Artemis counts the time to live from the publish, and would let the message expire while it waits.
  if (properties.expiration !== undefined) properties.expiration = String(Number(properties.expiration) + delayMs);
  return message;
}

/** A broker without a scheduler would deliver at once, so the driver that this returns doesn't publish to one. */
export function requiringScheduler(driver: Driver, options: RuntimeOptions): Driver {
  if (!usesBrokerScheduler(driver, options)) return driver;
  const { name, schemes } = driver;
  return {
    name,
    schemes,
    async connect(target, events) {
      const connection = await driver.connect(target, events);
      if (target.purpose !== 'publishing') return connection;
      const abort = () => connection.destroy();
      target.signal?.addEventListener('abort', abort);
      try {
        if (!connection.checkScheduler) throw unsupported('the broker has none; give delays a name instead');
        await connection.checkScheduler();
        return connection;
      } catch (error) {
        await connection.close();
        throw hasCode(error, 'UNSUPPORTED') ? unsupported(`delays.scheduler can't be used: ${error.message}`) : error;
      } finally {
        target.signal?.removeEventListener('abort', abort);
      }
    },
  };
}

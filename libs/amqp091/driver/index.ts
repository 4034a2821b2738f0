import type { Driver } from '../../core/driver.js';
import { AMQP_SCHEMES } from '../../core/url.js';
import { CALL_TIMEOUT_MS, openSession } from '../open-session.js';
import { Amqp091Connection } from './connection.js';

/** The runtime waits for its own confirms before it closes, so a close has little left to wait for. */
const TIMEOUTS = { callMs: CALL_TIMEOUT_MS, closeMs: 5000 };

/** The AMQP 0-9-1 driver. */
export function amqp091(): Driver {
  return {
    name: 'AMQP 0-9-1',
    schemes: AMQP_SCHEMES,
    async connect(options, events) {
      const session = await openSession(options, {
        timeouts: TIMEOUTS,
        onBlocked: (reason) => events.onBlocked(reason),
      });
      session.watchSilence();
      return new Amqp091Connection(session);
    },
  };
}

import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { describeBroker } from '../support/broker.js';
import { FATAL_OVER_091 } from './fatal-messages.js';
import { throughProxy } from './proxied.js';
import { conformanceSuite } from './suite.js';

/** connection.blocked or connection.unblocked. A real alarm would stop everyone else on the shared broker. */
function alarmFrame(reason: string | undefined): Buffer {
  const method = reason === undefined ? [0, 10, 0, 61] : [0, 10, 0, 60, reason.length, ...Buffer.from(reason)];
  return Buffer.from([1, 0, 0, 0, 0, 0, method.length, ...method, 0xce]);
}

describeBroker('the AMQP 0-9-1 driver', () => {
  conformanceSuite({
    ...throughProxy(amqp091(), alarmFrame),
    lacks: [],
    fatalMessages: FATAL_OVER_091,
  });
});

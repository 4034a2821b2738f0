import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { describeBroker } from '../support/broker.js';
import { alarmFrame091 } from './alarm-frames.js';
import { FATAL_OVER_091 } from './fatal-messages.js';
import { throughProxy } from './proxied.js';
import { conformanceSuite } from './suite.js';

describeBroker('the AMQP 0-9-1 driver', () => {
  conformanceSuite({
    ...throughProxy(amqp091(), alarmFrame091),
    lacks: [],
    fatalMessages: FATAL_OVER_091,
  });
});

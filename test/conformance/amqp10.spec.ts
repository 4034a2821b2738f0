import { amqp10 } from '../../libs/amqp10/index.js';
import { describeAmqp10 } from '../support/broker.js';
import { ALARM_REASON_10, alarmFrame10 } from './alarm-frames.js';
import { throughProxy } from './proxied.js';
import { conformanceSuite } from './suite.js';

describeAmqp10('the AMQP 1.0 driver', () => {
  conformanceSuite({
    ...throughProxy(amqp10(), alarmFrame10),
    lacks: ['exclusive'],
    alarmReason: ALARM_REASON_10,
    fatalMessages: {
      'a routing key over 255 bytes': { routingKey: 'é'.repeat(128) },
      'a content type over 255 bytes': { properties: { contentType: 'x'.repeat(256) } },
      'a priority over 255': { properties: { priority: 256 } },
      'a fractional expiration': { properties: { expiration: '1.5' } },
      'an expiration past 32 bits': { properties: { expiration: String(2 ** 32) } },
      'a CC header that is no array': { properties: { headers: { CC: 'key' } } },
      'a BCC header': { properties: { headers: { BCC: ['key'] } } },
      'a NaN header': { properties: { headers: { ratio: NaN } } },
      "headers past the broker's largest message": { properties: { headers: { padding: 'x'.repeat(2 ** 24) } } },
    },
  });
});

import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { describeBroker } from '../support/broker.js';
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
    fatalMessages: {
      'a routing key over 255 bytes': { routingKey: 'é'.repeat(128) },
      'a message id over 255 bytes': { properties: { messageId: 'é'.repeat(128) } },
      'a priority over 255': { properties: { priority: 256 } },
      'a fractional expiration': { properties: { expiration: '1.5' } },
      'a negative expiration': { properties: { expiration: '-1' } },
      'an expiration over ten years': { properties: { expiration: '315360000001' } },
      'a CC header that is no array': { properties: { headers: { CC: 'key' } } },
      'a BCC header that is no array': { properties: { headers: { BCC: 'key' } } },
      'a NaN header': { properties: { headers: { ratio: NaN } } },
      'headers larger than a frame': { properties: { headers: { padding: 'x'.repeat(200_000) } } },
      'direct reply-to without onReply': { properties: { replyTo: 'amq.rabbitmq.reply-to' } },
    },
  });
});

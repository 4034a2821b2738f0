import type { Harness } from './harness.js';

/** Messages on which RabbitMQ closes an AMQP 0-9-1 channel or connection. */
export const FATAL_OVER_091: Harness['fatalMessages'] = {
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
};

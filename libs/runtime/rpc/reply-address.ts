/** What a request's `reply-to` can stand for. */
import type { Address } from '../message/outgoing-message.js';

/** AMQP 1.0 on RabbitMQ, with each name percent-encoded. */
const AMQP10_ADDRESS = /^\/(?:queues|exchanges\/([^/]+))(?:\/([^/]*))?$/;
/** Spring's `exchange/key`, where the exchange may be empty. Older Spring and .NET put its type first: `topic://`. */
const EXCHANGE_AND_KEY = /^(?:[\w-]+:\/\/)?([^/]*)\/(.*)$/s;

/** RabbitMQ's and LavinMQ's. The rest of such a name is opaque, and may hold slashes. */
export function isDirectReplyTo(name: string): boolean {
  return name.startsWith('amq.rabbitmq.reply-to') || name.startsWith('amq.direct.reply-to');
}

/** Reads `replyTo` as an exchange and a key. That is its meaning only if no queue has this very name. */
export function parseReplyAddress(replyTo: string): Address | undefined {
  const encoded = AMQP10_ADDRESS.exec(replyTo);
  const parts = encoded ?? EXCHANGE_AND_KEY.exec(replyTo);
  if (parts === null) return undefined;
  const [, exchange = '', routingKey = ''] = parts;
  if (encoded === null) return { exchange, routingKey };
  try {
    return { exchange: decodeURIComponent(exchange), routingKey: decodeURIComponent(routingKey) };
  } catch {
    return undefined;
  }
}

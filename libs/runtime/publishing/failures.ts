/** The errors that a publish can end with. */
import { AmqpError, asAmqpError, messageOf, wrapError } from '../../core/errors.js';
import type { ManagedConnection } from '../connection/managed-connection.js';
import { destinationOf, type PendingPublish } from './pending-publish.js';

export function unroutable(message: PendingPublish, cause: AmqpError | undefined): AmqpError {
  const problem = message.exchange === '' ? 'there is no such queue. Declare it' : 'no binding matches. Bind a queue';
  return wrapError(
    'UNROUTABLE',
    `A message to ${message.destination} was returned: ${problem}, or set mandatory: false`,
    cause,
  );
}

export function nacked(message: PendingPublish, cause: AmqpError | undefined): AmqpError {
  const text = `The broker refused a message to ${message.destination}; a queue may be full or unavailable`;
  return wrapError('NACKED', text, cause);
}

/** For a message that we or the broker refuse for what it is or where it goes. */
export function refused(destination: string, cause: AmqpError): AmqpError {
  const start = `Can't publish to ${destination}: ${cause.replyText ?? cause.message}`;
  switch (cause.code) {
    case 'NOT_FOUND':
      return wrapError(
        'NOT_FOUND',
        `${start}. Publishing declares nothing: add the exchange to topology.exchanges`,
        cause,
      );
    case 'ACCESS_REFUSED':
      return wrapError(
        'ACCESS_REFUSED',
        `${start}. The user needs write permission on the exchange and the key`,
        cause,
      );
    case 'UNSUPPORTED':
      return wrapError('UNSUPPORTED', start, cause);
    default:
      return wrapError('INVALID_MESSAGE', start, cause);
  }
}

/** For a message that couldn't be put together. Its destination is as the caller gave it, so it may be anything. */
export function uncomposable(exchange: unknown, routingKey: unknown, error: unknown): AmqpError {
  return refused(destinationOf(messageOf(exchange), messageOf(routingKey)), asAmqpError(error, 'INVALID_MESSAGE'));
}

/** As `refused`, where the driver writes straight to a stream. */
export function refusedByStream(destination: string, cause: AmqpError): AmqpError {
  if (cause.code !== 'NOT_FOUND' && cause.code !== 'ACCESS_REFUSED') return refused(destination, cause);
  const fix =
    cause.code === 'NOT_FOUND'
      ? 'Publishing declares nothing: add the stream to topology.queues'
      : 'The user needs write permission on the stream, and with a producer read permission too';
  return wrapError(cause.code, `Can't publish to ${destination}: ${cause.replyText ?? cause.message}. ${fix}`, cause);
}

/** For a message that is given up on: `OUTCOME_UNKNOWN` if the broker may have it, else `NOT_SENT`. */
export function unfinished(message: PendingPublish, why: string, cause: unknown): AmqpError {
  return message.state === 'sent' || message.interruptions > 0
    ? wrapError('OUTCOME_UNKNOWN', `A message to ${message.destination} was sent but not confirmed: ${why}`, cause)
    : wrapError('NOT_SENT', `A message to ${message.destination} was not sent: ${why}`, cause);
}

/** What is wrong with the connection, as the end of a sentence. */
export function troubleOf(link: ManagedConnection): string {
  if (link.blocked !== undefined) return ` while the broker blocked publishing (${link.blocked})`;
  if (link.connection) return '';
  return ` while there was no connection${link.error ? ` (${link.error.message})` : ''}`;
}

export function bufferFull(
  message: PendingPublish,
  held: { messages: number; bytes: number },
  link: ManagedConnection,
): AmqpError {
  return new AmqpError(
    'BUFFER_FULL',
    `A message to ${message.destination} found the publish buffer full (${held.messages} messages, ${held.bytes} bytes)` +
      `${troubleOf(link)}. Await confirms, use publishAll, or raise publishBuffer`,
  );
}

/** The errors that a publish can end with. */
import { AmqpError, wrapError } from '../../core/errors.js';
import type { PendingPublish } from './pending-publish.js';

export function unroutable(message: PendingPublish, cause: AmqpError | undefined): AmqpError {
  const problem = message.exchange === '' ? 'there is no such queue. Declare it' : 'no binding matches. Bind a queue';
  const text = `A message to ${message.destination} was returned: ${problem}, or set mandatory: false`;
  return wrapError('UNROUTABLE', text, cause);
}

export function nacked(message: PendingPublish, cause: AmqpError | undefined): AmqpError {
  const text = `The broker refused a message to ${message.destination}; a queue may be full or unavailable`;
  return wrapError('NACKED', text, cause);
}

/** For `refused`, where the driver writes straight to a stream. */
export const STREAM_FIXES = {
  NOT_FOUND: 'Publishing declares nothing: add the stream to topology.queues',
  ACCESS_REFUSED: 'The user needs write permission on the stream, and with a producer read permission too',
};

/** For a message that is given up on: `OUTCOME_UNKNOWN` if the broker may have it, else `NOT_SENT`. */
export function unfinished(message: PendingPublish, why: string, cause: unknown): AmqpError {
  return message.state === 'sent' || message.interruptions > 0
    ? wrapError('OUTCOME_UNKNOWN', `A message to ${message.destination} was sent but not confirmed: ${why}`, cause)
    : wrapError('NOT_SENT', `A message to ${message.destination} was not sent: ${why}`, cause);
}

export function bufferFull(message: PendingPublish, messages: number, bytes: number, trouble: string): AmqpError {
  const problem = `A message to ${message.destination} found the publish buffer full (${messages} messages, ${bytes} bytes)`;
  return new AmqpError('BUFFER_FULL', `${problem}${trouble}. Await confirms, use publishAll, or raise publishBuffer`);
}

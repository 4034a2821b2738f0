/** Turns the error conditions of sections 2.8.15 to 2.8.18 into errors. */
import { AmqpError, type AmqpErrorCode } from '../../core/errors.js';
import type { Composite } from '../codec/composite-table.js';
import { textOf } from '../codec/types.js';

const CODES = new Map<string | undefined, AmqpErrorCode>([
  ['amqp:not-found', 'NOT_FOUND'],
  ['amqp:resource-deleted', 'NOT_FOUND'],
  ['amqp:unauthorized-access', 'ACCESS_REFUSED'],
  ['amqp:resource-locked', 'RESOURCE_LOCKED'],
  ['amqp:link:stolen', 'RESOURCE_LOCKED'],
  ['amqp:precondition-failed', 'PRECONDITION_FAILED'],
  ['amqp:invalid-field', 'PRECONDITION_FAILED'],
  ['amqp:not-allowed', 'PRECONDITION_FAILED'],
  ['amqp:not-implemented', 'UNSUPPORTED'],
  ['amqp:link:message-size-exceeded', 'INVALID_MESSAGE'],
  ['amqp:decode-error', 'PROTOCOL_ERROR'],
  ['amqp:connection:framing-error', 'PROTOCOL_ERROR'],
]);

/** RabbitMQ's stack trace when it crashes in delivering a message. It will again each time, and names no queue. */
const UNCONVERTIBLE = /^amqp:internal-error .*\bmc_amqpl\b.*\bhandle_deliver\b/s;

/** How Artemis and ActiveMQ Classic refuse a second consumer of a subscription that isn't shared. */
const SUBSCRIPTION_IN_USE = /Maximum Consumer Limit Reached|Durable consumer is in use/;

/** `fallback` is for no condition, or one that blames the broker's own state. */
export function conditionError(
  lead: string,
  error: Composite<'error'> | undefined,
  fallback: AmqpErrorCode,
): AmqpError {
  if (error === undefined) return new AmqpError(fallback, lead);
  const replyText = error.description ? `${error.condition} - ${error.description}` : error.condition;
  if (UNCONVERTIBLE.test(replyText)) {
    const problem = `it can't convert a queued AMQP 0-9-1 message to 1.0, such as one with a decimal header`;
    const fix = 'Find the queue that holds it, and consume that over AMQP 0-9-1';
    return new AmqpError('INVALID_MESSAGE', `${lead}: ${problem}. ${fix}`, { replyText });
  }
  if (isContainerInUse(error) || SUBSCRIPTION_IN_USE.test(replyText))
    return new AmqpError('RESOURCE_LOCKED', `${lead}: ${replyText}`, { replyText });
  // RabbitMQ refuses a message with another user's id as if the sender lacked a permission.
  const code = replyText.includes('user_id property') ? 'PRECONDITION_FAILED' : CODES.get(error.condition);
  return new AmqpError(code ?? fallback, `${lead}: ${replyText}`, { replyText });
}

/** Another connection has the container id: a replica's, or our own last one, which the broker has yet to find dead. */
export function isContainerInUse(error: Composite<'error'> | undefined): boolean {
  return textOf(error?.info?.['invalid-field']) === 'container-id';
}

export function timedOut(what: string, ms: number): AmqpError {
  return new AmqpError('TIMEOUT', `The broker did not ${what} within ${ms} ms`);
}

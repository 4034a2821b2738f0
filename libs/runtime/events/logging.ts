import { messageOf, propertyOf } from '../../core/errors.js';
import { codeOf, describeWithCauses } from '../message/causes.js';
import type { IncomingMessage } from '../message/handler-call.js';
import { deadQueueName } from '../message/stored-format.js';
import { causeOf, Unprocessable } from '../message/unprocessable.js';
import { inCleanContext } from '../support/async-context.js';
import type { Log, LogFields } from '../support/log.js';
import type { ConnectionRole, Events, FailureAction } from './events.js';
import { eventOf, type AmqpEvent } from './public-events.js';

/** The event that each action leads to, if any. */
const EVENT_TYPES: Partial<Record<FailureAction, AmqpEvent['type']>> = {
  postpone: 'retried',
  park: 'parked',
  deadLetter: 'parked',
  reject: 'parked',
  discard: 'discarded',
};

/** Writes a log line for each event that an operator should know of. */
export function logEvents(events: Events, log: Log): void {
  const topicOf = (role: ConnectionRole) => `the ${role} connection`;
  const warn = (role: ConnectionRole, what: string) => log.warn(topicOf(role), `The ${role} connection ${what}`);
  events.on('connected', (role, broker, again) =>
    log.info(topicOf(role), `${again ? 'Reconnected' : 'Connected'} to ${broker} for ${role}`),
  );
  events.on('connectFailed', (role, error) => warn(role, `can't be opened: ${error.message}`));
  events.on('disconnected', (role, error) => warn(role, `ended: ${error.message}`));
  events.on('credentialsFailed', (role, error) => warn(role, `couldn't refresh its credentials: ${messageOf(error)}`));
  events.on('blocked', (role, reason) => {
    if (reason === undefined) log.info(topicOf(role), 'The broker takes messages again');
    else warn(role, `is blocked by the broker: ${reason}. Publishes wait until their deadline`);
  });
  events.on('setupFailed', (owner, error) => log.error(owner, error.message));
  events.on('recovered', (owner) => log.info(owner, `Recovered ${owner}`));
  events.on('drainTimedOut', (handlers, timeoutMs) => {
    const problem = `${handlers.join(', ')} didn't finish within shutdownTimeoutMs (${timeoutMs} ms)`;
    log.warn('the drain', `${problem}; their unfinished messages go back to their queues`);
  });
  events.on('unobserved', (what, error) => {
    // The failure may have surfaced in another caller's async context, which a logger would read.
    const line = `A ${what} failed, and nothing awaited it: ${messageOf(error)}`;
    inCleanContext(() => log.error(`unobserved ${what} failures`, line));
  });
  events.on('failed', (handler, message, error, action) => {
    const { name } = handler;
    const type = typeof action === 'number' ? 'retried' : EVENT_TYPES[action];
    const fields = type && fieldsOf(eventOf(type, handler, message, error));
    const line = `${describeFailure(name, message, error)}. ${describeAction(message, action)}`;
    if (type === 'retried') log.warn(`${name}'s retries`, line, fields);
    else log.error(`${name}'s failures`, line, error instanceof Unprocessable ? undefined : error, fields);
  });
  events.on('stuck', ({ name }, message, ms) => {
    const problem = `${name} has been running for ${ms} ms on ${describeMessage(message)}, and keeps its slot`;
    log.warn(`${name}'s stuck calls`, `${problem}. Give it a timeoutMs`);
  });
  events.on('breakerOpened', (handler, message, error) => {
    const { name } = handler;
    const cause = describeWithCauses(causeOf(error));
    const line = `The breaker of ${name} has opened. Its messages wait until a trial call succeeds. Last error: ${cause}`;
    log.error(`${name}'s breaker`, line, undefined, fieldsOf(eventOf('breakerOpened', handler, message, error)));
  });
  events.on('breakerClosed', (handler, message) => {
    const fields = fieldsOf(eventOf('breakerClosed', handler, message));
    log.info(`${handler.name}'s breaker`, `The breaker of ${handler.name} has closed`, fields);
  });
  events.on('copyFailed', ({ name }, queue, error, final) => {
    const problem = final
      ? `can't park a message, so it stays unacked and takes up a place in the prefetch`
      : `can't copy a message to '${queue}', so it stays unacked for now`;
    log.error(`${name}'s copies`, `${name}: ${problem}: ${error.message}`);
  });
}

export function fieldsOf({ error, messageId, ...event }: AmqpEvent): LogFields {
  // Another client's id may be a number or bytes.
  const id = messageId === undefined ? undefined : String(messageId);
  return { ...event, messageId: id, error: error === undefined ? undefined : errorFields(error) };
}

/** Never the error itself: an HTTP client's holds its request, with the secrets in it. */
function errorFields(error: unknown): LogFields {
  const type = propertyOf(propertyOf(error, 'constructor'), 'name');
  const message = Object(error) === error ? propertyOf(error, 'message') : String(error);
  return {
    type: typeof type === 'string' ? type : undefined,
    code: codeOf(error),
    message: typeof message === 'string' ? message : undefined,
  };
}

function describeMessage({ context: { properties, routingKey } }: IncomingMessage): string {
  return `${properties.messageId === undefined ? 'a message' : `message ${properties.messageId}`} with key '${routingKey}'`;
}

function describeFailure(handler: string, incoming: IncomingMessage, error: unknown): string {
  const { context, matched } = incoming;
  const message = describeMessage(incoming);
  const what = error instanceof Unprocessable ? `can't take ${message} (${error.reason})` : `failed on ${message}`;
  const subject = matched ? handler : `Queue '${context.queue}'`;
  return `${subject} ${what}, attempt ${context.attempt}: ${describeWithCauses(causeOf(error))}`;
}

function describeAction({ context }: IncomingMessage, action: FailureAction): string {
  if (typeof action === 'number') return `Retrying in ${action} ms`;
  return {
    park: `Parking it in '${deadQueueName(context.queue)}'`,
    deadLetter: 'Rejecting it to the dead-letter exchange',
    reject: 'Rejecting it',
    discard: context.offset === undefined ? 'Discarding it' : 'Skipping it',
    postpone: 'It will come again, and keeps its attempt',
    stop: 'Stopping there',
    none: 'It was settled before',
  }[action];
}

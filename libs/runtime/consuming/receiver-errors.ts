/** Says why a queue can't be consumed, and whether waiting can help. `label` names its handlers. */
import { hasCode, unsupported, wrapError, type AmqpError } from '../../core/errors.js';
import type { QueuePlan } from '../plan/plan.js';
import { explain, withRetryable } from '../topology/explain.js';

/** `wasDeclared` says that the queue was there a moment ago. */
export function explainRefusal(thrown: unknown, label: string, queue: string, wasDeclared: boolean): AmqpError {
  const attempt = `consume from queue '${queue}'`;
  // In a rolling deploy the old replica holds the queue for a while.
  if (hasCode(thrown, 'ACCESS_REFUSED') && thrown.message.includes('exclusive use')) {
    return withRetryable(explain(thrown, label, attempt, {}), true, 'RESOURCE_LOCKED');
  }
  const error = explain(thrown, label, attempt, { ACCESS_REFUSED: 'Grant the user read permission on it' });
  // RabbitMQ lists a stream before it runs, so this is what a replica hears while another one creates the stream.
  const isStarting = error.message.includes('does not have a running replica');
  return isStarting || (error.code === 'NOT_FOUND' && wasDeclared) ? withRetryable(error, true) : error;
}

export function explainLoss(cause: AmqpError, label: string, queue: string, isConnected: boolean): AmqpError {
  if (!isConnected) return wrapError('CONNECTION_LOST', cause.message, cause);
  const message = `${label}: stopped consuming from queue '${queue}': ${cause.message}`;
  return withRetryable(wrapError(cause.code, message, cause), true);
}

/** Where there can be no side queues, the defaults fall back on retries in place. An explicit option fails instead. */
export function refuseSideQueues({ handlers }: QueuePlan): void {
  for (const { name, options } of handlers) {
    const asks = options.deadLetter === true || (typeof options.retry === 'object' && options.retry.inPlace === false);
    if (!asks) continue;
    throw unsupported(
      `${name}: this driver can't make retry or dead queues here; leave out deadLetter and retry.inPlace`,
    );
  }
}

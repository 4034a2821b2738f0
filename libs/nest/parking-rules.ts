/** Which of Nest's exceptions park a message at once, for `@AmqpSubscribe` and `AmqpServer` alike. */
import { HttpException } from '@nestjs/common';
import { Unprocessable } from '../runtime/index.js';
import { isRpcException } from './exceptions.js';

/** Where an error was thrown. `AmqpServer` can't tell, since Nest runs its pipes and guards together with the handler. */
export type ErrorSource = 'pipe' | 'guard' | 'unknown';

/** A timeout and too many requests are about the moment, not about the message. */
const TEMPORARY_STATUSES = [408, 429];
/** What Nest's own pipes and guards throw. */
const REASON_BY_STATUS: Partial<Record<number, 'invalid' | 'refused'>> = {
  400: 'invalid',
  422: 'invalid',
  401: 'refused',
  403: 'refused',
};
const GUARD_REFUSAL = 'Forbidden resource';

/** `undefined` if the message is to be retried, as when a pipe or a guard failed only because its database is down. */
export function parkReasonOf(error: unknown, source: ErrorSource): 'invalid' | 'refused' | undefined {
  const status = error instanceof HttpException ? error.getStatus() : undefined;
  if (source === 'unknown') {
    if (status !== undefined) return REASON_BY_STATUS[status];
    return isRpcException(error) && error.getError() === GUARD_REFUSAL ? 'refused' : undefined;
  }
  const blamesMessage =
    status === undefined ? isRejection(error) : status < 500 && !TEMPORARY_STATUSES.includes(status);
  if (!blamesMessage) return undefined;
  return source === 'pipe' ? 'invalid' : 'refused';
}

/** `error`, marked for parking if the rules say so. */
export function withParkReason(error: unknown, source: ErrorSource): unknown {
  const reason = parkReasonOf(error, source);
  return reason ? new Unprocessable(reason, error) : error;
}

/** An `exceptionFactory` may return the validation errors themselves, and schema libraries throw errors with `issues`. */
function isRejection(error: unknown): boolean {
  const issues = (error as { issues?: unknown } | undefined)?.issues;
  return isRpcException(error) || Array.isArray(error) || Array.isArray(issues);
}

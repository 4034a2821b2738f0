/** Reads what a user's code threw. That may be anything, a revoked Proxy too, so nothing here throws. */
import { messageOf, orElse, propertyOf } from '../../core/errors.js';
import type { ParkReason } from './stored-format.js';

const MAX_DETAILS = 500;

/** Says that the message itself is at fault, not its handler. `cause` is the original error. */
export class Unprocessable extends Error {
  readonly #brand = true;

  constructor(
    readonly reason: Exclude<ParkReason, 'failed'>,
    cause: unknown,
  ) {
    super(messageOf(cause), { cause });
  }

  /** The usual `instanceof` asks the value for its prototype, and a Proxy may throw at that. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return typeof value === 'object' && value !== null && #brand in value;
  }
}

export function causeOf(error: unknown): unknown {
  return error instanceof Unprocessable ? error.cause : error;
}

/** An error in one line, with a validation's details, which Nest keeps beside a generic message. */
export function describeError(error: unknown): string {
  const text = messageOf(error);
  return orElse(() => {
    const details = propertyOf(propertyOf(error, 'response'), 'message');
    if (Array.isArray(details)) return `${text}: ${details.slice(0, MAX_DETAILS).map(messageOf).join('; ')}`;
    const content = propertyOf(error, 'error');
    const isRpcException = typeof propertyOf(error, 'getError') === 'function';
    return isRpcException && typeof content === 'object' ? messageOf(content) : text;
  }, text);
}

export function stackOf(error: unknown): string | undefined {
  const stack = propertyOf(error, 'stack');
  return typeof stack === 'string' ? stack : undefined;
}

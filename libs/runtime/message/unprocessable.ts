import { messageOf } from '../../core/errors.js';
import type { ParkReason } from './stored-format.js';

/** Says that the message itself is at fault, not its handler. `cause` is the original error. */
export class Unprocessable extends Error {
  constructor(
    readonly reason: Exclude<ParkReason, 'failed'>,
    cause: unknown,
  ) {
    super(messageOf(cause), { cause });
  }
}

export function causeOf(error: unknown): unknown {
  return error instanceof Unprocessable ? error.cause : error;
}

/** An error in one line, with a validation's details, which Nest keeps beside a generic message. */
export function describeError(error: unknown): string {
  const text = messageOf(error);
  const { response, error: content } = (error ?? {}) as { response?: { message?: unknown }; error?: unknown };
  if (Array.isArray(response?.message)) return `${text}: ${response.message.map(messageOf).join('; ')}`;
  const isRpcException = typeof (error as { getError?: unknown } | undefined)?.getError === 'function';
  return isRpcException && typeof content === 'object' ? messageOf(content) : text;
}

export function stackOf(error: unknown): string | undefined {
  const stack = (error as Partial<Error> | null | undefined)?.stack;
  return typeof stack === 'string' ? stack : undefined;
}

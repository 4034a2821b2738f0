import { messageOf } from '../../core/errors.js';
import type { ParkReason } from './stored-format.js';

/** Marks a failure that lies with the message rather than with its handler's work. `cause` is the failure itself. */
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

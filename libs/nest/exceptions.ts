/** Reads Nest's exceptions: which are a verdict on the message, and what a caller may see of them. */
import { HttpException } from '@nestjs/common';
import { describeError } from '../runtime/index.js';

/** By shape, so that `@nestjs/microservices` needn't be loaded for it. */
function isRpcException(error: unknown): error is { getError(): unknown } {
  return typeof (error as { getError?: unknown } | undefined)?.getError === 'function';
}

/** Too many requests and a timeout are about now, not about the message. */
const PASSING_STATUSES = [408, 429];

/**
 * Whether a pipe or guard that threw this has judged the message. One that merely broke, as when its database is down,
 * has not, and the message is retried.
 */
export function isVerdict(error: unknown): boolean {
  if (error instanceof HttpException) return error.getStatus() < 500 && !PASSING_STATUSES.includes(error.getStatus());
  // An `exceptionFactory` may return the validation errors themselves, and schema libraries throw errors with `issues`.
  return (
    isRpcException(error) || Array.isArray(error) || Array.isArray((error as { issues?: unknown } | undefined)?.issues)
  );
}

/** A filter failed with something that isn't an error. As in Nest's own transports, that is content for the caller. */
export class Filtered extends Error {
  constructor(
    readonly content: unknown,
    original: unknown,
  ) {
    super(describeError(original), { cause: original });
    this.stack = (original as Partial<Error> | undefined)?.stack ?? this.stack;
  }
}

export function disclose(error: unknown): unknown {
  if (error instanceof Filtered) return error.content;
  if (error instanceof HttpException) return error.getResponse();
  return isRpcException(error) ? error.getError() : undefined;
}

/** Converts between Nest's exceptions and the runtime's errors. */
import { BadRequestException, HttpException, InternalServerErrorException } from '@nestjs/common';
import { describeError, InvalidPayload, InvalidReply, stackOf } from '../runtime/index.js';

/** By shape, so that `@nestjs/microservices` needn't be loaded for it. */
export function isRpcException(error: unknown): error is { getError(): unknown } {
  return typeof (error as { getError?: unknown } | undefined)?.getError === 'function';
}

/** An exception filter failed with something that isn't an error. As in Nest's own transports, that is for the caller. */
export class FilterResponse extends Error {
  constructor(
    readonly content: unknown,
    original: unknown,
  ) {
    super(describeError(original), { cause: original });
    this.stack = stackOf(original) ?? this.stack;
  }
}

/** A contract's error as Nest's own, so that filters and callers see what a `ValidationPipe` would throw. */
export function asNestException(error: unknown): unknown {
  if (error instanceof InvalidReply) return new InternalServerErrorException(error.message);
  if (!(error instanceof InvalidPayload)) return error;
  return Object.assign(new BadRequestException(error.problems), { message: 'The payload breaks its contract' });
}

/** What a caller may learn of an error; `undefined` for nothing. */
export function disclose(thrown: unknown): unknown {
  const error = asNestException(thrown);
  if (error instanceof FilterResponse) return error.content;
  if (error instanceof HttpException) return error.getResponse();
  return isRpcException(error) ? error.getError() : undefined;
}

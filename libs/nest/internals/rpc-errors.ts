import type { ArgumentsHost } from '@nestjs/common';
import { BaseRpcExceptionFilter } from '@nestjs/microservices';
import { throwError, type Observable } from 'rxjs';
import { withMembers } from './types.js';

/** Set on a handler's context by a transport that needs the original error. */
export const WANTS_RAW_ERRORS = Symbol.for('nestjs-amqp-kit.wantsRawErrors');
const INSTALLED = Symbol.for('nestjs-amqp-kit.rawErrorsInstalled');

interface Filter {
  catch: (this: Filter, exception: unknown, host: ArgumentsHost) => Observable<unknown>;
  [INSTALLED]?: true;
}

/**
 * Before a strategy sees a handler's error, Nest's default filter has logged it and put "Internal server error" in its
 * place. An event's error decides whether it is retried, and is recorded when it is parked, so it must get through.
 * Nest has no hook for that, hence the wrapper. It changes nothing for a context that doesn't ask.
 */
export function letRawErrorsThrough(): void {
  const prototype = withMembers<Filter>(BaseRpcExceptionFilter.prototype, 'BaseRpcExceptionFilter', ['catch']);
  if (prototype[INSTALLED]) return;
  const original = prototype.catch;
  prototype.catch = function (exception, host) {
    const wanted = host
      ?.getArgs?.<({ [WANTS_RAW_ERRORS]?: boolean } | undefined)[]>()
      .some((arg) => arg?.[WANTS_RAW_ERRORS]);
    return wanted ? throwError(() => exception) : original.call(this, exception, host);
  };
  Object.defineProperty(prototype, INSTALLED, { value: true });
}

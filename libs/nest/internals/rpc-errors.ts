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

/** Set on a handler's context by a transport that needs to know of an error that an exception filter deals with. */
export const ON_FILTER = Symbol.for('nestjs-amqp-kit.onFilter');

interface ExceptionsHandler {
  handle: (this: ExceptionsHandler, exception: unknown, host: ArgumentsHost) => unknown;
  [ON_FILTER]?: true;
}

/** What a filter returns reaches a strategy as if the handler had succeeded. Nest has no hook for that either. */
export async function reportFilteredErrors(): Promise<void> {
  const { RpcExceptionsHandler } = await import('@nestjs/microservices/exceptions/rpc-exceptions-handler.js');
  const prototype = withMembers<ExceptionsHandler>(RpcExceptionsHandler.prototype, 'RpcExceptionsHandler', ['handle']);
  if (prototype[ON_FILTER]) return;
  const original = prototype.handle;
  prototype.handle = function (exception, host) {
    for (const arg of host.getArgs<({ [ON_FILTER]?: () => void } | undefined)[]>()) arg?.[ON_FILTER]?.();
    return original.call(this, exception, host);
  };
  Object.defineProperty(prototype, ON_FILTER, { value: true });
}

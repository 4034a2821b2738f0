/**
 * Nest 11 passes the async context through interceptors with `AsyncResource.bind`, which costs more than validating a
 * payload does. This runs the same chain without it. Nest 12 has no such cost, and keeps its own chain.
 */
import type { ExecutionContext, NestInterceptor } from '@nestjs/common';
import { defer, mergeAll, type Observable } from 'rxjs';
import { currentContext } from '../../runtime/index.js';
import { withMembers } from './types.js';

type CallHandler = () => Promise<unknown>;

export interface InterceptorsConsumer {
  intercept(
    interceptors: readonly NestInterceptor[],
    args: unknown[],
    instance: object,
    method: unknown,
    callHandler: CallHandler,
    type: string,
  ): Promise<unknown>;
  createContext(args: unknown[], instance: object, method: unknown): ExecutionContext & { setType(type: string): void };
  /** Calls the handler at once, and gives its values. */
  transformDeferred(callHandler: CallHandler): Observable<unknown>;
}

export function avoidAsyncResourceBind(consumer: InterceptorsConsumer): void {
  if (!String(Reflect.get(consumer, 'intercept')).includes('AsyncResource.bind')) return;
  withMembers<InterceptorsConsumer>(consumer, 'InterceptorsConsumer', ['createContext', 'transformDeferred']);

  consumer.intercept = async (interceptors, args, instance, method, callHandler, type) => {
    if (interceptors.length === 0) return callHandler();
    const context = consumer.createContext(args, instance, method);
    context.setType(type);

    async function run(index: number): Promise<Observable<unknown>> {
      if (index === interceptors.length) return consumer.transformDeferred(callHandler);
      return interceptors[index].intercept(context, { handle: () => chainFrom(index + 1) });
    }

    /** Each subscription runs the rest of the chain, in the async context in which it was asked for. */
    function chainFrom(index: number): Observable<unknown> {
      const scope = currentContext();
      return defer(() => scope.runInAsyncScope(run, undefined, index)).pipe(mergeAll());
    }
    return defer(() => run(0)).pipe(mergeAll());
  };
}

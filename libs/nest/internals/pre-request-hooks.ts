/** Nest 12's `registerPreRequestHook`. Nest runs these hooks only on the handlers of its own transports. */
import type { ExecutionContext } from '@nestjs/common';
import { defer, isObservable, mergeMap, of, type Observable } from 'rxjs';
import { withMembers } from './types.js';

export type PreRequestHook = (context: ExecutionContext, next: () => Observable<unknown>) => Observable<unknown>;

interface HookConfig {
  registerPreRequestHook?: unknown;
  getGlobalPreRequestHooks(): PreRequestHook[];
}

/** None in Nest 11. */
export function preRequestHooksOf(config: unknown): readonly PreRequestHook[] {
  if ((config as HookConfig).registerPreRequestHook === undefined) return [];
  return withMembers<HookConfig>(config, 'ApplicationConfig', ['getGlobalPreRequestHooks']).getGlobalPreRequestHooks();
}

/** The first hook is the outermost. `work` runs each time the Observable from the last hook's `next()` is subscribed to. */
export async function runInHooks(
  hooks: readonly PreRequestHook[],
  context: ExecutionContext,
  work: () => unknown,
): Promise<Observable<unknown>> {
  const innermost = defer(() => Promise.resolve(work())).pipe(
    mergeMap((result) => (isObservable(result) ? result : of(result))),
  );
  const outermost = hooks.reduceRight<() => Observable<unknown>>(
    (next, hook) => () => hook(context, next),
    () => innermost,
  );
  const result: unknown = await Promise.resolve(outermost());
  if (isObservable(result)) return result;
  // Taken for a success, this would ack a message whose handler never ran.
  throw new Error('A pre-request hook returned no Observable; return the one that next() gives');
}

import type { Invoke, Log, SubscribeOptions } from '../../runtime/index.js';
import { ENHANCER_METADATA } from '../internals/metadata-keys.js';
import type { Method } from './methods.js';
import { warnOfNack } from './nack.js';
import { awaitResult } from './results.js';

/** Calls a function that was given to `subscribe()`. No enhancer runs on it, so it warns where one seems to be expected. */
export function functionInvoker(name: string, handler: Method, { batch }: SubscribeOptions, log: Log): Invoke {
  const warn = (what: string) =>
    log.warn(`${name}'s enhancers`, `${name} has ${what}, but subscribe() runs no enhancers. Use @AmqpSubscribe`);
  if (ENHANCER_METADATA.some((key) => Reflect.hasMetadata(key, handler))) warn('a guard, pipe, interceptor or filter');
  if (batch?.type) warn('batch.type, which is for pipes');
  const check = warnOfNack(name, log);
  return (call) => awaitResult(handler(call.payload, call.context), call, check);
}

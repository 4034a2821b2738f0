import { AmqpError, messageOf, NonRetryableError, propertyOf, RetryAfterError } from '../../core/errors.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { RetryRule } from '../options/flow-options.js';
import type { HandlerPlan } from '../plan/plan.js';
import type { Log } from '../support/log.js';
import { synchronous } from '../support/promises.js';
import type { RetryPolicy } from './extension.js';

/** The policy that the handler's `retry` options state. */
export function plannedRetries(handler: HandlerPlan, log: Log): RetryPolicy {
  return ({ context }, error, asked) => {
    const delayMs = delaysFor(handler, error, asked, log)?.[context.attempt - 1];
    return delayMs === undefined ? undefined : { delayMs };
  };
}

/** The delays that apply to an error. `undefined` if no retry could help. */
export function delaysFor(
  handler: HandlerPlan,
  error: unknown,
  asked: boolean,
  log: Log,
): readonly number[] | undefined {
  const { delaysMs, rules, when } = handler.failure;
  // In a rolling deploy, a newer replica may have a handler for an unmatched message.
  if (error instanceof Unprocessable) return error.reason === 'unmatched' ? delaysMs : undefined;
  if (error instanceof NonRetryableError && !asked) return undefined;
  const rule = rules.find((one) => holds(one.when, error, `${handler.name}'s retry.rules`, false, log));
  if (rule) return rule.delaysMs.length > 0 ? rule.delaysMs : undefined;
  if (asked || error instanceof RetryAfterError) return delaysMs;
  if (when) return holds(when, error, `${handler.name}'s retry.when`, true, log) ? delaysMs : undefined;
  return error instanceof AmqpError && !propertyOf(error, 'retryable') ? undefined : delaysMs;
}

/** Tests an error against a user's class or function. If that fails, it is logged, and the answer is `otherwise`. */
export function holds(test: RetryRule['when'], error: unknown, what: string, otherwise: boolean, log: Log): boolean {
  try {
    return isClass(test) ? error instanceof test : Boolean(synchronous(test(error), what));
  } catch (thrown) {
    log.error(what, `${what} failed, so it counts as ${otherwise}: ${messageOf(thrown)}`, thrown);
    return otherwise;
  }
}

/** A class's `prototype` can't be assigned. An error class that was compiled to a function has an error's members. */
function isClass(test: RetryRule['when']): test is abstract new (...args: never[]) => unknown {
  const prototype = Object.getOwnPropertyDescriptor(test, 'prototype');
  return prototype !== undefined && (!prototype.writable || 'message' in Object(prototype.value));
}

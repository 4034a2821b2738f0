import { isDeadQueueName } from '../message/stored-format.js';
import { LONGEST_RETRY_QUEUE_MS } from '../options/delay-options.js';
import type { RetryOptions } from '../options/handler-options.js';
import type { RuntimeOptions } from '../options/runtime-options.js';
import type { FailurePlan, HandlerSource, QueueDeclaration } from './plan.js';
import { dropsCopies, isShortLived } from './redelivery-plan.js';
import { isStream } from './stream-plan.js';

const DEFAULT_DELAYS_MS = [1_000, 10_000, 60_000];

/** Compiles what becomes of a handler's failures. */
export function planFailure(
  source: HandlerSource,
  queue: QueueDeclaration,
  options: RuntimeOptions,
  note: (problem: string) => void,
): FailurePlan {
  const { spec } = queue;
  const { deadLetter, orderBy, stream, retry: own } = source.options;
  const inherited = options.defaults?.retry;
  const retry = { ...retryOptionsOf(inherited), ...retryOptionsOf(own) };
  const isOff = (own ?? inherited) === false || source.openReply !== undefined;
  const { delaysMs = DEFAULT_DELAYS_MS, rules = [] } = isOff ? { delaysMs: [] } : retry;
  const plan = (inPlace: boolean, end: FailurePlan['end']): FailurePlan => {
    const all = inPlace ? [] : [...delaysMs, ...rules.flatMap((rule) => rule.delaysMs)];
    const queueDelaysMs = [...new Set(all)].filter((delayMs) => !options.delays || delayMs <= LONGEST_RETRY_QUEUE_MS);
    return { delaysMs, when: retry.when, rules, inPlace, queueDelaysMs, end };
  };
  if (source.openReply) return plan(true, 'answer');
  if (isStream(queue)) return plan(true, stream?.onFailure === 'skip' ? 'discard' : 'stop');

  const asksForSideQueues = retryOptionsOf(own).inPlace === false;
  if (isShortLived(spec) && (deadLetter === true || asksForSideQueues)) {
    note('a temporary, exclusive, auto-delete or expiring queue has no retry or dead queues');
  }
  if (deadLetter === 'broker') {
    const why = 'a retry queue changes the key that the dead-letter exchange sees';
    if (asksForSideQueues) note(`deadLetter: 'broker' retries in place, since ${why}`);
    return plan(true, 'reject');
  }
  if (isShortLived(spec)) return plan(true, 'discard');
  const end = deadLetter === false ? 'discard' : 'park';
  if (dropsCopies(spec)) {
    if (asksForSideQueues) note('a queue with x-deduplication-header would drop a retry copy, so it retries in place');
    return plan(true, end);
  }
  const keepsOrder = orderBy !== undefined || spec.arguments['x-single-active-consumer'] === true;
  // A retry copy drops the details of the failure that a dead queue's handler is there to read.
  return plan(retry.inPlace ?? (keepsOrder || isDeadQueueName(spec.name)), end);
}

/** The delays of a handler that has no retry options of its own. */
export function defaultDelaysOf({ defaults }: RuntimeOptions): number[] {
  const { delaysMs = DEFAULT_DELAYS_MS, rules = [] } = retryOptionsOf(defaults?.retry);
  return [...new Set([...delaysMs, ...rules.flatMap((rule) => rule.delaysMs)])];
}

function retryOptionsOf(retry: RetryOptions | boolean | undefined): RetryOptions {
  return typeof retry === 'object' ? retry : {};
}

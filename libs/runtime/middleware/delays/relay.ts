import { RetryAfterError, type AmqpErrorCode } from '../../../core/errors.js';
import type { HandlerCall, IncomingMessage } from '../../message/handler-call.js';
import { NEVER_REACHED } from '../../message/stored-format.js';
import type { RetryPolicy } from '../../pipeline/extension.js';
import type { HandlerSource } from '../../plan/plan.js';
import type { Copier } from '../../publishing/copier.js';
import type { Ladder } from './ladder.js';
import { WaitingMessage } from './waiting-message.js';

/** A message spends its last moments in the process, so this bounds how many can fall due in the shortest level's time. */
const PREFETCH = 256;
const TRY_AGAIN_MS = 1_000;
const FULL_QUEUE_MS = 15_000;
const UNANSWERED: readonly AmqpErrorCode[] = ['NOT_SENT', 'OUTCOME_UNKNOWN'];

/** The handler of the due queue. It sends each message to its destination or to its next level, and acks after that. */
export function relayHandler(ladder: Ladder, type: 'quorum' | 'classic', copier: Copier, now: () => number) {
  function invoke({ messages: [message] }: HandlerCall): Promise<void> | void {
    const waiting = new WaitingMessage(message.delivery);
    const leftMs = waiting.dueAt - now();
    if (leftMs <= 0) return deliver(message, waiting);
    const level = ladder.queueFor(leftMs);
    return level === ladder.dueQueue ? message.postpone(leftMs) : moveTo(level, message, waiting);
  }

  async function deliver(message: IncomingMessage, waiting: WaitingMessage): Promise<void> {
    const { delivery, context } = message;
    const { destination, mandatory, queue } = waiting;
    const error = await copier.send(destination, delivery.body, waiting.arriving(), mandatory, context.signal);
    // A retry waits for room in its work queue, as it would in a retry queue.
    if (error?.code === 'NACKED' && queue !== undefined)
      return moveTo(ladder.queueFor(FULL_QUEUE_MS), message, waiting);
    if (error) throw UNANSWERED.includes(error.code) ? new RetryAfterError(TRY_AGAIN_MS, { cause: error }) : error;
  }

  /** A level that is missing or full is no fault of the message. */
  async function moveTo(level: string, { delivery, context }: IncomingMessage, waiting: WaitingMessage) {
    const error = await copier.copy(level, delivery.body, waiting.stillWaiting(), context.signal);
    if (error) throw error.code === 'INVALID_MESSAGE' ? error : new RetryAfterError(TRY_AGAIN_MS, { cause: error });
  }

  const name = ladder.dueQueue;
  const options = {
    queue: { name, type, arguments: type === 'quorum' ? { 'x-delivery-limit': NEVER_REACHED } : {} },
    prefetch: PREFETCH,
    // This declares the levels.
    retry: { delaysMs: ladder.levelsMs },
    deadLetter: true,
    // It reads no body, so a crash is never the fault of a message here.
    maxRedeliveries: NEVER_REACHED,
  };
  return { name, options, invoke, method: invoke, internal: true } satisfies HandlerSource;
}

/** What a destination refuses is parked at once. What couldn't be sent is tried again, for as long as it takes. */
export const relayRetries: RetryPolicy = (_, error) =>
  error instanceof RetryAfterError ? { delayMs: error.delayMs, free: true, place: 'process' } : undefined;

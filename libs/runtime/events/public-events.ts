import type { IncomingMessage } from '../message/handler-call.js';
import { causeOf } from '../message/unprocessable.js';
import type { HandlerPlan } from '../plan/plan.js';
import { withoutUnset } from '../support/without-unset.js';
import type { AttemptOutcome, Events } from './events.js';

/** Something that happened to a message or a subscription. */
export interface AmqpEvent {
  readonly type: 'retried' | 'parked' | 'discarded' | 'timedOut' | 'breakerOpened' | 'breakerClosed';
  /** The handler's name. */
  readonly subscription: string;
  readonly queue: string;
  /** Missing for a breaker, and for a message that has no id. */
  readonly messageId?: string;
  /** The attempt that failed. Missing for a breaker. */
  readonly attempt?: number;
  /** What the handler threw. For `breakerOpened`, the last of the failures. */
  readonly error?: unknown;
}

export function eventOf(
  type: AmqpEvent['type'],
  handler: Pick<HandlerPlan, 'name'>,
  { context }: IncomingMessage,
  error?: unknown,
): AmqpEvent {
  const message = type.startsWith('breaker')
    ? {}
    : { messageId: context.properties.messageId, attempt: context.attempt };
  return withoutUnset({ type, subscription: handler.name, queue: context.queue, ...message, error: causeOf(error) });
}

/** Calls `listener` for each, until the returned function is called. */
export function onPublicEvents(events: Events, listener: (event: AmqpEvent) => void): () => void {
  const onEnded = (handler: HandlerPlan, message: IncomingMessage, outcome: AttemptOutcome): void => {
    if (outcome !== 'handled') listener(eventOf(outcome, handler, message, message.failure?.error));
  };
  const others = (['timedOut', 'breakerOpened', 'breakerClosed'] as const).map((type) => {
    const on = (handler: HandlerPlan, message: IncomingMessage, error?: unknown) =>
      listener(eventOf(type, handler, message, error));
    events.on(type, on);
    return () => events.off(type, on);
  });
  events.on('attemptEnded', onEnded);
  return () => {
    events.off('attemptEnded', onEnded);
    for (const off of others) off();
  };
}

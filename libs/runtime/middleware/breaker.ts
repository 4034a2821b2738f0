import type { Clock } from '../../core/driver.js';
import { RetryAfterError } from '../../core/errors.js';
import type { AttemptOutcome } from '../events/events.js';
import type { IncomingMessage, Invoke } from '../message/handler-call.js';
import { identityOf } from '../message/message-id.js';
import { causeOf, describeError, Unprocessable } from '../message/unprocessable.js';
import type { BreakerOptions } from '../options/flow-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { Extension, FlowControl, Inspection, RetryPolicy } from '../pipeline/extension.js';
import { delaysFor, holds } from '../pipeline/retry-policy.js';
import type { HandlerPlan, QueuePlan } from '../plan/plan.js';

const DEFAULTS = { failures: 5, openMs: 30_000 };
/** How many failing messages are remembered. */
const MAX_REMEMBERED = 10_000;

/** The `breaker` option: a circuit breaker for each handler. */
export function breaker(env: Environment): Extension {
  const breakers = new WeakMap<HandlerPlan, Breaker>();
  let isListening = false;
  return {
    check(handler, queue) {
      const { spec } = queue.queue;
      const isLimited = spec.arguments['x-queue-type'] === 'quorum' && queue.redelivery.deliveryLimit < 1_000;
      if (!handler.options.breaker || !isLimited || mayMove(handler, queue)) return undefined;
      return (
        `a breaker can't move this handler's messages to the back of ${queue.queue.label}, so a long outage would use up ` +
        `their delivery limit. Give the queue arguments: { 'x-delivery-limit': 2147483647 }, or set breaker: false`
      );
    },

    admit(handler, flow) {
      if (!handler.options.breaker) return;
      breakers.set(handler, new Breaker(handler, flow, env));
      if (!isListening)
        env.events.on('attemptEnded', (one, message, outcome) => breakers.get(one)?.onEnded(message, outcome));
      isListening = true;
    },

    consume: (handler, next) => breakers.get(handler)?.guard(next) ?? next,
    retry: (handler, next) => breakers.get(handler)?.policy(next) ?? next,
    inspect: (handler) => breakers.get(handler)?.inspection,
  };
}

/** Whether failed messages may change their place in the queue. */
function mayMove({ failure }: HandlerPlan, { redelivery }: QueuePlan): boolean {
  return !failure.inPlace || redelivery.requeues;
}

/**
 * While it is open, a failed message moves to the back of the queue, and the queue is paused between trials. Where messages
 * must keep their place, they wait in the process instead, and take turns at the trials.
 */
class Breaker {
  readonly #options: BreakerOptions & typeof DEFAULTS;
  /** For each message that is failing: the number of its first failed call. */
  readonly #firstFailures = new Map<string, number>();
  #failuresInRow = 0;
  /** Calls by their number. */
  #lastStarted = 0;
  #lastFailed = 0;
  #lastSucceeded = 0;
  /** Set while it is open. Calls after `lastCall` are trials. */
  #open: { readonly lastCall: number; readonly pauses: boolean; error: unknown } | undefined;
  #cancelTrial: (() => void) | undefined;

  constructor(
    private readonly handler: HandlerPlan,
    private readonly flow: FlowControl,
    private readonly env: Environment,
  ) {
    this.#options = { ...DEFAULTS, ...(typeof handler.options.breaker === 'object' && handler.options.breaker) };
  }

  get inspection(): Inspection {
    if (this.#open === undefined) return { stats: { breaker: 'closed' } };
    const text = `the breaker of ${this.handler.name} is open: ${describeError(causeOf(this.#open.error))}`;
    return { stats: { breaker: 'open' }, finding: { level: 'notice', text } };
  }

  guard(next: Invoke): Invoke {
    return (call) => {
      const first = call.messages[0];
      this.#lastStarted = first.callNumber;
      if (this.#open) this.#holdUntilTrial(first.clock);
      return next(call);
    };
  }

  policy(next: RetryPolicy): RetryPolicy {
    return (message, error, asked) => {
      const planned = next(message, error, asked);
      if (planned?.free || !this.#counts(message, error, asked)) return planned;
      const firstFailure = this.#noteFailure(message, error);
      const place = this.#moves(message) ? 'queue' : 'process';
      const askedMs = error instanceof RetryAfterError ? error.delayMs : 0;
      if (this.#open) return askedMs > 0 ? { delayMs: askedMs, free: true } : { delayMs: 0, free: true, place };
      // Only a later call's success shows that the message is at fault. Without one this may be an outage on a quiet queue.
      if (planned !== undefined || this.#lastSucceeded > firstFailure) return planned;
      const delayMs = askedMs || (this.handler.failure.delaysMs.at(-1) ?? 0);
      return { delayMs, free: true, place: delayMs === 0 ? place : undefined };
    };
  }

  onEnded(message: IncomingMessage, outcome: AttemptOutcome): void {
    // A request counts as handled even if its reply was an error.
    const succeeded = outcome === 'handled' && message.reply === undefined;
    if (outcome !== 'retried' && this.#firstFailures.size > 0) this.#firstFailures.delete(identityOf(message.delivery));
    if (succeeded) this.#lastSucceeded = Math.max(this.#lastSucceeded, message.callNumber);
    if (succeeded) this.#failuresInRow = 0;
    if (this.#open === undefined || message.callNumber <= this.#open.lastCall) return;
    if (succeeded) this.#close(message);
    // A trial that failed for a reason of its own has shown nothing.
    else if (message.callNumber > this.#lastFailed) this.#allowTrial();
  }

  #counts(message: IncomingMessage, error: unknown, asked: boolean): boolean {
    const { handler, env } = this;
    const { when } = this.#options;
    if (error instanceof Unprocessable || message.callNumber === 0) return false;
    if (delaysFor(handler, error, asked, env.log) === undefined) return false;
    return when === undefined || holds(when, error, `${handler.name}'s breaker.when`, true, env.log);
  }

  #moves(message: IncomingMessage): boolean {
    return message.session.hasSideQueues && mayMove(this.handler, this.flow.queue);
  }

  /** Returns the number of the message's first failed call. */
  #noteFailure(message: IncomingMessage, error: unknown): number {
    const { callNumber } = message;
    const identity = identityOf(message.delivery);
    const first = this.#firstFailures.get(identity) ?? callNumber;
    const [oldest] = this.#firstFailures.keys();
    if (first === callNumber && this.#firstFailures.size >= MAX_REMEMBERED) this.#firstFailures.delete(oldest);
    this.#firstFailures.set(identity, first);
    // The messages of a batch fail one after another, and count once.
    if (callNumber === this.#lastFailed) return first;
    this.#lastFailed = callNumber;

    if (this.#open === undefined && ++this.#failuresInRow >= this.#options.failures) {
      this.#open = { lastCall: this.#lastStarted, pauses: this.#moves(message), error };
      this.#stopTaking(message.clock);
      this.env.events.emit('breakerOpened', this.handler, message, error);
    } else if (this.#open && callNumber > this.#open.lastCall) {
      this.#open.error = error;
      this.#stopTaking(message.clock);
    }
    return first;
  }

  #stopTaking(clock: Clock): void {
    this.#holdUntilTrial(clock);
    if (!this.#open?.pauses) return;
    void this.flow.pause('breaker');
    this.flow.limitPrefetch(1);
  }

  #holdUntilTrial(clock: Clock): void {
    this.flow.hold('breaker');
    this.#cancelTrial?.();
    this.#cancelTrial = this.flow.after(this.#options.openMs, clock, () => this.#allowTrial());
  }

  #allowTrial(): void {
    this.#cancelTrial?.();
    this.flow.resume('breaker');
    this.flow.release('breaker');
  }

  #close(message: IncomingMessage): void {
    this.#open = undefined;
    this.env.events.emit('breakerClosed', this.handler, message);
    this.flow.limitPrefetch(Infinity);
    this.#allowTrial();
  }
}

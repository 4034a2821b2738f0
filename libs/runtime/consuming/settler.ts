import { AmqpError, hasCode } from '../../core/errors.js';
import type { AttemptOutcome } from '../events/events.js';
import {
  failureRecordOf,
  parkedCopy,
  requeuedCopy,
  retryCopy,
  withWait,
  type CopyProperties,
} from '../message/copies.js';
import { deadQueueName, retryQueueName, type Redeliveries } from '../message/stored-format.js';
import { causeOf, describeError } from '../message/unprocessable.js';
import { sideQueueTypeOf } from '../options/runtime-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { FlowControl, Retry, RetryPolicy, WaitingPlace } from '../pipeline/extension.js';
import type { FailurePlan, HandlerPlan } from '../plan/plan.js';
import type { Copier } from '../publishing/copier.js';
import { Backoff } from '../support/backoff.js';
import type { AttemptSettler, DeliveryAttempt } from './delivery-attempt.js';
import type { DueAttempt } from './interrupted-retries.js';

/** Decides what becomes of one handler's attempts, and carries that out. The first decision on an attempt wins. */
export class Settler implements AttemptSettler {
  /** How many messages are on their way to a retry or dead queue. */
  copying = 0;
  /** The attempts that wait in this process for the next. */
  readonly delayed = new Map<DeliveryAttempt, DueAttempt>();

  constructor(
    private readonly handler: HandlerPlan,
    readonly policy: RetryPolicy,
    private readonly flow: Pick<FlowControl, 'queue'>,
    private readonly copier: Copier,
    private readonly env: Environment,
    readonly schedule: (attempt: DeliveryAttempt) => void,
  ) {}

  ack(attempt: DeliveryAttempt): void {
    if (!attempt.decided && attempt.settle('accept')) this.#report(attempt, 'handled');
  }

  fail(attempt: DeliveryAttempt, error: unknown, asked = false): void {
    const retry = attempt.decided || !attempt.session.open ? undefined : this.policy(attempt, error, asked);
    if (retry === undefined) return this.giveUp(attempt, error);
    if (!this.#recordFailure(attempt, error)) return;
    this.env.events.emit('failed', this.handler, attempt, error, retry.free ? 'postpone' : retry.delayMs);
    this.bringBack(attempt, retry);
  }

  /** Carries out a retry, or the rest of a wait. */
  bringBack(attempt: DeliveryAttempt, retry: Retry): void {
    const waitAt =
      retry.place || !attempt.session.hasSideQueues ? undefined : (retry.waitAt ?? this.#retryQueueFor(attempt, retry));
    if (waitAt !== undefined) void this.#retryInBroker(attempt, retry, waitAt);
    else if (retry.place === 'queue') void this.#retryAtBack(attempt, retry);
    else this.#retryHere(attempt, retry);
  }

  /**
   * Moves a message to the back of its queue, at no cost in attempts. False if it can't be, and stays unsettled.
   * With `waits`, an alarm or an outage only delays that.
   */
  async requeue(attempt: DeliveryAttempt, redeliveries?: Redeliveries, waits = false): Promise<boolean> {
    const { session, delivery, number } = attempt;
    if (!session.hasSideQueues || (this.copier.blocked && !waits)) return false;
    const copy = requeuedCopy(delivery, attempt.originAfter(number - 1), redeliveries);
    const backoff = new Backoff();
    return this.#copying(attempt, async () => {
      do {
        const error = await this.copier.copy(session.queue, delivery.body, copy, session.signal);
        if (error === undefined) attempt.settle('accept');
        if (!waits || !hasCode(error, 'NOT_SENT', 'OUTCOME_UNKNOWN')) return error === undefined || !session.open;
      } while (!(await session.progress.until(() => !session.open, backoff.nextMs())));
      return true;
    });
  }

  giveUp(attempt: DeliveryAttempt, error: unknown): void {
    if (!this.#recordFailure(attempt, error)) return;
    const { end } = this.handler.failure;
    if (end === 'answer') return void this.#answer(attempt, error);
    const { hasSideQueues } = attempt.session;
    const rejects = end === 'reject' || (end === 'park' && !hasSideQueues);
    const action = rejects ? (hasSideQueues ? 'deadLetter' : 'reject') : end;
    this.env.events.emit('failed', this.handler, attempt, error, action);
    if (action === 'park') void this.#park(attempt, error);
    else if (action === 'stop') this.#stopStream(attempt, error);
    else if (attempt.settle(rejects ? 'reject' : 'accept')) this.#report(attempt, rejects ? 'parked' : 'discarded');
  }

  /** Handed back while deliveries still come, the message would return at once. */
  async handBackAtStop(attempt: DeliveryAttempt): Promise<void> {
    await attempt.session.progress.until(() => attempt.session.stopped);
    attempt.settle('release');
  }

  /** False if there is nothing to decide: that was done before, or the broker has taken the message back. */
  #recordFailure(attempt: DeliveryAttempt, error: unknown): boolean {
    if (attempt.decided) return false;
    attempt.failure = { error };
    if (!attempt.session.open) attempt.moveTo('settled');
    return attempt.session.open;
  }

  #report(attempt: DeliveryAttempt, outcome: AttemptOutcome): void {
    // The rest of a wait is no attempt.
    if (attempt.waitLeftMs === undefined || attempt.failure)
      this.env.events.emit('attemptEnded', this.handler, attempt, outcome);
  }

  #retryHere(attempt: DeliveryAttempt, { delayMs, free }: Retry): void {
    const next = this.#delay(attempt, delayMs, attempt.number + Number(!free));
    this.#report(attempt, 'retried');
    if (attempt.inCall) attempt.next = next;
    else void next.then((successor) => this.#scheduleOrRelease(successor));
  }

  /** Resolves with the next attempt after the delay, or with nothing if the consumer stops first. */
  async #delay(attempt: DeliveryAttempt, delayMs: number, number: number): Promise<DeliveryAttempt | undefined> {
    const { session, clock } = attempt;
    const dueAt = clock.now + delayMs;
    attempt.moveTo('delayed');
    this.delayed.set(attempt, { number, dueAt });
    // A timer can fire a little early, and can't hold a very long wait.
    do await session.progress.until(() => session.stopped, dueAt - clock.now, clock);
    while (clock.now < dueAt && !session.stopped);
    this.delayed.delete(attempt);
    if (session.accepting) return attempt.successor(number);
    await this.handBackAtStop(attempt);
    return undefined;
  }

  #scheduleOrRelease(attempt: DeliveryAttempt | undefined): void {
    if (attempt?.session.accepting) this.schedule(attempt);
    else attempt?.settle('release');
  }

  #retryQueueFor(attempt: DeliveryAttempt, retry: Retry): WaitingPlace | undefined {
    const stepMs = stepFor(retry.delayMs, this.handler.failure);
    return stepMs === undefined ? undefined : retryQueue(attempt, retry, stepMs);
  }

  /** A message whose headers leave no room for the attempt count can't be copied, and is retried in place. */
  async #retryInBroker(attempt: DeliveryAttempt, retry: Retry, waitAt: WaitingPlace): Promise<void> {
    const origin = attempt.originAfter(attempt.number - Number(retry.free ?? false));
    const copy = () => [waitAt.adapt(retryCopy(attempt.delivery, origin))];
    const obstacle = await this.#move(attempt, waitAt.queue, 'retried', copy);
    if (obstacle) await this.#retryHereInstead(attempt, retry);
  }

  async #retryAtBack(attempt: DeliveryAttempt, retry: Retry): Promise<void> {
    if (!attempt.session.hasSideQueues || this.copier.blocked) this.#retryHere(attempt, retry);
    else if (await this.requeue(attempt)) this.#report(attempt, 'retried');
    else await this.#retryAfterRefusal(attempt, retry);
  }

  /** Its queue may be full. A quorum retry queue keeps it until there is room, at no cost to its delivery limit. */
  #retryAfterRefusal(attempt: DeliveryAttempt, retry: Retry): Promise<void> {
    const stepMs = Math.min(...this.handler.failure.queueDelaysMs);
    const isSafe = stepMs < Infinity && !this.copier.blocked && sideQueueTypeOf(this.env.options) === 'quorum';
    if (!isSafe) return this.#retryHereInstead(attempt, retry);
    return this.#retryInBroker(attempt, retry, retryQueue(attempt, retry, stepMs));
  }

  async #retryHereInstead(attempt: DeliveryAttempt, retry: Retry): Promise<void> {
    await attempt.session.progress.until(() => !attempt.inCall);
    this.#retryHere(attempt, retry);
  }

  async #park(attempt: DeliveryAttempt, error: unknown): Promise<void> {
    const queue = deadQueueName(attempt.session.queue);
    const record = failureRecordOf(error, attempt.target?.handler.name);
    const copy = () => parkedCopy(attempt.delivery, attempt.originAfter(attempt.number), record);
    const obstacle = await this.#move(attempt, queue, 'parked', copy);
    if (!obstacle) return;
    this.env.events.emit('copyFailed', this.handler, queue, obstacle, true);
    attempt.moveTo('delayed');
    await this.handBackAtStop(attempt);
  }

  /**
   * Copies the message to `queue`, and acks the original once the copy is confirmed and routed.
   * Resolves with an error if this message can never be copied, and then leaves it unsettled.
   */
  #move(attempt: DeliveryAttempt, queue: string, outcome: AttemptOutcome, copy: () => CopyProperties) {
    const { session } = attempt;
    const { body } = attempt.delivery;
    const onDemand = this.flow.queue.onDemand.find(({ id }) => id === queue);
    const backoff = new Backoff();
    return this.#copying(attempt, async () => {
      while (session.open) {
        const error = onDemand
          ? await this.copier.copyOnDemand(onDemand, body, copy, session.signal)
          : await this.copier.copy(queue, body, copy(), session.signal);
        if (error === undefined) {
          this.#report(attempt, outcome);
          attempt.settle('accept');
          break;
        }
        if (!session.open) break;
        if (error.code === 'INVALID_MESSAGE') return error;
        this.env.events.emit('copyFailed', this.handler, queue, error, false);
        await session.progress.until(() => !session.open, backoff.nextMs(!error.retryable));
      }
      return undefined;
    });
  }

  async #copying<T>(attempt: DeliveryAttempt, work: () => Promise<T>): Promise<T> {
    attempt.moveTo('copying');
    this.copying++;
    attempt.session.beginCopy(attempt.delivery);
    try {
      return await work();
    } finally {
      this.copying--;
      attempt.session.endCopy(attempt.delivery);
    }
  }

  #stopStream(attempt: DeliveryAttempt, error: unknown): void {
    const problem = `${this.handler.name} stopped at offset ${attempt.delivery.offset}: ${describeError(causeOf(error))}`;
    const fix = `Resume it to try again, or set stream.onFailure to 'skip'`;
    attempt.session.stream?.halt(new AmqpError('PRECONDITION_FAILED', `${problem}. ${fix}`));
    attempt.settle('release');
  }

  async #answer(attempt: DeliveryAttempt, error: unknown): Promise<void> {
    attempt.moveTo('replying');
    attempt.session.beginWork();
    await (attempt.reply ??= this.handler.openReply?.(attempt))?.fail(error);
    if (attempt.settle('accept')) this.#report(attempt, 'discarded');
    attempt.session.endWork();
  }
}

/** The retry queue of `stepMs`. The copy carries what is left of the wait after it. */
function retryQueue({ session }: DeliveryAttempt, { delayMs }: Retry, stepMs: number): WaitingPlace {
  return { queue: retryQueueName(session.queue, stepMs), adapt: (copy) => withWait(copy, delayMs - stepMs) };
}

/**
 * The retry queue to wait in, by its delay: the shortest that is long enough, unless it would more than double the wait.
 * A shorter one is then passed several times. `undefined` if none fits.
 */
function stepFor(delayMs: number, { queueDelaysMs }: FailurePlan): number | undefined {
  const enough = Math.min(...queueDelaysMs.filter((stepMs) => stepMs >= delayMs));
  const shorter = Math.max(0, ...queueDelaysMs.filter((stepMs) => stepMs < delayMs));
  if (enough <= 2 * delayMs || shorter === 0) return enough === Infinity ? undefined : enough;
  return shorter;
}

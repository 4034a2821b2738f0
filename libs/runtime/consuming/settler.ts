import { AmqpError, messageOf, NonRetryableError, propertyOf } from '../../core/errors.js';
import type { AttemptOutcome } from '../events/events.js';
import { failureRecordOf, parkedCopy, requeuedCopy, retryCopy, type CopyProperties } from '../message/copies.js';
import { deadQueueName, retryQueueName, type Redeliveries } from '../message/stored-format.js';
import { causeOf, describeError, Unprocessable } from '../message/unprocessable.js';
import type { Environment } from '../pipeline/environment.js';
import type { HandlerPlan } from '../plan/plan.js';
import type { Copier } from '../publishing/copier.js';
import { Backoff } from '../support/backoff.js';
import { synchronous } from '../support/promises.js';
import type { AttemptSettler, DeliveryAttempt } from './delivery-attempt.js';

/** Decides what becomes of one handler's attempts, and carries that out. The first decision on an attempt wins. */
export class Settler implements AttemptSettler {
  /** How many messages are on their way to a retry or dead queue. */
  copying = 0;
  /** The attempts that wait in this process for the next, and when that is due. */
  readonly delayed = new Map<DeliveryAttempt, number>();

  constructor(
    private readonly handler: HandlerPlan,
    private readonly copier: Copier,
    private readonly env: Environment,
    readonly schedule: (attempt: DeliveryAttempt) => void,
  ) {}

  ack(attempt: DeliveryAttempt): void {
    if (!attempt.decided && attempt.settle('accept')) this.#report(attempt, 'handled');
  }

  fail(attempt: DeliveryAttempt, error: unknown): void {
    if (this.wouldRetry(attempt, error)) this.retry(attempt, error);
    else this.giveUp(attempt, error);
  }

  wouldRetry(attempt: DeliveryAttempt, error: unknown): boolean {
    const { name, failure } = this.handler;
    if (attempt.number > failure.delaysMs.length) return false;
    // In a rolling deploy, a newer replica may have a handler for an unmatched message.
    if (error instanceof Unprocessable) return error.reason === 'unmatched';
    if (error instanceof NonRetryableError) return false;
    const { when } = failure;
    if (when === undefined) return !(error instanceof AmqpError) || Boolean(propertyOf(error, 'retryable'));
    try {
      return Boolean(synchronous(when(error), 'retry.when'));
    } catch (thrown) {
      const problem = `${name}: retry.when failed, so the message is retried: ${messageOf(thrown)}`;
      this.env.log.error(`${name}'s retry.when`, problem, thrown);
      return true;
    }
  }

  retry(attempt: DeliveryAttempt, error: unknown): void {
    const { delaysMs, inPlace } = this.handler.failure;
    if (attempt.number > delaysMs.length) return this.giveUp(attempt, error);
    if (!this.#recordFailure(attempt, error)) return;
    const delayMs = delaysMs[attempt.number - 1];
    this.env.events.emit('failed', this.handler, attempt, error, delayMs);
    if (!inPlace && attempt.session.hasSideQueues) void this.#retryInBroker(attempt, delayMs);
    else this.#retryHere(attempt, delayMs);
  }

  /** Goes on with a wait that a hand-back interrupted. */
  resumeWait(attempt: DeliveryAttempt, leftMs: number): void {
    attempt.next = this.#delay(attempt, leftMs);
  }

  /** Moves a message that hasn't run to the back of its queue. False if it can't be: the message then stays unsettled. */
  async requeue(attempt: DeliveryAttempt, redeliveries: Redeliveries): Promise<boolean> {
    const { session, delivery, origin } = attempt;
    if (!session.hasSideQueues || this.copier.blocked) return false;
    const copy = requeuedCopy(delivery, { ...origin, attempts: origin.attempts - 1 }, redeliveries);
    return this.#copying(attempt, async () => {
      const error = await this.copier.copy(session.queue, delivery.body, copy, attempt.signal);
      if (error === undefined) attempt.settle('accept');
      else attempt.moveTo('settled');
      return error === undefined || !session.open;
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

  /** False if there is nothing to decide: that was done before, or the broker has taken the message back. */
  #recordFailure(attempt: DeliveryAttempt, error: unknown): boolean {
    if (attempt.decided) return false;
    attempt.failure = { error };
    if (!attempt.session.open) attempt.moveTo('settled');
    return attempt.session.open;
  }

  #report(attempt: DeliveryAttempt, outcome: AttemptOutcome): void {
    this.env.events.emit('attemptEnded', this.handler, attempt, outcome);
  }

  #retryHere(attempt: DeliveryAttempt, delayMs: number): void {
    const next = this.#delay(attempt, delayMs);
    this.#report(attempt, 'retried');
    if (attempt.inCall) attempt.next = next;
    else void next.then((successor) => this.#scheduleOrRelease(successor));
  }

  /** Resolves with the next attempt after the delay, or with nothing if the consumer stops first. */
  async #delay(attempt: DeliveryAttempt, delayMs: number): Promise<DeliveryAttempt | undefined> {
    const { session } = attempt;
    attempt.moveTo('delayed');
    this.delayed.set(attempt, performance.now() + delayMs);
    await session.progress.until(() => session.stopped, delayMs, attempt.delivery.clock);
    this.delayed.delete(attempt);
    if (session.accepting) return attempt.successor();
    await this.#handBackAtStop(attempt);
    return undefined;
  }

  #scheduleOrRelease(attempt: DeliveryAttempt | undefined): void {
    if (attempt?.session.accepting) this.schedule(attempt);
    else attempt?.settle('release');
  }

  /** Handed back while deliveries still come, the message would return at once. */
  async #handBackAtStop(attempt: DeliveryAttempt): Promise<void> {
    await attempt.session.progress.until(() => attempt.session.stopped);
    attempt.settle('release');
  }

  /** A message whose headers leave no room for the attempt count can't be copied, and is retried in place. */
  async #retryInBroker(attempt: DeliveryAttempt, delayMs: number): Promise<void> {
    const { session, delivery } = attempt;
    const queue = retryQueueName(session.queue, delayMs);
    if (!(await this.#move(attempt, queue, 'retried', () => retryCopy(delivery, attempt.origin)))) return;
    await session.progress.until(() => !attempt.inCall);
    this.#retryHere(attempt, delayMs);
  }

  async #park(attempt: DeliveryAttempt, error: unknown): Promise<void> {
    const queue = deadQueueName(attempt.session.queue);
    const record = failureRecordOf(error, attempt.target?.handler.name);
    const copy = () => parkedCopy(attempt.delivery, attempt.origin, record);
    const obstacle = await this.#move(attempt, queue, 'parked', copy);
    if (!obstacle) return;
    this.env.events.emit('copyFailed', this.handler, queue, obstacle, true);
    attempt.moveTo('delayed');
    await this.#handBackAtStop(attempt);
  }

  /**
   * Copies the message to `queue`, and acks the original once the copy is confirmed and routed.
   * Resolves with an error if this message can never be copied, and then leaves it unsettled.
   */
  #move(attempt: DeliveryAttempt, queue: string, outcome: AttemptOutcome, copy: () => CopyProperties) {
    const { session } = attempt;
    const backoff = new Backoff();
    return this.#copying(attempt, async () => {
      while (session.open) {
        const error = await this.copier.copy(queue, attempt.delivery.body, copy(), attempt.signal);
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

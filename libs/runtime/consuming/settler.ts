import { AmqpError, messageOf, NonRetryableError } from '../../core/errors.js';
import type { AttemptOutcome } from '../events/events.js';
import { failureRecordOf, parkedCopy, retryCopy, type CopyProperties } from '../message/copies.js';
import { deadQueueName, retryQueueName, type Origin } from '../message/stored-format.js';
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

  constructor(
    private readonly handler: HandlerPlan,
    private readonly copier: Copier,
    private readonly env: Environment,
    /** Schedules a retry in place that no running call waits for. */
    private readonly schedule: (attempt: DeliveryAttempt) => void,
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
    if (error instanceof NonRetryableError || (error instanceof AmqpError && !error.retryable)) return false;
    const { when } = failure;
    try {
      return when === undefined || Boolean(synchronous(when(error), 'retry.when'));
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
    else if (attempt.inCall) attempt.next = this.#delay(attempt, delayMs);
    else void this.#retryInPlace(attempt, delayMs);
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

  /** Resolves with the next attempt after the delay, or with nothing if the consumer stops first. */
  async #delay(attempt: DeliveryAttempt, delayMs: number): Promise<DeliveryAttempt | undefined> {
    const { session } = attempt;
    attempt.moveTo('delayed');
    this.#report(attempt, 'retried');
    await session.progress.until(() => session.stopped, delayMs, attempt.delivery.clock);
    if (session.accepting) return attempt.successor();
    await this.#handBackAtStop(attempt);
    return undefined;
  }

  async #retryInPlace(attempt: DeliveryAttempt, delayMs: number): Promise<void> {
    const next = await this.#delay(attempt, delayMs);
    if (next?.session.accepting) this.schedule(next);
    else next?.settle('release');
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
    if (!(await this.#move(attempt, queue, 'retried', () => retryCopy(delivery, attemptOrigin(attempt))))) return;
    await session.progress.until(() => !attempt.inCall);
    await this.#retryInPlace(attempt, delayMs);
  }

  async #park(attempt: DeliveryAttempt, error: unknown): Promise<void> {
    const queue = deadQueueName(attempt.session.queue);
    const record = failureRecordOf(error, attempt.target?.handler.name);
    const copy = () => parkedCopy(attempt.delivery, attemptOrigin(attempt), record);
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
  async #move(attempt: DeliveryAttempt, queue: string, outcome: AttemptOutcome, copy: () => CopyProperties) {
    const { session } = attempt;
    const backoff = new Backoff();
    attempt.moveTo('copying');
    session.beginWork();
    this.copying++;
    try {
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
    } finally {
      this.copying--;
      session.endWork();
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

function attemptOrigin({ exchange, routingKey, number }: DeliveryAttempt): Origin {
  return { exchange, routingKey, attempts: number };
}

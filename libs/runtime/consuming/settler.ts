import { AmqpError, messageOf, NonRetryableError } from '../../core/errors.js';
import { parkingDrafts, retryDrafts, type Drafts, type FailureRecord } from '../message/copies.js';
import { deadQueueName, retryQueueName, type Origin } from '../message/stored-format.js';
import { causeOf, describeError, Unprocessable } from '../message/unprocessable.js';
import type { HandlerPlan } from '../plan/plan.js';
import type { Copier } from '../publishing/copier.js';
import { Backoff } from '../support/backoff.js';
import type { Log } from '../support/log.js';
import { synchronous } from '../support/promises.js';
import type { DeliveryAttempt } from './delivery-attempt.js';

/** One handler's messages, since the app started. */
export interface HandlerCounts {
  /** In the handler now. */
  inFlight: number;
  /** Acked after the handler did its work. */
  handled: number;
  /** Retries scheduled. */
  retried: number;
  /** Moved to the dead queue, or rejected to the broker's dead-letter exchange. */
  parked: number;
  /** Failed for good with nowhere to go. Failed requests count here. */
  discarded: number;
}

/** Decides and carries out what becomes of one handler's jobs. The first decision on a job wins. */
export class Settler {
  readonly counts: HandlerCounts = { inFlight: 0, handled: 0, retried: 0, parked: 0, discarded: 0 };
  /** How many messages are on their way to a side queue. */
  copying = 0;

  constructor(
    private readonly handler: HandlerPlan,
    private readonly copier: Copier,
    private readonly log: Log,
    /** Takes a retry in place that no running task waits for. */
    private readonly reassign: (job: DeliveryAttempt) => void,
  ) {}

  ack(job: DeliveryAttempt): void {
    if (!job.decided && job.settle('accept')) this.counts.handled++;
  }

  /** For an error that was thrown. */
  fail(job: DeliveryAttempt, error: unknown): void {
    if (this.wouldRetry(job, error)) this.retry(job, error);
    else this.giveUp(job, error);
  }

  wouldRetry(job: DeliveryAttempt, error: unknown): boolean {
    const { delaysMs, when } = this.handler.failure;
    if (job.attempt > delaysMs.length) return false;
    // In a rolling deploy, a newer replica may know what to do with an unmatched message.
    if (error instanceof Unprocessable) return error.reason === 'unmatched';
    if (error instanceof NonRetryableError || (error instanceof AmqpError && !error.retryable)) return false;
    try {
      return when === undefined || Boolean(synchronous(when(error), 'retry.when'));
    } catch (thrown) {
      this.log.error(
        `${this.handler.name}'s retry.when`,
        `${this.handler.name}: retry.when failed, so the message is retried: ${messageOf(thrown)}`,
        thrown,
      );
      return true;
    }
  }

  retry(job: DeliveryAttempt, error: unknown): void {
    const { delaysMs, inPlace } = this.handler.failure;
    if (job.attempt > delaysMs.length) return this.giveUp(job, error);
    if (!this.#claim(job)) return;
    const delayMs = delaysMs[job.attempt - 1];
    this.log.warn(`${this.handler.name}'s retries`, `${this.#story(job, error)}. Retrying in ${delayMs} ms`);
    if (!inPlace && job.intake.hasSideQueues) return void this.#retryInBroker(job, delayMs);

    job.again = this.#waitInPlace(job, delayMs);
    if (!job.pending) void job.again.then((next) => this.#resume(next));
  }

  giveUp(job: DeliveryAttempt, error: unknown): void {
    if (!this.#claim(job)) return;
    const planned = this.handler.failure.end;
    const end = planned === 'park' && !job.intake.hasSideQueues ? 'reject' : planned;
    if (end === 'answer') return void this.#answer(job, error);

    const cause = causeOf(error);
    const dead = deadQueueName(job.intake.queue);
    const outcome = {
      park: `Parking it in '${dead}'`,
      reject: job.intake.hasSideQueues ? 'Rejecting it to the dead-letter exchange' : 'Rejecting it',
      discard: job.intake.stream ? 'Skipping it' : 'Discarding it',
      stop: 'Stopping there',
    };
    const reason = error instanceof Unprocessable ? error.reason : 'failed';
    this.log.error(
      `${this.handler.name}'s failures`,
      `${this.#story(job, error)}. ${outcome[end]}`,
      reason === 'failed' ? cause : undefined,
    );
    if (end === 'park') {
      const { stack } = (cause ?? {}) as { stack?: unknown };
      void this.#park(job, {
        reason,
        error: describeError(cause),
        stack: typeof stack === 'string' ? stack : undefined,
        handler: job.target?.handler.name,
      });
    } else if (end === 'stop') {
      const problem = `${this.handler.name} stopped at offset ${job.delivery.offset}: ${describeError(cause)}`;
      const fix = `Resume it to try again, or set stream.onFailure to 'skip'`;
      job.intake.stream?.halt(new AmqpError('PRECONDITION_FAILED', `${problem}. ${fix}`));
      job.settle('release');
    } else if (job.settle(end === 'reject' ? 'reject' : 'accept')) {
      this.counts[end === 'reject' ? 'parked' : 'discarded']++;
    }
  }

  /** For an error that comes when the handler has settled its message already. */
  noteLateFailure(job: DeliveryAttempt, error: unknown): void {
    this.log.error(
      `${this.handler.name}'s failures`,
      `${this.#story(job, error)}. It was settled before`,
      causeOf(error),
    );
  }

  /** False if the job's fate is chosen already, or if the broker has taken the message back and will deliver it again. */
  #claim(job: DeliveryAttempt): boolean {
    if (job.decided) return false;
    job.decided = true;
    return job.intake.open;
  }

  #story(job: DeliveryAttempt, error: unknown): string {
    const { messageId } = job.delivery.properties;
    const message = `${messageId === undefined ? 'a message' : `message ${messageId}`} with key '${job.routingKey}'`;
    const what = error instanceof Unprocessable ? `can't take ${message} (${error.reason})` : `failed on ${message}`;
    const subject = job.target ? this.handler.name : `Queue '${job.intake.queue}'`;
    return `${subject} ${what}, attempt ${job.attempt}: ${describeError(causeOf(error))}`;
  }

  async #waitInPlace(job: DeliveryAttempt, delayMs: number): Promise<DeliveryAttempt | undefined> {
    const { intake } = job;
    this.counts.retried++;
    await intake.progress.until(() => intake.stopped, delayMs, job.delivery.clock);
    if (intake.accepting) return job.successor();
    await this.#hold(job);
    return undefined;
  }

  #resume(next: DeliveryAttempt | undefined): void {
    if (next?.intake.accepting) this.reassign(next);
    else next?.settle('release');
  }

  /** Hands the message back only once no more deliveries come, or it would return at once. */
  async #hold(job: DeliveryAttempt): Promise<void> {
    await job.intake.progress.until(() => job.intake.stopped);
    job.settle('release');
  }

  /** A message that can't be copied, since its headers leave no room for the attempt count, waits in place instead. */
  async #retryInBroker(job: DeliveryAttempt, delayMs: number): Promise<void> {
    const queue = retryQueueName(job.intake.queue, delayMs);
    if (!(await this.#move(job, queue, 'retried', () => retryDrafts(job.delivery, originOf(job))))) return;
    await job.intake.progress.until(() => !job.pending);
    this.#resume(await this.#waitInPlace(job, delayMs));
  }

  async #park(job: DeliveryAttempt, record: FailureRecord): Promise<void> {
    const queue = deadQueueName(job.intake.queue);
    const obstacle = await this.#move(job, queue, 'parked', () => parkingDrafts(job.delivery, originOf(job), record));
    if (!obstacle) return;
    const problem = `${this.handler.name}: can't park a message, so it stays unacked and takes up a place in the prefetch`;
    this.log.error(`${this.handler.name}'s copies`, `${problem}: ${obstacle.message}`);
    await this.#hold(job);
  }

  /**
   * The original is acked only once its copy is confirmed and routed; until then the broker still has it.
   * Resolves with an error if this message can never be copied, and then leaves it unsettled.
   */
  async #move(
    job: DeliveryAttempt,
    queue: string,
    count: 'retried' | 'parked',
    drafts: () => Drafts,
  ): Promise<AmqpError | undefined> {
    const { intake } = job;
    const backoff = new Backoff();
    intake.busy++;
    this.copying++;
    try {
      while (intake.open) {
        const error = await this.copier.copy(queue, job.delivery.body, drafts(), job.signal);
        if (error === undefined) {
          this.counts[count]++;
          job.settle('accept');
          break;
        }
        if (!intake.open) break;
        if (error.code === 'INVALID_MESSAGE') return error;
        const problem = `${this.handler.name}: can't copy a message to '${queue}', so it stays unacked for now: ${error.message}`;
        this.log.error(`${this.handler.name}'s copies`, problem);
        await intake.progress.until(() => !intake.open, backoff.nextMs(!error.retryable));
      }
      return undefined;
    } finally {
      this.copying--;
      intake.rest();
    }
  }

  async #answer(job: DeliveryAttempt, error: unknown): Promise<void> {
    job.intake.busy++;
    await this.handler.answerFailure?.(job.context, error);
    if (job.settle('accept')) this.counts.discarded++;
    job.intake.rest();
  }
}

function originOf({ exchange, routingKey, attempt }: DeliveryAttempt): Origin {
  return { exchange, routingKey, attempts: attempt };
}

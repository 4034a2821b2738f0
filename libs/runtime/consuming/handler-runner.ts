import type { HandlerCall, Invoke } from '../message/handler-call.js';
import { destinationOf } from '../message/outgoing-message.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { AmqpContext } from '../options/context.js';
import type { Environment } from '../pipeline/environment.js';
import type { Composed } from '../pipeline/pipeline.js';
import type { HandlerPlan } from '../plan/plan.js';
import type { Copier } from '../publishing/copier.js';
import { inCleanContext } from '../support/async-context.js';
import { isThenable, synchronous } from '../support/promises.js';
import { Batcher } from './batcher.js';
import type { DeliveryAttempt } from './delivery-attempt.js';
import type { HandlerFlow } from './handler-flow.js';
import type { DueAttempt } from './interrupted-retries.js';
import { RunningCalls, STUCK_MS } from './running-calls.js';
import { Scheduler } from './scheduler.js';
import { Settler } from './settler.js';

/** What the scheduler runs: one call of the handler, and then that call's retries in place. */
interface Task {
  readonly attempts: readonly DeliveryAttempt[];
  readonly key: unknown;
}

/** Runs one handler within its concurrency, order and batches. It outlives consumer sessions, as running calls do. */
export class HandlerRunner {
  readonly settler: Settler;
  readonly running: RunningCalls;
  /** How many messages are in the handler now. */
  inFlight = 0;

  readonly #scheduler: Scheduler<Task>;
  readonly #batcher: Batcher<DeliveryAttempt> | undefined;
  readonly #autoAck: boolean;
  /** The handler with the extensions around it. */
  readonly #invoke: Invoke;
  #calls = 0;

  constructor(
    readonly handler: HandlerPlan,
    { invoke, retry }: Composed,
    readonly flow: HandlerFlow,
    copier: Copier,
    private readonly env: Environment,
  ) {
    this.#invoke = invoke;
    this.settler = new Settler(handler, retry, flow, copier, env, (attempt) => this.add(attempt));
    const onStuck = (attempt: DeliveryAttempt) => env.events.emit('stuck', handler, attempt, STUCK_MS);
    this.running = new RunningCalls(handler.options.timeoutMs === undefined ? onStuck : undefined);
    this.#scheduler = new Scheduler(handler.concurrency, (task) => inCleanContext(this.#start, task));
    this.#batcher =
      handler.batch && new Batcher(handler.batch, (attempts) => this.#scheduler.add({ attempts, key: undefined }));
    this.#autoAck = handler.options.ack !== 'manual';
  }

  /** No call runs, and no copy is under way. */
  get idle(): boolean {
    return this.inFlight + this.settler.copying === 0;
  }

  /** The attempts that wait for their turn or for a retry. */
  get waiting(): DeliveryAttempt[] {
    const queued = this.#scheduler.waiting.flatMap((task) => task.attempts);
    return [...queued, ...this.flow.heldAttempts, ...this.settler.delayed.keys()];
  }

  /** For each message that waits for a retry in place: which attempt comes next, and when. */
  get dueAttempts(): (readonly [DeliveryAttempt, DueAttempt])[] {
    const held = this.flow.heldAttempts.map((attempt) => [attempt, { number: attempt.number, dueAt: 0 }] as const);
    return [...held, ...this.settler.delayed];
  }

  /** Whether calls whose messages the broker has taken back hold every slot. */
  get saturated(): boolean {
    return this.inFlight >= this.handler.concurrency && this.running.lost >= this.handler.concurrency;
  }

  add(attempt: DeliveryAttempt): void {
    if (!attempt.matched) return attempt.fail(whyUnmatched(attempt));
    const { orderBy } = this.handler.options;
    let key: unknown;
    try {
      key = orderBy && synchronous(inCleanContext(orderBy, attempt.context), 'orderBy');
    } catch (error) {
      return attempt.fail(error);
    }
    attempt.beginCall();
    if (this.#batcher) this.#addToBatches(this.#batcher, attempt);
    else this.#scheduler.add({ attempts: [attempt], key });
  }

  /** Removes the attempts that haven't started. All belong to the current session: closing a session removes its own. */
  withdraw(): DeliveryAttempt[] {
    const attempts = [...this.#scheduler.withdraw().flatMap((task) => task.attempts), ...(this.#batcher?.take() ?? [])];
    for (const attempt of attempts) attempt.endCall();
    return [...this.flow.withdraw(), ...attempts];
  }

  #addToBatches(batcher: Batcher<DeliveryAttempt>, attempt: DeliveryAttempt): void {
    if (!attempt.alone) return batcher.add(attempt);
    batcher.flush();
    if (attempt.session.accepting) return this.#scheduler.add({ attempts: [attempt], key: undefined });
    // The batch before it has paused the queue, and what was waiting then has been withdrawn already.
    attempt.endCall();
    void this.settler.handBackAtStop(attempt);
  }

  readonly #start = (task: Task): void => {
    const { attempts, key } = task;
    const delayMs = attempts[0].waitLeftMs;
    let running: Promise<void> | undefined;
    if (delayMs !== undefined) this.settler.bringBack(attempts[0], { delayMs, free: true });
    else running = this.flow.isHeld ? this.#callLater(attempts, key) : this.#call(attempts, key);
    if (running === undefined) this.#endTask(task);
    else void running.then(() => this.#endTask(task));
  };

  #endTask(task: Task): void {
    let retries = false;
    for (const attempt of task.attempts) {
      retries ||= attempt.next !== undefined;
      attempt.endCall();
    }
    if (retries) void this.#retryInPlace(task);
    else this.#scheduler.done(task);
  }

  /** The task keeps its slot and its key meanwhile, which keeps the order. */
  async #retryInPlace(task: Task): Promise<void> {
    for (const first of task.attempts) {
      for (let attempt = await first.next; attempt !== undefined; attempt = await attempt.next) {
        attempt.beginCall();
        await this.#callAlone(attempt, task.key);
        attempt.endCall();
      }
    }
    this.#scheduler.done(task);
  }

  #callAlone(attempt: DeliveryAttempt, key?: unknown): Promise<void> | undefined {
    if (!attempt.session.accepting) return void attempt.settle('release');
    return this.flow.isHeld ? this.#callLater([attempt], key) : inCleanContext(() => this.#call([attempt], key));
  }

  #callLater(attempts: readonly DeliveryAttempt[], key: unknown): Promise<void> {
    return this.flow.whenReleased(attempts, key, () => inCleanContext(() => this.#call(attempts, key)));
  }

  /** Calls the handler, replies and settles. Returns a promise only if one of these has to wait, and it never rejects. */
  #call(attempts: readonly DeliveryAttempt[], key: unknown): Promise<void> | undefined {
    const first = attempts[0];
    const number = ++this.#calls;
    for (const attempt of attempts) {
      attempt.moveTo('running');
      attempt.callNumber = number;
    }
    this.inFlight += attempts.length;
    first.reply = this.handler.openReply?.(first);
    const call: HandlerCall = {
      messages: attempts,
      payload: undefined,
      context: this.#batcher ? attempts.map(contextOf) : first.context,
      key,
      emit: first.reply?.emit,
      pattern: undefined,
      settleIn: undefined,
    };
    let result: unknown;
    try {
      result = this.#invoke(call);
    } catch (error) {
      return this.#conclude(call, this.#fail, attempts, error);
    }
    if (!isThenable(result)) return this.#conclude(call, this.#reply, attempts, result);
    const entry = this.running.add(first);
    const end = (step: Step, outcome: unknown) => {
      this.running.delete(entry);
      return this.#conclude(call, step, attempts, outcome);
    };
    return Promise.resolve(result).then(
      (value) => end(this.#reply, value),
      (error: unknown) => end(this.#fail, error),
    );
  }

  #conclude({ settleIn }: HandlerCall, step: Step, attempts: readonly DeliveryAttempt[], outcome: unknown) {
    return settleIn ? settleIn.runInAsyncScope(step, undefined, attempts, outcome) : step(attempts, outcome);
  }

  readonly #reply: Step = (attempts, result) => {
    const { reply } = attempts[0];
    if (reply === undefined) return this.#succeed(attempts);
    return reply.finish(result).then(
      () => this.#succeed(attempts),
      (error: unknown) => this.#fail(attempts, error),
    );
  };

  #succeed(attempts: readonly DeliveryAttempt[]): undefined {
    this.inFlight -= attempts.length;
    if (this.#autoAck || attempts[0].reply?.acks) for (const attempt of attempts) this.settler.ack(attempt);
  }

  readonly #fail: Step = (attempts, error) => {
    const first = attempts[0];
    if (first.reply?.acks) return first.reply.fail(error).then(() => this.#succeed(attempts));
    this.inFlight -= attempts.length;
    // A handler that has acked its request still owes its caller the error.
    if (first.reply && first.decided) return first.reply.fail(error);
    const undecided = attempts.filter((attempt) => !attempt.decided);
    if (undecided.length === 0) this.env.events.emit('failed', this.handler, first, error, 'none');
    // One bad item must not get its whole batch parked.
    const isLast = (attempt: DeliveryAttempt) => this.settler.policy(attempt, error, false) === undefined;
    if (undecided.length > 1 && first.session.open && undecided.some(isLast)) return this.#callEachAlone(undecided);
    for (const attempt of undecided) attempt.fail(error);
    return undefined;
  };

  async #callEachAlone(attempts: readonly DeliveryAttempt[]): Promise<void> {
    for (const attempt of attempts) {
      attempt.renewSignal();
      if (!attempt.decided) await this.#callAlone(attempt);
    }
  }
}

/** What follows a call, given its result or its error. */
type Step = (attempts: readonly DeliveryAttempt[], outcome: unknown) => Promise<void> | undefined;

function contextOf(attempt: DeliveryAttempt): AmqpContext {
  return attempt.context;
}

function whyUnmatched(attempt: DeliveryAttempt): Unprocessable {
  const { defect } = attempt.delivery;
  const problem = `No handler of queue '${attempt.session.queue}' takes a message to ${destinationOf(attempt)}`;
  return defect ? new Unprocessable('undecodable', defect) : new Unprocessable('unmatched', problem);
}

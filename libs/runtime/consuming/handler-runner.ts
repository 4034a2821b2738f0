import { transform } from '../message/transformers.js';
import { Unprocessable } from '../message/unprocessable.js';
import type { Observer } from '../middleware/tracing.js';
import type { Environment } from '../pipeline/environment.js';
import type { HandlerPlan } from '../plan/plan.js';
import { isThenable, synchronous } from '../support/promises.js';
import { Batcher } from './batcher.js';
import type { DeliveryAttempt } from './delivery-attempt.js';
import { Scheduler } from './scheduler.js';
import type { Settler } from './settler.js';

/** One call of the handler. */
interface Task {
  readonly jobs: readonly DeliveryAttempt[];
  readonly key: unknown;
}

/** Runs one handler: within its concurrency, in its order, in its batches. It outlives receivers, as running calls do. */
export class HandlerRunner {
  readonly #scheduler: Scheduler<Task>;
  readonly #batcher: Batcher<DeliveryAttempt> | undefined;
  readonly #autoAck: boolean;

  constructor(
    readonly handler: HandlerPlan,
    readonly fates: Settler,
    private readonly env: Environment,
  ) {
    this.#scheduler = new Scheduler(handler.concurrency, (task) => this.#start(task));
    this.#batcher =
      handler.batch && new Batcher(handler.batch, (jobs) => this.#scheduler.add({ jobs, key: undefined }));
    this.#autoAck = handler.options.ack !== 'manual';
  }

  add(job: DeliveryAttempt): void {
    let key: unknown;
    try {
      key = synchronous(this.handler.options.orderBy?.(job.context), 'orderBy');
    } catch (error) {
      return this.fates.fail(job, error);
    }
    job.begin();
    if (this.#batcher && !job.alone) return this.#batcher.add(job);
    this.#batcher?.flush();
    this.#scheduler.add({ jobs: [job], key });
  }

  /** Takes out the jobs that haven't started. They all belong to the newest intake, since each end of one withdraws its own. */
  withdraw(): DeliveryAttempt[] {
    const jobs = [...this.#scheduler.withdraw().flatMap((task) => task.jobs), ...(this.#batcher?.take() ?? [])];
    for (const job of jobs) job.end();
    return jobs;
  }

  #start(task: Task): void {
    const running = this.#call(task.jobs);
    if (running === undefined) this.#finish(task);
    else void running.then(() => this.#finish(task));
  }

  #finish(task: Task): void {
    let waits = false;
    for (const job of task.jobs) {
      waits ||= job.again !== undefined;
      job.end();
    }
    if (waits) void this.#retryInPlace(task);
    else this.#scheduler.done(task);
  }

  /** The task keeps its slot and its key meanwhile, which is what keeps the order. */
  async #retryInPlace(task: Task): Promise<void> {
    for (const first of task.jobs) {
      for (let job = await first.again; job !== undefined; job = await job.again) {
        if (!job.intake.accepting) {
          job.settle('release');
          break;
        }
        job.begin();
        await this.#call([job]);
        job.end();
      }
    }
    this.#scheduler.done(task);
  }

  /** Calls the handler and decides each job's fate. Returns a promise only if the handler did, and it never rejects. */
  #call(jobs: readonly DeliveryAttempt[]): Promise<void> | undefined {
    const { observer } = this.env;
    return observer === undefined ? this.#handle(jobs) : this.#handleObserved(jobs, observer);
  }

  #handleObserved(jobs: readonly DeliveryAttempt[], observer: Observer): Promise<void> | undefined {
    const observation = observer.process(this.handler, jobs);
    for (const job of jobs) job.observation = observation;
    const running = observation.run(() => this.#handle(jobs));
    return running === undefined ? void observation.end() : running.then(() => observation.end());
  }

  #handle(jobs: readonly DeliveryAttempt[]): Promise<void> | undefined {
    const { counts } = this.fates;
    counts.inFlight += jobs.length;
    let result: unknown;
    try {
      result = this.#batcher ? this.#invokeBatch(jobs) : this.handler.invoke(this.#decode(jobs[0]), jobs[0].context);
      if (!isThenable(result)) return this.#succeed(jobs);
    } catch (error) {
      return this.#fail(jobs, error);
    }
    return Promise.resolve(result).then(
      () => this.#succeed(jobs),
      (error: unknown) => this.#fail(jobs, error),
    );
  }

  #invokeBatch(jobs: readonly DeliveryAttempt[]): unknown {
    const payloads: unknown[] = [];
    const contexts = [];
    for (const job of jobs) {
      try {
        payloads.push(this.#decode(job));
        contexts.push(job.context);
      } catch (error) {
        job.observation?.fail(error);
        this.fates.fail(job, error);
      }
    }
    return payloads.length > 0 ? this.handler.invoke(payloads, contexts) : undefined;
  }

  /** Each attempt decodes afresh, since a handler may have changed its payload. */
  #decode({ delivery, context }: DeliveryAttempt): unknown {
    try {
      if (delivery.defect !== undefined) throw delivery.defect;
      this.env.bodies.checkHeaders(delivery);
      if (this.handler.raw) return delivery.body;
      const payload = this.env.bodies.decode(delivery.body, delivery.properties);
      const transformer = this.env.transformers.forDelivery(context.queue, context.exchange);
      return transformer ? transform(transformer, 'inbound', payload, context) : payload;
    } catch (error) {
      throw new Unprocessable('undecodable', error);
    }
  }

  #succeed(jobs: readonly DeliveryAttempt[]): undefined {
    this.fates.counts.inFlight -= jobs.length;
    if (this.#autoAck) for (const job of jobs) this.fates.ack(job);
  }

  #fail(jobs: readonly DeliveryAttempt[], error: unknown): Promise<void> | undefined {
    this.fates.counts.inFlight -= jobs.length;
    // It ends here, since calls with each item alone may follow.
    jobs[0].observation?.fail(error);
    jobs[0].observation?.end();
    const undecided = jobs.filter((job) => !job.decided);
    if (undecided.length === 0) this.fates.noteLateFailure(jobs[0], error);
    // One bad item must not get its whole batch parked.
    if (undecided.length > 1 && !this.fates.wouldRetry(undecided[0], error)) return this.#callEachAlone(undecided);
    for (const job of undecided) this.fates.fail(job, error);
    return undefined;
  }

  async #callEachAlone(jobs: readonly DeliveryAttempt[]): Promise<void> {
    for (const job of jobs) {
      if (job.decided) continue;
      if (job.intake.accepting) await this.#call([job]);
      else job.settle('release');
    }
  }
}

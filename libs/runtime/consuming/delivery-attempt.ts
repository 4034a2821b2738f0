import type { Delivery, Verdict } from '../../core/driver.js';
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, MessageProperties } from '../../core/message.js';
import type { Observation } from '../middleware/tracing.js';
import { AmqpContext } from '../options/context.js';
import type { Target } from '../plan/router.js';
import type { ConsumerSession } from './consumer-session.js';
import type { HandlerRunner } from './handler-runner.js';

/** One attempt at one delivery. */
export class DeliveryAttempt {
  readonly context: AmqpContext;
  /** Whether its fate is chosen, which may still take a copy or a wait to carry out. */
  decided = false;
  /** Whether its handler has yet to finish. */
  pending = false;
  /** Runs in a batch of its own. */
  alone: boolean;
  /** Set for a retry in place: resolves after the delay with the next attempt, or with nothing if it was handed back. */
  again: Promise<DeliveryAttempt | undefined> | undefined;
  /** With an instrumentation: the latest call of the handler with this delivery. */
  observation: Observation | undefined;

  #settled = false;
  #abort: AbortController | undefined;

  constructor(
    readonly delivery: Delivery,
    readonly intake: ConsumerSession,
    /** Its place among its intake's deliveries. */
    readonly sequence: number,
    readonly worker: HandlerRunner,
    /** `undefined` if no handler matches; `worker` is then the defaultHandler's. */
    readonly target: Target | undefined,
    readonly exchange: string,
    readonly routingKey: string,
    readonly attempt: number,
  ) {
    this.alone = attempt > 1;
    this.context = new JobContext(this);
  }

  get signal(): AbortSignal {
    if (this.#abort === undefined) {
      this.#abort = new AbortController();
      if (!this.#settled || this.pending) this.intake.watch(this.#abort);
    }
    return this.#abort.signal;
  }

  /** The job is on its way to its handler. */
  begin(): void {
    this.pending = true;
    this.intake.busy++;
  }

  /** Its handler has finished, or won't run. */
  end(): void {
    this.pending = false;
    if (this.#abort && this.#settled) this.intake.unwatch(this.#abort);
    this.intake.rest();
  }

  /** Tells the broker. False if the channel is gone. */
  settle(verdict: Verdict): boolean {
    this.#retire();
    return this.intake.settle(this.delivery, verdict);
  }

  /** The next attempt, which takes the delivery over. */
  successor(): DeliveryAttempt {
    this.#retire();
    const { delivery, intake, sequence, worker, target, exchange, routingKey, attempt } = this;
    const next = new DeliveryAttempt(delivery, intake, sequence, worker, target, exchange, routingKey, attempt + 1);
    next.observation = this.observation;
    return next;
  }

  #retire(): void {
    this.decided = this.#settled = true;
    if (this.#abort && !this.pending) this.intake.unwatch(this.#abort);
  }
}

/** What the handler sees of a job. Logging it shows the message and none of the machinery. */
export class JobContext extends AmqpContext {
  readonly body: Buffer;
  readonly exchange: string;
  readonly routingKey: string;
  readonly queue: string;
  readonly properties: MessageProperties;
  readonly redelivered: boolean;
  readonly attempt: number;

  readonly #job: DeliveryAttempt;
  #params: Record<string, string> | undefined;

  constructor(job: DeliveryAttempt) {
    super();
    this.#job = job;
    this.body = job.delivery.body;
    this.exchange = job.exchange;
    this.routingKey = job.routingKey;
    this.queue = job.intake.queue;
    this.properties = job.delivery.properties;
    this.redelivered = job.delivery.redelivered;
    this.attempt = job.attempt;
  }

  static messageOf(context: AmqpContext): InboundMessage {
    return (context as JobContext).#job.delivery;
  }

  static observationOf(context: AmqpContext): Observation | undefined {
    return (context as JobContext).#job.observation;
  }

  static isDecided(context: AmqpContext): boolean {
    return (context as JobContext).#job.decided;
  }

  /** As if the handler had thrown `error`, for one item of a batch. */
  static fail(context: AmqpContext, error: unknown): void {
    const job = (context as JobContext).#job;
    if (!job.decided) job.observation?.fail(error);
    job.worker.fates.fail(job, error);
  }

  get params(): Readonly<Record<string, string>> {
    return (this.#params ??= this.#job.target?.readParams(this.routingKey) ?? {});
  }

  get headers(): FieldTable {
    return (this.properties.headers ??= {});
  }

  get offset(): bigint | undefined {
    return this.#job.intake.stream && this.#job.delivery.offset;
  }

  get signal(): AbortSignal {
    return this.#job.signal;
  }

  ack(): void {
    this.#job.worker.fates.ack(this.#job);
  }

  retry(error: unknown = 'The handler asked for a retry'): void {
    if (!this.#job.decided) this.#job.observation?.fail(error);
    this.#job.worker.fates.retry(this.#job, error);
  }

  deadLetter(error: unknown = 'The handler gave the message up'): void {
    if (!this.#job.decided) this.#job.observation?.fail(error);
    this.#job.worker.fates.giveUp(this.#job, error);
  }
}

import type { Delivery } from '../../core/driver.js';
import { AmqpError, hasCode, wrapError } from '../../core/errors.js';
import type { Environment } from '../pipeline/environment.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { QueuePlan } from '../plan/plan.js';
import type { Copier } from '../publishing/copier.js';
import type { Declared } from '../topology/declarer.js';
import { explain, withRetryable } from '../topology/explain.js';
import type { Duty, TopologyReconciler } from '../topology/reconciler.js';
import type { Supervisor } from '../topology/supervisor.js';
import { AckBatcher } from './ack-batcher.js';
import { ConsumerSession } from './consumer-session.js';
import { Dispatcher } from './dispatcher.js';
import { PoisonDetector } from './poison-detector.js';
import { OffsetOutOfRange } from './streams/partition.js';
import { StreamReader } from './streams/reader.js';

/** `recovering` comes back by itself. `paused` and `disabled` wait for `resume()`. */
export type SubscriptionState = 'starting' | 'consuming' | 'recovering' | 'paused' | 'disabled' | 'stopped';

interface Session {
  readonly intake: ConsumerSession;
  readonly quarantine: PoisonDetector;
}

/** The one consumer of a queue: opens a receiver whenever one is wanted and missing, and winds it down without loss. */
export class QueueConsumer implements Duty {
  readonly reconciler: TopologyReconciler;
  readonly dispatcher: Dispatcher;
  /** Why it has stopped by itself. It stays so until it is resumed. */
  halted: AmqpError | undefined;

  #wanted: 'consuming' | 'paused' | 'disabled' | 'stopped';
  /** False until the app has bootstrapped. */
  #released = false;
  /** Whether it has consumed since it was last asked to. */
  #hasConsumed = false;
  #session: Session | undefined;
  /** That of the last receiver that opened. */
  #lastQuarantine: PoisonDetector | undefined;
  /** The current intake, and earlier ones whose handlers still run. */
  readonly #intakes = new Set<ConsumerSession>();
  readonly #reader: StreamReader | undefined;

  constructor(
    public plan: QueuePlan,
    private readonly supervisor: Supervisor,
    copier: Copier,
    private readonly env: Environment,
  ) {
    this.#wanted = plan.enabled ? 'consuming' : 'disabled';
    this.dispatcher = new Dispatcher(copier, env);
    this.#reader = plan.stream && new StreamReader(this.label, plan.stream, env.log);
    this.reconciler = supervisor.keep(plan.slice, this);
  }

  get label(): string {
    return this.plan.handlers.map((handler) => handler.name).join(', ');
  }

  get active(): boolean {
    return this.#wanted === 'consuming' || this.#wanted === 'paused';
  }

  get due(): boolean {
    return this.#wanted === 'consuming' && this.#released && this.#session === undefined && !this.#awaitsHandBack;
  }

  get state(): SubscriptionState {
    if (this.#wanted !== 'consuming') return this.#wanted;
    if (this.supervisor.consuming.ended) return 'stopped';
    if (this.#session?.intake.receiver && this.supervisor.consuming.connection) return 'consuming';
    return this.#hasConsumed ? 'recovering' : 'starting';
  }

  /** As far along as it can be: declared, and consuming if it should. */
  get ready(): boolean {
    if (this.halted instanceof OffsetOutOfRange) return false;
    // The hand-back may be waiting for the very handler that awaits `resume()`.
    const held = this.#wanted === 'paused' || !this.#released || this.#awaitsHandBack;
    return !this.active || (this.reconciler.current && (this.state === 'consuming' || held));
  }

  /** No handler runs and nothing is held. */
  get idle(): boolean {
    return this.#intakes.size === 0;
  }

  /** Its name on the broker; empty for a temporary queue that isn't declared yet. */
  get queue(): string {
    return this.reconciler.declared?.names.get(this.plan.queue.id) ?? this.plan.queue.spec.name;
  }

  start(): void {
    if (this.active) this.supervisor.consuming.start();
    this.reconciler.start();
  }

  release(): void {
    this.#released = true;
  }

  /** For a change in its handlers or bindings. */
  update(plan: QueuePlan): void {
    const before = this.plan;
    this.plan = plan;
    const { declared } = this.reconciler;
    // A cancelled handler gets nothing more from this moment. A new one is routed to before it is bound.
    if (declared && plan.handlers.length < before.handlers.length) this.dispatcher.route(plan, declared.types, []);
    if (plan.prefetch !== before.prefetch || plan.exclusive !== before.exclusive || plan.priority !== before.priority) {
      void this.#retire();
    }
    this.reconciler.refresh(plan.slice);
  }

  async pause(): Promise<void> {
    if (this.#wanted === 'consuming') this.#wanted = 'paused';
    await this.#retire();
  }

  resume(): void {
    if (this.#wanted !== 'paused' && this.#wanted !== 'disabled' && !this.halted) return;
    this.halted = undefined;
    this.#wanted = 'consuming';
    this.#hasConsumed = false;
    this.supervisor.consuming.start();
    // No consumer was there to be told if the queue was deleted meanwhile.
    this.reconciler.refresh();
  }

  /** Final. Running handlers go on, and can still settle. */
  async stop(): Promise<void> {
    this.#wanted = 'stopped';
    this.halted = undefined;
    await this.#retire();
  }

  /** Gives up on running handlers: their signals abort, and their messages go back without using an attempt. */
  abort(cause: AmqpError): void {
    for (const intake of this.#intakes) {
      intake.end(cause);
      void intake.receiver?.close();
    }
    this.#intakes.clear();
  }

  beforeBinding(types: ExchangeTypes, problems: string[]): void {
    this.dispatcher.route(this.plan, types, problems);
  }

  async perform({ connection }: Declared): Promise<void> {
    const { prefetch, exclusive, priority } = this.plan;
    const hasTopology = connection.topology !== undefined;
    if (!hasTopology) refuseSideQueues(this.plan);
    const reader = this.#reader;
    const duties = reader && { finish: reader.finish, halt: (error: AmqpError) => this.#halt(error) };
    const lazyAcks = this.plan.handlers.every((handler) => handler.answerFailure)
      ? new AckBatcher(prefetch)
      : undefined;
    const intake = new ConsumerSession(this.queue, prefetch, keepsOrder(this.plan), duties, hasTopology, lazyAcks);
    const quarantine = new PoisonDetector(this.plan, intake, this.#lastQuarantine, (delivery, sequence, ruling) =>
      this.dispatcher.dispatch(delivery, intake, sequence, ruling),
    );
    const session = (this.#session = { intake, quarantine });
    this.#intakes.add(intake);
    const { observer } = this.env;
    const admit = (delivery: Delivery) => quarantine.admit(delivery, intake.received++);
    // A driver calls in the context of whoever opened its socket.
    const onDelivery = observer ? (delivery: Delivery) => observer.detach(() => admit(delivery)) : admit;
    try {
      const options = {
        queue: intake.queue,
        prefetch,
        exclusive,
        priority,
        onDelivery,
      };
      intake.receiver = await (reader ? reader.open(connection, options) : connection.openReceiver(options));
    } catch (thrown) {
      const error =
        thrown instanceof OffsetOutOfRange ? thrown : this.#explainRefusal(thrown, intake.queue, hasTopology);
      void this.#end(session, error);
      if (error instanceof OffsetOutOfRange) this.#halt(error);
      throw error;
    }
    intake.progress.notify();
    this.#lastQuarantine = quarantine;
    this.#hasConsumed ||= this.#session === session;
    if (!intake.open) void intake.receiver.close();
    void intake.receiver.closed.then((error) => {
      const unexpected = this.#session === session;
      const cause = error ?? new AmqpError('CLOSED', 'The consumer was closed');
      void this.#end(session, cause);
      if (cause instanceof OffsetOutOfRange) this.#halt(cause);
      if (!unexpected) this.env.changes.notify();
      else if (cause.code === 'INVALID_MESSAGE') this.#haltBeforeMessage(cause, intake.queue);
      else this.reconciler.setBack(this.#explainLoss(cause, intake.queue));
    });
  }

  #halt(error: AmqpError): void {
    if (this.#wanted === 'stopped') return;
    this.#wanted = 'stopped';
    this.halted = error;
    void this.#retire();
  }

  /** A message that can't be taken in would end each new receiver too, until a quorum queue deleted it at its limit. */
  #haltBeforeMessage(cause: AmqpError, queue: string): void {
    const problem = `${this.label} stopped consuming from queue '${queue}': ${cause.message}`;
    const error = wrapError(cause.code, `${problem}. Then resume the subscription or restart`, cause);
    this.env.log.error(this.label, error.message);
    this.#halt(error);
  }

  /** A new receiver would overtake the messages that a retired one still holds. */
  get #awaitsHandBack(): boolean {
    return this.#session === undefined && [...this.#intakes].some((intake) => intake.keepsOrder && intake.open);
  }

  /** Stops the receiver and hands back what hasn't started. The receiver closes once the rest has settled. */
  async #retire(): Promise<void> {
    const session = this.#session;
    this.#session = undefined;
    this.env.changes.notify();
    if (session === undefined) return;
    const { intake, quarantine } = session;
    intake.accepting = false;
    const unstarted = this.dispatcher.withdraw();
    await intake.progress.until(() => intake.receiver !== undefined || !intake.open);
    // A stop would give a single active consumer's turn away. The prefetch bounds what still comes.
    if (!intake.keepsOrder) await intake.receiver?.stop();
    // A quorum queue redelivers in the order of the hand-backs, so messages that wait for a retry in place go first.
    intake.stop();
    await new Promise(setImmediate);
    const arrivals = [...unstarted, ...quarantine.withdraw()].sort((a, b) => a.sequence - b.sequence);
    for (const { delivery } of arrivals) intake.settle(delivery, 'release');
    const closed = intake.closeWhenIdle();
    if (intake.keepsOrder && intake.idle) await closed;
  }

  async #end(session: Session, cause: AmqpError): Promise<void> {
    const { intake } = session;
    intake.end(cause);
    session.quarantine.withdraw();
    if (this.#session === session) {
      this.#session = undefined;
      this.dispatcher.withdraw();
    }
    await intake.progress.until(() => intake.idle);
    this.#intakes.delete(intake);
    this.env.changes.notify();
  }

  #explainRefusal(thrown: unknown, queue: string, hasTopology: boolean): AmqpError {
    const attempt = `consume from queue '${queue}'`;
    // In a rolling deploy the old replica holds the queue for a while.
    if (hasCode(thrown, 'ACCESS_REFUSED') && thrown.message.includes('exclusive use')) {
      return withRetryable(explain(thrown, this.label, attempt, {}), true, 'RESOURCE_LOCKED');
    }
    const error = explain(thrown, this.label, attempt, { ACCESS_REFUSED: 'Grant the user read permission on it' });
    // Unless declaring is skipped, the queue was there a moment ago.
    return error.code === 'NOT_FOUND' && hasTopology && this.env.options.topology?.mode !== 'skip'
      ? withRetryable(error, true)
      : error;
  }

  #explainLoss(cause: AmqpError, queue: string): AmqpError {
    if (!this.supervisor.consuming.connection) return wrapError('CONNECTION_LOST', cause.message, cause);
    const message = `${this.label}: stopped consuming from queue '${queue}': ${cause.message}`;
    return withRetryable(wrapError(cause.code, message, cause), true);
  }
}

/** The defaults give way where there can be no side queues, but what a handler asked for by name must not. */
function refuseSideQueues({ handlers }: QueuePlan): void {
  for (const { name, options } of handlers) {
    const asks = options.deadLetter === true || (typeof options.retry === 'object' && options.retry.inPlace === false);
    if (!asks) continue;
    const problem = `this driver can't make retry or dead queues here; leave out deadLetter and retry.inPlace`;
    throw new AmqpError('UNSUPPORTED', `${name}: ${problem}`);
  }
}

function keepsOrder({ queue, handlers, stream }: QueuePlan): boolean {
  const singleActive = queue.spec.arguments['x-single-active-consumer'] === true;
  return stream !== undefined || singleActive || handlers.some(({ options }) => options.orderBy !== undefined);
}

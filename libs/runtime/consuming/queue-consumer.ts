import type { Delivery } from '../../core/driver.js';
import { AmqpError, hasCode, unsupported, wrapError } from '../../core/errors.js';
import type { Environment } from '../pipeline/environment.js';
import type { FlowControl } from '../pipeline/extension.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { HandlerPlan, QueuePlan } from '../plan/plan.js';
import type { Declared } from '../topology/declarer.js';
import { explain, withRetryable } from '../topology/explain.js';
import type { TopologyReconciler, TopologyUser } from '../topology/reconciler.js';
import type { Supervisor } from '../topology/supervisor.js';
import { AckBatcher } from './ack-batcher.js';
import { ConsumerSession } from './consumer-session.js';
import { Dispatcher } from './dispatcher.js';
import type { HandlerRunner } from './handler-runner.js';
import { PoisonDetector } from './poison-detector.js';
import { OffsetOutOfRange } from './streams/partition.js';
import { StreamReader } from './streams/reader.js';

/** `recovering` comes back by itself. `paused` and `disabled` wait for `resume()`. */
export type SubscriptionState = 'starting' | 'consuming' | 'recovering' | 'paused' | 'disabled' | 'stopped';

interface OpenSession {
  readonly session: ConsumerSession;
  readonly detector: PoisonDetector;
}

/** The reasons to pause that the user's `resume()` lifts. */
const USER_REASONS = ['user', 'disabled', 'halted'];

/** The one consumer of a queue. It opens a receiver whenever one is wanted and missing, and closes it without loss. */
export class QueueConsumer implements TopologyUser, FlowControl {
  readonly reconciler: TopologyReconciler;
  readonly dispatcher: Dispatcher;
  /** Why it has stopped by itself. It stays so until it is resumed. */
  halted: AmqpError | undefined;

  /** Why it must not consume: `bootstrap` until the app has started, `stopped` for good, `USER_REASONS`, or an extension's. */
  readonly #pauses = new Set(['bootstrap']);
  /** Whether it has consumed since it was last asked to. */
  #hasConsumed = false;
  #current: OpenSession | undefined;
  /** The detector of the last receiver that opened. */
  #lastDetector: PoisonDetector | undefined;
  /** The current session, and earlier ones whose handlers still run. */
  readonly #sessions = new Set<ConsumerSession>();
  readonly #reader: StreamReader | undefined;

  constructor(
    public plan: QueuePlan,
    private readonly supervisor: Supervisor,
    createRunner: (handler: HandlerPlan, flow: FlowControl) => HandlerRunner,
    private readonly env: Environment,
  ) {
    if (!plan.enabled) this.#pauses.add('disabled');
    this.dispatcher = new Dispatcher((handler) => createRunner(handler, this));
    this.#reader = plan.stream && new StreamReader(this.label, plan.stream, env.log);
    this.reconciler = supervisor.addReconciler(plan.slice, this);
  }

  get label(): string {
    return this.plan.handlers.map((handler) => handler.name).join(', ');
  }

  get active(): boolean {
    return !this.#pauses.has('stopped') && !this.#pauses.has('disabled') && !this.halted;
  }

  get wantsToOpen(): boolean {
    return this.#pauses.size === 0 && this.#current === undefined && !this.#awaitsHandBack;
  }

  get state(): SubscriptionState {
    const pauses = this.#pauses;
    if (pauses.has('stopped') || this.halted) return 'stopped';
    if (pauses.has('disabled')) return 'disabled';
    if (pauses.size > Number(pauses.has('bootstrap'))) return 'paused';
    if (this.supervisor.consuming.ended) return 'stopped';
    if (this.#current?.session.receiver && this.supervisor.consuming.current) return 'consuming';
    return this.#hasConsumed ? 'recovering' : 'starting';
  }

  /** Declared, and consuming unless something holds it back on purpose. */
  get ready(): boolean {
    if (this.halted instanceof OffsetOutOfRange) return false;
    // The hand-back isn't awaited, since it may be waiting for the very handler that awaits `resume()`.
    const held = this.#pauses.size > 0 || this.#awaitsHandBack;
    return !this.active || (this.reconciler.upToDate && (this.state === 'consuming' || held));
  }

  /** No handler runs and nothing is held. */
  get idle(): boolean {
    return this.#sessions.size === 0;
  }

  /** Its name on the broker; empty for a temporary queue that isn't declared yet. */
  get queue(): string {
    return this.reconciler.declared?.names.get(this.plan.queue.id) ?? this.plan.queue.spec.name;
  }

  start(): void {
    for (const handler of this.plan.handlers) this.dispatcher.runnerOf(handler);
    if (this.active) this.supervisor.consuming.start();
    this.reconciler.start();
  }

  /** The caller notifies `changes`, once for all consumers. */
  onBootstrap(): void {
    this.#pauses.delete('bootstrap');
  }

  /** For a change in its handlers or bindings. */
  update(plan: QueuePlan): void {
    const before = this.plan;
    this.plan = plan;
    for (const handler of plan.handlers) this.dispatcher.runnerOf(handler);
    const { declared } = this.reconciler;
    // A cancelled handler gets nothing more from now on. A new one joins the routing just before it is bound.
    if (declared && plan.handlers.length < before.handlers.length) this.dispatcher.route(plan, declared.types, []);
    if (plan.prefetch !== before.prefetch || plan.exclusive !== before.exclusive || plan.priority !== before.priority) {
      void this.#closeSession();
    }
    this.reconciler.refresh(plan.slice);
  }

  async pause(reason: string): Promise<void> {
    this.#pauses.add(reason);
    await this.#closeSession();
  }

  resume(reason: string): void {
    const lifted = (reason === 'user' ? USER_REASONS : [reason]).filter((one) => this.#pauses.delete(one));
    if (lifted.length === 0) return;
    if (reason === 'user') this.halted = undefined;
    this.#hasConsumed = false;
    this.supervisor.consuming.start();
    // The queue may have been deleted meanwhile, with no consumer there to be told.
    this.reconciler.refresh();
  }

  /** Final. Running handlers go on, and can still settle. */
  stop(): Promise<void> {
    this.halted = undefined;
    return this.pause('stopped');
  }

  /** Gives up on running handlers: their signals abort, and their messages go back without using an attempt. */
  abort(cause: AmqpError): void {
    for (const session of this.#sessions) {
      session.end(cause);
      void session.receiver?.close();
    }
    this.#sessions.clear();
  }

  beforeBinding(types: ExchangeTypes, problems: string[]): void {
    this.dispatcher.route(this.plan, types, problems);
  }

  async open({ connection }: Declared): Promise<void> {
    const { plan, queue } = this;
    const { prefetch, exclusive, priority } = plan;
    const hasTopology = connection.topology !== undefined;
    if (!hasTopology) refuseSideQueues(plan);
    const reader = this.#reader;
    const stream = reader && { finish: reader.finish, halt: (error: AmqpError) => this.#halt(error) };
    const ackBatcher = plan.handlers.every((handler) => handler.openReply) ? new AckBatcher(prefetch) : undefined;
    const session = new ConsumerSession(queue, prefetch, keepsOrder(plan), stream, hasTopology, ackBatcher);
    const detector = new PoisonDetector(plan, session, this.#lastDetector, (delivery, sequence, treatment) =>
      this.dispatcher.dispatch(delivery, session, sequence, treatment),
    );
    const opened = (this.#current = { session, detector });
    this.#sessions.add(session);
    const onDelivery = (delivery: Delivery) => detector.admit(delivery, session.received++);
    const options = { queue, prefetch, exclusive, priority, onDelivery };
    try {
      session.receiver = await (reader ? reader.open(connection, options) : connection.openReceiver(options));
    } catch (thrown) {
      const error = thrown instanceof OffsetOutOfRange ? thrown : this.#explainRefusal(thrown, queue, hasTopology);
      void this.#onSessionEnd(opened, error);
      throw error;
    }
    session.progress.notify();
    this.#lastDetector = detector;
    this.#hasConsumed ||= this.#current === opened;
    if (!session.open) void session.receiver.close();
    void session.receiver.closed.then((error) => {
      const unexpected = this.#current === opened;
      const cause = error ?? new AmqpError('CLOSED', 'The consumer was closed');
      void this.#onSessionEnd(opened, cause);
      if (!unexpected) this.env.changes.notify();
      else if (cause.code === 'INVALID_MESSAGE') this.#haltBeforeMessage(cause, queue);
      else this.reconciler.fail(this.#explainLoss(cause, queue));
    });
  }

  #halt(error: AmqpError): void {
    if (this.halted || this.#pauses.has('stopped')) return;
    this.halted = error;
    void this.pause('halted');
  }

  /** An unreadable message would end every new receiver too, until a quorum queue deleted it at its delivery limit. */
  #haltBeforeMessage(cause: AmqpError, queue: string): void {
    const problem = `${this.label} stopped consuming from queue '${queue}': ${cause.message}`;
    const error = wrapError(cause.code, `${problem}. Then resume the subscription or restart`, cause);
    this.env.events.emit('setupFailed', this.label, error);
    this.#halt(error);
  }

  /** Where order is kept, a new receiver must wait until the closing one has given its messages back. */
  get #awaitsHandBack(): boolean {
    return this.#current === undefined && [...this.#sessions].some((session) => session.keepsOrder && session.open);
  }

  /** Stops the receiver and hands back what hasn't started. The receiver closes once the rest has been settled. */
  async #closeSession(): Promise<void> {
    const opened = this.#current;
    this.#current = undefined;
    this.env.changes.notify();
    if (opened === undefined) return;
    const { session, detector } = opened;
    session.accepting = false;
    const unstarted = this.dispatcher.withdraw();
    await session.progress.until(() => session.receiver !== undefined || !session.open);
    // Stopping would let a standby consumer start too early. The prefetch bounds what still comes.
    if (!session.keepsOrder) await session.receiver?.stop();
    // A quorum queue redelivers in the order of the hand-backs, so messages that wait for a retry in place go first.
    session.stop();
    await new Promise(setImmediate);
    const arrivals = [...unstarted, ...detector.withdraw()].sort((a, b) => a.sequence - b.sequence);
    for (const { delivery } of arrivals) session.settle(delivery, 'release');
    const closed = session.closeWhenIdle();
    if (session.keepsOrder && session.idle) await closed;
  }

  async #onSessionEnd(opened: OpenSession, cause: AmqpError): Promise<void> {
    const { session, detector } = opened;
    session.end(cause);
    detector.withdraw();
    if (this.#current === opened) {
      this.#current = undefined;
      this.dispatcher.withdraw();
    }
    if (cause instanceof OffsetOutOfRange) this.#halt(cause);
    await session.progress.until(() => session.idle);
    this.#sessions.delete(session);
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
    const wasThere = error.code === 'NOT_FOUND' && hasTopology && this.env.topologyMode !== 'skip';
    return wasThere ? withRetryable(error, true) : error;
  }

  #explainLoss(cause: AmqpError, queue: string): AmqpError {
    if (!this.supervisor.consuming.current) return wrapError('CONNECTION_LOST', cause.message, cause);
    const message = `${this.label}: stopped consuming from queue '${queue}': ${cause.message}`;
    return withRetryable(wrapError(cause.code, message, cause), true);
  }
}

/** Where there can be no side queues, the defaults fall back on retries in place. An explicit option fails instead. */
function refuseSideQueues({ handlers }: QueuePlan): void {
  for (const { name, options } of handlers) {
    const asks = options.deadLetter === true || (typeof options.retry === 'object' && options.retry.inPlace === false);
    if (!asks) continue;
    const problem = `this driver can't make retry or dead queues here; leave out deadLetter and retry.inPlace`;
    throw unsupported(`${name}: ${problem}`);
  }
}

function keepsOrder({ queue, handlers, stream }: QueuePlan): boolean {
  const singleActive = queue.spec.arguments['x-single-active-consumer'] === true;
  return stream !== undefined || singleActive || handlers.some(({ options }) => options.orderBy !== undefined);
}

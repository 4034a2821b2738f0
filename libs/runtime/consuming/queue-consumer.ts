import type { Delivery } from '../../core/driver.js';
import { AmqpError, wrapError } from '../../core/errors.js';
import { isDeadQueueName } from '../message/stored-format.js';
import type { Environment } from '../pipeline/environment.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { HandlerPlan, QueuePlan } from '../plan/plan.js';
import { isShortLived } from '../plan/redelivery-plan.js';
import type { Copier } from '../publishing/copier.js';
import type { Declared } from '../topology/declarer.js';
import type { TopologyReconciler, TopologyUser } from '../topology/reconciler.js';
import type { Supervisor } from '../topology/supervisor.js';
import { topicOf } from '../topology/topics.js';
import { AckBatcher } from './ack-batcher.js';
import { ConsumerSession } from './consumer-session.js';
import { Dispatcher } from './dispatcher.js';
import { HandlerFlow, type Pausable } from './handler-flow.js';
import type { HandlerRunner } from './handler-runner.js';
import { PoisonDetector, PROBATION_MS } from './poison-detector.js';
import { PrefetchController, type Controlled } from './prefetch-controller.js';
import { explainLoss, explainRefusal, refuseSideQueues } from './receiver-errors.js';
import { SessionSet, type OpenSession } from './session-set.js';
import { backlogAtRisk, type StartGate } from './start-gate.js';
import { OffsetOutOfRange } from './streams/partition.js';
import { StreamReader } from './streams/reader.js';

/** `recovering` comes back by itself. `paused` and `disabled` wait for `resume()`. */
export type SubscriptionState = 'starting' | 'consuming' | 'recovering' | 'paused' | 'disabled' | 'stopped';

/** What the consumers of one connection share. */
export interface ConsumerServices {
  readonly supervisor: Supervisor;
  readonly copier: Copier;
  readonly gate: StartGate;
  readonly env: Environment;
  createRunner(handler: HandlerPlan, flow: HandlerFlow): HandlerRunner;
}

/** How long the start waits for a receiver to open before it lets other queues go ahead. */
const OPENING_MS = 2_000;

/** The reasons to pause that the user's `resume()` lifts. */
const USER_REASONS = ['user', 'disabled', 'halted'];

/** The one consumer of a queue. It keeps the reasons to pause, and opens a receiver whenever one is wanted and missing. */
export class QueueConsumer implements TopologyUser, Pausable, Controlled {
  readonly reconciler: TopologyReconciler;
  readonly dispatcher: Dispatcher;
  /** Why it has stopped by itself. It stays so until it is resumed. */
  halted: AmqpError | undefined;

  /** Why it must not consume: `bootstrap` until the app has started, `stopped` for good, `off`, `USER_REASONS`, or another. */
  readonly #pauses = new Set(['bootstrap']);
  /** Whether it has consumed since it was last asked to. */
  #hasConsumed = false;
  readonly #sessions: SessionSet;
  /** The detector of the last receiver that opened. */
  #lastDetector: PoisonDetector | undefined;
  /** A session is being replaced, which is no fault and no pause. */
  #replacing = false;
  /** Whether the first receiver's precautions against the delivery limit have been taken, and awaited. */
  #prepared = false;
  #rescued = false;
  readonly #prefetch = new PrefetchController(this);
  readonly #supervisor: Supervisor;
  /** Cancelled consumers of the same queue whose calls must end first. */
  readonly #predecessors = new Set<QueueConsumer>();
  readonly #reader: StreamReader | undefined;

  constructor(
    public plan: QueuePlan,
    private readonly services: ConsumerServices,
  ) {
    if (!plan.enabled) this.#pauses.add('disabled');
    if (services.env.options.consume === false && !plan.defaultHandler.internal) this.#pauses.add('off');
    this.#supervisor = services.supervisor;
    this.dispatcher = new Dispatcher(
      (handler) => services.createRunner(handler, new HandlerFlow(handler.name, this)),
      isDeadQueueName(plan.queue.id),
    );
    this.#sessions = new SessionSet(this.dispatcher, () => this.reconciler.notify());
    this.#reader =
      plan.stream && new StreamReader(this.label, plan.stream, services.supervisor.missingStreams, services.env.log);
    this.reconciler = services.supervisor.addReconciler(plan.slice, this);
  }

  get label(): string {
    return this.plan.handlers.map((handler) => handler.name).join(', ');
  }

  get active(): boolean {
    // With `consume: false`, a queue that goes with its consumer would only fill up.
    const isUseless = this.#pauses.has('off') && isShortLived(this.plan.queue.spec);
    return !this.#pauses.has('stopped') && !this.#pauses.has('disabled') && !this.halted && !isUseless;
  }

  get wantsToOpen(): boolean {
    if (this.#pauses.size > 0 || this.#sessions.current !== undefined) return false;
    return !this.#awaitsHandBack && !this.#sessions.blockedByLostCalls;
  }

  get state(): SubscriptionState {
    const pauses = this.#pauses;
    if (pauses.has('stopped') || this.halted) return 'stopped';
    if (pauses.has('disabled') || pauses.has('off')) return 'disabled';
    if (pauses.size > Number(pauses.has('bootstrap'))) return 'paused';
    if (this.#supervisor.consuming.ended) return 'stopped';
    const isOpen =
      this.#sessions.current?.session.receiver !== undefined ||
      (this.#replacing && !this.reconciler.error && !this.#sessions.blockedByLostCalls);
    if (isOpen && this.#supervisor.consuming.current) return 'consuming';
    return this.#hasConsumed ? 'recovering' : 'starting';
  }

  /** Whether it stays paused until the user resumes it. */
  get awaitsResume(): boolean {
    return USER_REASONS.some((reason) => this.#pauses.has(reason));
  }

  /** Declared, and consuming unless something holds it back on purpose. */
  get ready(): boolean {
    if (this.halted instanceof OffsetOutOfRange) return false;
    // The hand-back isn't awaited, since it may be waiting for the very handler that awaits `resume()`.
    const held = this.#pauses.size > 0 || this.#awaitsHandBack || this.#sessions.blockedByLostCalls;
    return !this.active || (this.reconciler.upToDate && (this.state === 'consuming' || held));
  }

  /** No handler runs and nothing is held. */
  get idle(): boolean {
    return this.sessions.size === 0;
  }

  get sessions(): ReadonlySet<ConsumerSession> {
    return this.#sessions.all;
  }

  get blockedMs(): number | undefined {
    return this.#sessions.blockedMs;
  }

  /** Whether it holds returned messages back to look for the one that kills its consumer. */
  get examining(): boolean {
    return this.#sessions.current?.detector.examining ?? false;
  }

  /** Its name on the broker; empty for a temporary queue that isn't declared yet. */
  get queue(): string {
    return this.reconciler.declared?.names.get(this.plan.queue.id) ?? this.plan.queue.spec.name;
  }

  start(): void {
    for (const handler of this.plan.handlers) this.dispatcher.runnerOf(handler);
    if (this.active) this.#supervisor.consuming.start();
    this.reconciler.start();
  }

  /** The caller notifies the runtime's `changes`, once for all consumers. */
  onBootstrap(): void {
    this.#pauses.delete('bootstrap');
    this.reconciler.changes.notify();
  }

  /** Resolves once the waiting messages that are close to the delivery limit are safe. `undefined` if there can be none. */
  awaitRescues(): Promise<void> | undefined {
    const backlog = backlogAtRisk(this.plan, this.reconciler.declared);
    if (backlog === 0 || this.#pauses.size > 0 || this.#rescued) return undefined;
    this.#rescued = true;
    return this.reconciler.changes
      .until(() => this.state !== 'starting' || this.reconciler.error !== undefined, OPENING_MS)
      .then(() => this.#sessions.current?.detector.awaitRescues(Math.min(backlog, this.plan.prefetch)));
  }

  /** Takes over from a cancelled consumer of the same queue. Where order is kept, it waits for that one's calls. */
  follow(cancelled: QueueConsumer): void {
    if (!this.plan.keepsOrder && !cancelled.plan.keepsOrder) return;
    this.#predecessors.add(cancelled);
    void cancelled.reconciler.changes
      .until(() => cancelled.idle)
      .then(() => this.#predecessors.delete(cancelled) && this.reconciler.notify());
  }

  /** For a change in its handlers or, if `topologyChanged`, in anything that it declares. */
  update(plan: QueuePlan, topologyChanged = false): void {
    const before = this.plan;
    this.plan = plan;
    for (const handler of plan.handlers) this.dispatcher.runnerOf(handler);
    // A key's next message may go to another runner, which doesn't know of the calls that still run.
    const handlersChanged = plan.handlers.length !== before.handlers.length;
    const risksOrder = handlersChanged && (plan.keepsOrder || before.keepsOrder) && !plan.queue.spec.autoDelete;
    if (risksOrder) for (const session of this.sessions) session.keepsOrder = session.blocksNext = true;
    const options = ['prefetch', 'exclusive', 'priority', 'consumerTag'] as const;
    if (risksOrder || options.some((option) => plan[option] !== before[option])) this.replaceSession();
    const { declared } = this.reconciler;
    // A cancelled handler gets nothing more from now on. A new one joins the routing just before it is bound.
    if (declared && plan.handlers.length < before.handlers.length) this.dispatcher.route(plan, declared.types, []);
    if (topologyChanged) this.reconciler.refresh(plan.slice);
    else this.reconciler.update(plan.slice);
  }

  limitPrefetch(owner: object, limit: number): void {
    if (this.#prefetch.setLimit(owner, limit) && this.#sessions.current) this.replaceSession();
  }

  replaceSession(): void {
    this.#replacing ||= this.state === 'consuming';
    void this.#sessions.closeCurrent();
  }

  async pause(reason: string): Promise<void> {
    this.#pauses.add(reason);
    this.#replacing = false;
    await this.#sessions.closeCurrent();
  }

  resume(reason: string): void {
    const lifted = (reason === 'user' ? USER_REASONS : [reason]).filter((one) => this.#pauses.delete(one));
    if (lifted.length === 0) return;
    if (reason === 'user') this.halted = undefined;
    if (!this.active) return;
    // The end of an extension's pause is part of normal work, and must not take health down.
    if (reason === 'user') this.#hasConsumed = false;
    else this.#replacing = this.#hasConsumed && this.#sessions.current === undefined;
    this.#supervisor.consuming.start();
    // The queue may have been deleted meanwhile, with no consumer there to be told.
    this.reconciler.refresh();
  }

  /** Final. Running handlers go on, and can still settle. */
  stop(): Promise<void> {
    this.halted = undefined;
    const paused = this.pause('stopped');
    for (const { flow } of this.dispatcher.runners) flow.end();
    return paused;
  }

  /** Gives up on running handlers: their signals abort, and their messages go back without using an attempt. */
  abort(cause: AmqpError): void {
    this.#sessions.abort(cause);
    this.reconciler.changes.notify();
  }

  beforeBinding(types: ExchangeTypes, problems: string[]): void {
    this.dispatcher.route(this.plan, types, problems);
  }

  async open(declared: Declared): Promise<void> {
    if (!this.#prepared && backlogAtRisk(this.plan, declared) > 0) return this.#prepare();
    this.#prepared = true;
    const { connection } = declared;
    const { plan, queue } = this;
    const { exclusive, priority, consumerTag } = plan;
    const { prefetch } = this.#prefetch;
    const { env, gate } = this.services;
    const hasTopology = connection.topology !== undefined;
    if (!hasTopology) refuseSideQueues(plan);
    const reader = this.#reader;
    const stream = reader && { finish: reader.finish, halt: (error: AmqpError) => this.#halt(error) };
    const ackBatcher = plan.handlers.every((handler) => handler.openReply) ? new AckBatcher(prefetch) : undefined;
    const session = new ConsumerSession(queue, prefetch, plan.keepsOrder, stream, hasTopology, ackBatcher);
    const detector = new PoisonDetector(
      plan,
      session,
      this.#lastDetector,
      gate,
      this.dispatcher.treatmentsFor(session),
    );
    session.adaptTo(connection, plan);
    const opened = this.#sessions.begin(session, detector);
    const onDelivery = (delivery: Delivery) => detector.admit(delivery, session.receive(delivery));
    try {
      const topic = (session.topic = topicOf(connection, plan, env.topologyMode));
      const options = { queue, topic, prefetch, exclusive, priority, consumerTag, onDelivery };
      session.receiver = await (reader ? reader.open(connection, options) : connection.openReceiver(options));
    } catch (thrown) {
      const wasDeclared = hasTopology && (plan.queue.mode ?? env.topologyMode) !== 'skip';
      const error =
        thrown instanceof OffsetOutOfRange ? thrown : explainRefusal(thrown, this.label, queue, wasDeclared);
      this.#replacing = false;
      void this.#onSessionEnd(opened, error);
      throw error;
    }
    session.progress.notify();
    this.#lastDetector = detector;
    this.#hasConsumed ||= this.#sessions.current === opened;
    this.#replacing &&= this.#sessions.current !== opened;
    const unwatch = this.#prefetch.watch(session, () => detector.firstWaiting);
    if (!session.open) void session.receiver.close();
    void session.receiver.closed.then((error) => {
      unwatch();
      const unexpected = this.#sessions.current === opened;
      const cause = error ?? new AmqpError('CLOSED', 'The consumer was closed');
      // The broker has taken the messages back, as at its consumer timeout. Their retries must not start over for ever.
      if (unexpected && connection.open) this.dispatcher.rememberRetries();
      void this.#onSessionEnd(opened, cause);
      if (!unexpected) this.reconciler.notify();
      else if (cause.code === 'INVALID_MESSAGE') this.#haltBeforeMessage(cause, queue);
      else this.reconciler.fail(explainLoss(cause, this.label, queue, connection.open));
    });
  }

  /** While no copy can leave, as in an alarm, a process that dies at once must take no message. The reconciler opens next. */
  async #prepare(): Promise<void> {
    this.#prepared = true;
    if (await this.services.copier.prepare()) return;
    void this.pause('probation');
    setTimeout(() => this.resume('probation'), PROBATION_MS).unref();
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
    this.services.env.events.emit('setupFailed', this.label, error);
    this.#halt(error);
  }

  get #awaitsHandBack(): boolean {
    return this.#sessions.awaitsHandBack || (this.#sessions.current === undefined && this.#predecessors.size > 0);
  }

  async #onSessionEnd(opened: OpenSession, cause: AmqpError): Promise<void> {
    const ended = this.#sessions.end(opened, cause);
    if (cause instanceof OffsetOutOfRange) this.#halt(cause);
    await ended;
    await this.#prefetch.onSessionEnd(this.#sessions.current?.session);
  }
}

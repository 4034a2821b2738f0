import { AmqpError } from '../../core/errors.js';
import { refuse } from '../../core/schema.js';
import type { Environment } from '../pipeline/environment.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { Catalog, duplicateName } from '../plan/catalog.js';
import type { HandlerPlan, HandlerSource, Plan, QueuePlan, TopologySource } from '../plan/plan.js';
import { warningsOf } from '../plan/queue-checks.js';
import { defaultHandlerOf } from '../plan/queue-plan.js';
import type { Copier } from '../publishing/copier.js';
import type { Supervisor } from '../topology/supervisor.js';
import type { HandlerFlow } from './handler-flow.js';
import { HandlerRunner } from './handler-runner.js';
import { QueueConsumer, type ConsumerServices } from './queue-consumer.js';
import { StartGate } from './start-gate.js';

export const INVALID_SETUP = 'Invalid AMQP handlers or topology';

/** Keeps one consumer for each queue that the app's handlers name. */
export class Consumers {
  readonly catalog: Catalog;

  /** By the id of their plan. */
  readonly #consumers = new Map<string, QueueConsumer>();
  readonly #byHandler = new Map<string, QueueConsumer>();
  /** Cancelled, with handlers that still run. */
  readonly #leaving = new Set<QueueConsumer>();
  readonly #services: ConsumerServices;
  #started = false;
  #bootstrapped = false;

  constructor(
    private readonly supervisor: Supervisor,
    copier: Copier,
    pipeline: Pipeline,
    private readonly env: Environment,
  ) {
    const own = env.options.topology ? [{ owner: 'topology', options: env.options.topology }] : [];
    this.catalog = new Catalog(env.options, [...pipeline.topologies, ...own], (queue, problems) =>
      pipeline.check(queue, problems),
    );
    for (const handler of pipeline.handlers) this.catalog.add(handler);
    const createRunner = (handler: HandlerPlan, flow: HandlerFlow) =>
      new HandlerRunner(handler, pipeline.compose(handler, flow), flow, copier, env);
    this.#services = { supervisor, copier, gate: new StartGate(), env, createRunner };
  }

  get all(): QueueConsumer[] {
    return [...this.#consumers.values()];
  }

  get withLeaving(): QueueConsumer[] {
    return [...this.#consumers.values(), ...this.#leaving];
  }

  get idle(): boolean {
    return this.withLeaving.every((consumer) => consumer.idle);
  }

  get bootstrapped(): boolean {
    return this.#bootstrapped;
  }

  get names(): string[] {
    return this.catalog.names;
  }

  /** Before the start it only collects. After it, it throws `CONFIG_INVALID` on a conflict, and then adds no more. */
  add(topologies: readonly TopologySource[], handlers: readonly HandlerSource[]): void {
    if (topologies.length > 0) this.#addTopologies(topologies);
    for (const handler of handlers) {
      if (this.#started) this.#addHandler(handler);
      else this.catalog.add(handler);
    }
  }

  /** Lays `subscriptions` over the handlers and compiles. The plan is good only if nothing was added to `problems`. */
  compile(problems: string[]): Plan {
    this.catalog.applyOverrides(problems);
    return this.catalog.compile(problems);
  }

  start(plan: Plan): void {
    this.#started = true;
    this.#apply(plan.queues, true);
    this.supervisor.shared.refresh(plan.shared);
  }

  /** Lets consuming begin. Resolves once the messages that are close to the broker's delivery limit are safe. */
  async onBootstrap(): Promise<void> {
    const { all } = this;
    const { gate } = this.#services;
    this.#bootstrapped = true;
    for (const consumer of all) consumer.onBootstrap();
    gate.closeDuring(all.flatMap((consumer) => consumer.awaitRescues() ?? []));
    this.env.changes.notify();
    await gate.opening;
  }

  /** The consumer of the handler with this name. */
  find(name: string): QueueConsumer | undefined {
    return this.#byHandler.get(name);
  }

  /** Removes one handler. Its queue's consumer goes with the last one. */
  async remove(name: string): Promise<void> {
    const consumer = this.find(name);
    this.catalog.delete(name, true);
    this.#byHandler.delete(name);
    if (consumer === undefined) return;
    // The plan isn't compiled again: the other handlers keep the options, such as the prefetch, that this one gave.
    const handlers = consumer.plan.handlers.filter((handler) => handler.name !== name);
    if (handlers.length === 0) return this.#removeConsumer(consumer);
    const { slice } = consumer.plan;
    const bindings = slice.bindings.filter((binding) => binding.owner !== name);
    const defaultHandler = defaultHandlerOf(handlers);
    consumer.update({ ...consumer.plan, handlers, defaultHandler, slice: { ...slice, bindings } });
  }

  /** Removes a handler that couldn't start, and with it all that it asked of its queue. */
  async revert(handler: HandlerSource): Promise<void> {
    this.catalog.delete(handler.name, false);
    if ((this.find(handler.name)?.plan.handlers.length ?? 0) <= 1) return this.remove(handler.name);
    this.#byHandler.delete(handler.name);
    this.#apply(this.catalog.compileQueueOf(handler, []), false);
  }

  async stop(): Promise<void> {
    await Promise.all(this.all.map((consumer) => consumer.stop()));
  }

  abort(): void {
    const cause = new AmqpError('CLOSED', `The drain's deadline has passed; the message will be delivered again`);
    for (const consumer of this.withLeaving) consumer.abort(cause);
    this.env.changes.notify();
  }

  #addTopologies(added: readonly TopologySource[]): void {
    const topologies = [...this.catalog.topologies, ...added];
    const problems: string[] = [];
    const plan = this.#started ? this.catalog.compile(problems, topologies) : undefined;
    refuse(INVALID_SETUP, problems);
    this.catalog.topologies = topologies;
    if (plan) this.start(plan);
  }

  #addHandler(handler: HandlerSource): void {
    if (this.catalog.has(handler.name)) refuse(INVALID_SETUP, [duplicateName(handler.name)]);
    const problems: string[] = [];
    this.catalog.add(handler);
    const plans = this.catalog.compileQueueOf(handler, problems);
    if (problems.length > 0) this.catalog.delete(handler.name, false);
    refuse(INVALID_SETUP, problems);
    this.#apply(plans, false);
  }

  #apply(plans: readonly QueuePlan[], topologyChanged: boolean): void {
    for (const plan of plans) {
      const known = this.#consumers.get(plan.id);
      const consumer = known ?? new QueueConsumer(plan, this.#services);
      this.#consumers.set(plan.id, consumer);
      for (const { name } of plan.handlers) this.#byHandler.set(name, consumer);
      if (!known) this.#startConsumer(consumer);
      else if (topologyChanged || known.plan.handlers.length !== plan.handlers.length)
        known.update(plan, topologyChanged);
    }
  }

  #startConsumer(consumer: QueueConsumer): void {
    const { plan, label } = consumer;
    for (const warning of warningsOf(plan, (plan.queue.mode ?? this.env.topologyMode) === 'declare'))
      this.env.log.warn(label, warning);
    for (const cancelled of this.#leaving) if (cancelled.plan.id === plan.id) consumer.follow(cancelled);
    if (this.#bootstrapped) consumer.onBootstrap();
    consumer.start();
  }

  async #removeConsumer(consumer: QueueConsumer): Promise<void> {
    const { id, queue } = consumer.plan;
    this.#consumers.delete(id);
    this.#leaving.add(consumer);
    this.supervisor.removeReconciler(consumer.reconciler);
    // The consumer kept its queue declared. An exclusive one belongs to its connection, so no other can take that over.
    if (!queue.spec.exclusive && this.catalog.lists(queue.id))
      this.supervisor.shared.refresh(this.catalog.compile([]).shared);
    await consumer.stop();
    void this.#cleanUp(consumer);
  }

  /** Forgets a cancelled consumer once it is idle, and deletes its temporary queue, which would otherwise fill up. */
  async #cleanUp(consumer: QueueConsumer): Promise<void> {
    const { reconciler, plan } = consumer;
    await reconciler.changes.until(() => consumer.idle && !reconciler.busy);
    this.#leaving.delete(consumer);
    if (plan.queue.spec.name !== '' || !reconciler.declared?.connection.open) return;
    await reconciler.declared.connection.topology?.deleteQueue(consumer.queue).catch(() => undefined);
  }
}

import { AmqpError } from '../../core/errors.js';
import { refuse, suggest } from '../../core/schema.js';
import type { SubscribeOptions, SubscriptionOverrides } from '../options/handler-options.js';
import type { Environment } from '../pipeline/environment.js';
import type { FlowControl } from '../pipeline/extension.js';
import type { Pipeline } from '../pipeline/pipeline.js';
import { compilePlan } from '../plan/compile.js';
import type { HandlerPlan, HandlerSource, Plan, QueuePlan, TopologySource } from '../plan/plan.js';
import { defaultHandlerOf } from '../plan/queue-plan.js';
import type { Copier } from '../publishing/copier.js';
import type { Supervisor } from '../topology/supervisor.js';
import { HandlerRunner } from './handler-runner.js';
import { QueueConsumer } from './queue-consumer.js';

export const INVALID_SETUP = 'Invalid AMQP handlers or topology';

/** An override replaces each option that it sets, except that `retry` and `stream` are merged: they may hold functions. */
function overridden(options: SubscribeOptions, override: SubscriptionOverrides): SubscribeOptions {
  const merged = { ...options, ...override };
  if (typeof options.retry === 'object' && typeof override.retry === 'object') {
    merged.retry = { ...options.retry, ...override.retry };
  }
  if (options.stream && override.stream) merged.stream = { ...options.stream, ...override.stream };
  return merged;
}

/** Holds what the app has declared, compiles it into one plan, and keeps one consumer for each of the plan's queues. */
export class Consumers {
  #topologies: TopologySource[];
  #handlers: HandlerSource[] = [];
  /** By the id of their plan. */
  readonly #consumers = new Map<string, QueueConsumer>();
  /** Cancelled, with handlers that still run. */
  readonly #leaving = new Set<QueueConsumer>();
  #started = false;
  #bootstrapped = false;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly copier: Copier,
    private readonly pipeline: Pipeline,
    private readonly env: Environment,
  ) {
    this.#topologies = pipeline.topologies;
    if (env.options.topology) this.#topologies.push({ owner: 'topology', options: env.options.topology });
  }

  get all(): QueueConsumer[] {
    return [...this.#consumers.values()];
  }

  get idle(): boolean {
    return this.#withLeaving.every((consumer) => consumer.idle);
  }

  get bootstrapped(): boolean {
    return this.#bootstrapped;
  }

  get names(): string[] {
    return this.#handlers.map((handler) => handler.name);
  }

  /** Before the start it only collects. After it, it throws `CONFIG_INVALID` on a conflict, and then changes nothing. */
  add(topologies: readonly TopologySource[], handlers: readonly HandlerSource[]): void {
    const allTopologies = [...this.#topologies, ...topologies];
    const allHandlers = [...this.#handlers, ...handlers];
    const problems: string[] = [];
    const plan = this.#started ? this.#compile(allTopologies, allHandlers, problems) : undefined;
    refuse(INVALID_SETUP, problems);
    this.#topologies = allTopologies;
    this.#handlers = allHandlers;
    if (plan) this.#apply(plan, topologies.length > 0);
  }

  /** Lays `subscriptions` over the handlers and compiles. The plan is good only if nothing was added to `problems`. */
  compile(problems: string[]): Plan {
    const overrides = new Map(Object.entries(this.env.options.subscriptions ?? {}));
    for (const name of overrides.keys()) {
      if (!this.names.includes(name))
        problems.push(`subscriptions.${name} names no handler; ${suggest(name, this.names)}`);
    }
    this.#handlers = this.#handlers.map((handler) => {
      const override = overrides.get(handler.name);
      if (handler.openReply && (override?.batch ?? override?.retry ?? override?.deadLetter) !== undefined) {
        problems.push(`subscriptions.${handler.name}: an RPC handler takes no batch, retry or deadLetter`);
      }
      return override ? { ...handler, options: overridden(handler.options, override) } : handler;
    });
    return this.#compile(this.#topologies, this.#handlers, problems);
  }

  start(plan: Plan): void {
    this.#started = true;
    this.#apply(plan, true);
  }

  /** Lets consuming begin. */
  onBootstrap(): void {
    this.#bootstrapped = true;
    for (const consumer of this.all) consumer.onBootstrap();
    this.env.changes.notify();
  }

  find(name: string): { consumer: QueueConsumer; handler: HandlerPlan } | undefined {
    for (const consumer of this.#consumers.values()) {
      const handler = consumer.plan.handlers.find((candidate) => candidate.name === name);
      if (handler) return { consumer, handler };
    }
    return undefined;
  }

  /** Removes one handler. Its queue's consumer goes with the last one. */
  async remove(name: string): Promise<void> {
    const consumer = this.find(name)?.consumer;
    this.#handlers = this.#handlers.filter((handler) => handler.name !== name);
    if (consumer === undefined) return;
    // The plan isn't compiled again: the other handlers may depend on options that only the removed one gave.
    const handlers = consumer.plan.handlers.filter((handler) => handler.name !== name);
    if (handlers.length > 0) {
      const { slice } = consumer.plan;
      const bindings = slice.bindings.filter((binding) => binding.owner !== name);
      const defaultHandler = defaultHandlerOf(handlers);
      return consumer.update({ ...consumer.plan, handlers, defaultHandler, slice: { ...slice, bindings } });
    }
    this.#consumers.delete(consumer.plan.id);
    this.#leaving.add(consumer);
    this.supervisor.removeReconciler(consumer.reconciler);
    await consumer.stop();
    void this.#cleanUp(consumer);
  }

  async stop(): Promise<void> {
    await Promise.all(this.all.map((consumer) => consumer.stop()));
  }

  abort(): void {
    const cause = new AmqpError('CLOSED', `The drain's deadline has passed; the message will be delivered again`);
    for (const consumer of this.#withLeaving) consumer.abort(cause);
    this.env.changes.notify();
  }

  get #withLeaving(): QueueConsumer[] {
    return [...this.#consumers.values(), ...this.#leaving];
  }

  #compile(topologies: readonly TopologySource[], handlers: readonly HandlerSource[], problems: string[]): Plan {
    const names = new Set<string>();
    for (const { name } of handlers) {
      if (names.has(name)) problems.push(`two handlers are named '${name}'`);
      names.add(name);
    }
    return compilePlan(this.env.options, topologies, handlers, problems);
  }

  #apply(plan: Plan, topologyChanged: boolean): void {
    for (const queuePlan of plan.queues) {
      const known = this.#consumers.get(queuePlan.id);
      if (known === undefined) this.#addConsumer(queuePlan);
      else if (topologyChanged || known.plan.handlers.length !== queuePlan.handlers.length) known.update(queuePlan);
    }
    if (topologyChanged) this.supervisor.shared.refresh(plan.shared);
  }

  readonly #createRunner = (handler: HandlerPlan, flow: FlowControl): HandlerRunner =>
    new HandlerRunner(handler, this.pipeline.compose(handler, flow), this.copier, this.env);

  #addConsumer(plan: QueuePlan): void {
    this.#warnOfLoss(plan);
    const consumer = new QueueConsumer(plan, this.supervisor, this.#createRunner, this.env);
    this.#consumers.set(plan.id, consumer);
    if (this.#bootstrapped) consumer.onBootstrap();
    consumer.start();
  }

  /** Only a warning, since a policy that we can't see may give the queue its dead-letter exchange. */
  #warnOfLoss({ queue, handlers }: QueuePlan): void {
    const rejecting = handlers.find(({ failure }) => failure.end === 'reject');
    if (!rejecting || 'x-dead-letter-exchange' in queue.spec.arguments || this.env.topologyMode !== 'declare') return;
    const warning = `${rejecting.name} has deadLetter: 'broker', but ${queue.label} has no deadLetterExchange`;
    this.env.log.warn(rejecting.name, `${warning}. Unless a policy gives it one, the broker drops what fails`);
  }

  /** Forgets a cancelled consumer once it is idle, and deletes its temporary queue, which would otherwise fill up. */
  async #cleanUp(consumer: QueueConsumer): Promise<void> {
    const { reconciler, plan } = consumer;
    await this.env.changes.until(() => consumer.idle && !reconciler.busy);
    this.#leaving.delete(consumer);
    if (plan.queue.spec.name !== '' || !reconciler.declared?.connection.open) return;
    await reconciler.declared.connection.topology?.deleteQueue(consumer.queue).catch(() => undefined);
  }
}

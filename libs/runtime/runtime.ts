import { resolveConnectOptions } from '../core/connection-settings.js';
import type { Driver } from '../core/driver.js';
import { AmqpError, invalidConfig, messageOf } from '../core/errors.js';
import { DEFAULT_LIMITS, MIB } from '../core/message.js';
import { suggest } from '../core/schema.js';
import { awaitConnection } from './admin/admin-connection.js';
import { DeadLetters } from './admin/dead-letters.js';
import { checkDepthRequest, readDepth, readDepths, retryQueuesOf, type QueueDepth } from './admin/depth.js';
import { QueueMove, type QueueMoveOptions } from './admin/queue-move.js';
import { Consumers } from './consuming/consumers.js';
import type { QueueConsumer } from './consuming/queue-consumer.js';
import { logEvents } from './events/logging.js';
import { Stats, type PublishCounts } from './events/stats.js';
import { HealthState, type ConnectionStatus, type SubscriptionStats } from './health.js';
import { createExtensions } from './middleware/index.js';
import type { RuntimeOptions } from './options/runtime-options.js';
import { createEnvironment, type Environment } from './pipeline/environment.js';
import type { AddedExtension } from './pipeline/extension.js';
import { Pipeline } from './pipeline/pipeline.js';
import { queueKeyOf } from './plan/catalog.js';
import type { HandlerSource, Plan, QueuePlan } from './plan/plan.js';
import { hasSideQueues } from './plan/queue-plan.js';
import { Copier } from './publishing/copier.js';
import { PublishBuffer, UNBOUNDED } from './publishing/publish-buffer.js';
import { Publisher } from './publishing/publisher.js';
import { RpcClient } from './rpc/rpc-client.js';
import { RpcServer } from './rpc/rpc-server.js';
import { Shutdown } from './shutdown.js';
import { conditionOf, waitUntilReady, type StartupCondition } from './startup.js';
import type { LogSink } from './support/log.js';
import { Supervisor } from './topology/supervisor.js';

/** What `AmqpConnection.stats()` gives. */
export interface ConnectionStats {
  readonly status: ConnectionStatus;
  /** How often a lost connection was replaced. Publishing and consuming have one each. */
  readonly reconnects: number;
  /** By outcome. */
  readonly publishes: PublishCounts;
  /** Unsent plus unconfirmed messages, and the bounds on them. */
  readonly buffer: {
    readonly messages: number;
    readonly bytes: number;
    readonly maxMessages: number;
    readonly maxBytes: number;
  };
  /** Requests that await a reply. */
  readonly pendingRequests: number;
  /** By handler name. */
  readonly subscriptions: Readonly<Record<string, SubscriptionStats>>;
}

const DEFAULT_BUFFER = { maxMessages: 50_000, maxBytes: 64 * MIB, whenOffline: 'wait' } as const;

/** All that runs behind one named connection. It wires the parts together and steps them through the app's life. */
export class Runtime {
  readonly env: Environment;
  readonly supervisor: Supervisor;
  readonly consumers: Consumers;
  readonly health: HealthState;
  readonly publisher: Publisher;
  readonly rpcClient: RpcClient;
  readonly rpcServer: RpcServer;
  readonly deadLetters: DeadLetters;

  readonly #buffer;
  readonly #stats: Stats;
  readonly #pipeline: Pipeline;
  readonly #copier: Copier;
  readonly #shutdown: Shutdown;
  readonly #waits: boolean;
  /** The latest `subscribe` under way for each queue. */
  readonly #subscribing = new Map<unknown, Promise<void>>();
  #startupLeftMs: number;
  #mayCopy = false;

  /** `options` have passed their schema. Opens nothing; throws `CONFIG_INVALID`. */
  constructor(options: RuntimeOptions, driver: Driver, sink: LogSink) {
    const targets = resolveConnectOptions(options.url, options, driver.schemes);
    const { limits, endpoint } = targets[0];
    const env = (this.env = createEnvironment(options, limits, sink));
    const { changes, events } = env;
    logEvents(events, env.log);
    this.#stats = new Stats(events);
    // A message can be parked only if the driver takes it whole and sends it again. So the runtime keeps the lower limits.
    const lenient = {
      ...limits,
      maxInboundBodyBytes: Math.max(limits.maxInboundBodyBytes, DEFAULT_LIMITS.maxInboundBodyBytes),
      maxHeaderBytes: Math.max(limits.maxHeaderBytes, DEFAULT_LIMITS.maxHeaderBytes),
      maxOutboundBodyBytes: Infinity,
    };
    const lenientTargets = targets.map((target) => ({ ...target, limits: lenient }));
    const supervisor = (this.supervisor = new Supervisor(driver, lenientTargets, env));
    this.#copier = new Copier(new PublishBuffer(supervisor, changes, UNBOUNDED));
    const server = targets.length === 1 ? { host: endpoint.host, port: endpoint.port } : undefined;
    const connection = { name: options.name ?? 'default', server };
    const depths = () => readDepths(supervisor.consuming.current ?? supervisor.connection, this.#plans, options);
    const read = () => ({ ...this.stats(), subscriptions: this.health.readings, gauges: this.health.gauges, depths });
    const extensions = createExtensions(env, { driver, copier: this.#copier, supervisor, connection, read });
    const pipeline = (this.#pipeline = new Pipeline(extensions, env));

    this.#buffer = { ...DEFAULT_BUFFER, ...options.publishBuffer };
    this.publisher = new Publisher(new PublishBuffer(supervisor, changes, this.#buffer), pipeline, env, driver);
    const rpcClient = (this.rpcClient = new RpcClient(supervisor, pipeline, env, this.#buffer));
    this.rpcServer = new RpcServer(supervisor, pipeline, env, this.#buffer);
    this.deadLetters = new DeadLetters(supervisor.consuming, this.#copier, env);
    const consumers = (this.consumers = new Consumers(supervisor, this.#copier, pipeline, env));
    this.health = new HealthState(supervisor, consumers, pipeline, this.#stats, env);
    // After the parts' own observers, so that readers see the state that results.
    changes.observe(() => events.emit('stateChanged'));

    const buffers = [this.publisher.buffer, this.rpcServer.buffer, this.#copier.buffer];
    this.#shutdown = new Shutdown({ supervisor, consumers, buffers, rpcClient, pipeline }, env);
    this.#waits = options.startup?.wait ?? true;
    this.#startupLeftMs = env.startupTimeoutMs;
  }

  /** What must hold for a publish to be sent. */
  get publishingCondition(): StartupCondition {
    const { supervisor } = this;
    const { shared: reconciler, publishing: managed } = supervisor;
    const holds = () => reconciler.upToDate && supervisor.connection !== undefined;
    return { label: 'the topology', managed, reconciler, changes: this.env.changes, holds };
  }

  /** Must come before the plan is compiled. */
  extend(extension: AddedExtension): void {
    this.#pipeline.add(extension);
  }

  /** Connects and declares. From here on publishing works; consuming waits for `consume`. */
  async start(plan: Plan): Promise<void> {
    const preparing = this.#pipeline.prepare();
    if (preparing) await preparing;
    this.consumers.start(plan);
    this.supervisor.start();
    if (!this.health.draining) this.#pipeline.start();
    if (!this.#waits) return void this.#checkCopyingLater();
    await this.#boot([this.publishingCondition]);
    await this.#checkCopying(this.consumers.all);
  }

  async consume(): Promise<void> {
    const rescued = this.consumers.onBootstrap();
    if (this.#waits) await Promise.all([this.#boot([]), rescued]);
  }

  /** Adds a handler at run time. If it can't start, it is removed again. */
  async subscribe(handler: HandlerSource): Promise<void> {
    // Calls for one queue take turns, or the refusal of one would fail the others too.
    const key = queueKeyOf(handler);
    const subscribe = () => this.#subscribe(handler);
    const turn = this.#subscribing.get(key)?.then(subscribe, subscribe) ?? subscribe();
    this.#subscribing.set(key, turn);
    await turn.finally(() => this.#subscribing.get(key) === turn && this.#subscribing.delete(key));
  }

  /** Throws `CONFIG_INVALID` for a name that no handler has. */
  consumerOf(name: string): QueueConsumer {
    const found = this.consumers.find(name);
    if (found) return found;
    throw invalidConfig(`No subscription is named '${name}'; ${suggest(name, this.consumers.names)}`);
  }

  async resume(name: string): Promise<void> {
    const consumer = this.consumerOf(name);
    if (consumer.state === 'stopped' && !consumer.halted)
      throw new AmqpError('CLOSED', `Can't resume ${name}: the connection is closed or draining`);
    if (!this.#runs(consumer)) throw invalidConfig(`Can't resume ${name}: the connection has consume: false`);
    consumer.resume('user');
    await this.#awaitConsumer(consumer);
    await this.#checkCopying([consumer]).catch(async (error: unknown) => {
      await consumer.pause('user');
      throw error;
    });
  }

  /** `final` says that the app is shutting down, so that this drain and the close share one deadline. */
  drain(final: boolean): Promise<void> {
    this.health.draining = true;
    if (final) this.#shutdown.begin();
    return this.#shutdown.drain();
  }

  close(): Promise<void> {
    this.health.draining = true;
    return this.#shutdown.close();
  }

  /** Closes after a failed boot. */
  abandon(): Promise<void> {
    this.health.draining = true;
    return this.#shutdown.abandon();
  }

  stats(): ConnectionStats {
    const { reconnects, publishes } = this.#stats;
    const { maxMessages, maxBytes } = this.#buffer;
    return {
      status: this.health.status,
      reconnects,
      publishes: { ...publishes, failed: { ...publishes.failed } },
      buffer: { ...this.publisher.buffer.held, maxMessages, maxBytes },
      pendingRequests: this.rpcClient.pending,
      subscriptions: this.health.subscriptions,
    };
  }

  /** Asks on the consuming connection, which a broker's alarm doesn't block. */
  async depth(queue: string): Promise<QueueDepth> {
    checkDepthRequest(queue);
    const connection = await awaitConnection(this.supervisor.consuming, this.env.changes);
    return readDepth(connection, queue, retryQueuesOf(queue, this.#plans, this.env.options));
  }

  async prepareMove(options: QueueMoveOptions): Promise<QueueMove> {
    return new QueueMove(await awaitConnection(this.supervisor.consuming, this.env.changes), this.#copier, options);
  }

  get #plans(): QueuePlan[] {
    return this.consumers.all.map(({ plan }) => plan);
  }

  async #subscribe(handler: HandlerSource): Promise<void> {
    if (this.health.draining)
      throw new AmqpError('CLOSED', `Can't subscribe ${handler.name}: the connection is closed or draining`);
    this.consumers.add([], [handler]);
    const consumer = this.consumers.find(handler.name);
    if (consumer === undefined) return;
    try {
      await this.#awaitConsumer(consumer);
      await Promise.all([this.#checkCopying([consumer]), this.#waits && consumer.awaitRescues()]);
    } catch (error) {
      await this.consumers.revert(handler);
      throw error;
    }
  }

  /** Both waits of a boot share one timeout. The time that other modules take between them doesn't count. */
  async #boot(conditions: readonly StartupCondition[]): Promise<void> {
    const started = performance.now();
    const consumers = this.consumers.all.map((consumer) => conditionOf(consumer, this.supervisor.consuming));
    await waitUntilReady([...conditions, ...consumers], this.env, this.#startupLeftMs);
    this.#startupLeftMs -= performance.now() - started;
  }

  async #awaitConsumer(consumer: QueueConsumer): Promise<void> {
    if (!this.#waits && this.supervisor.connection === undefined) return;
    await waitUntilReady([conditionOf(consumer, this.supervisor.consuming)], this.env);
  }

  #runs({ plan }: QueueConsumer): boolean {
    return this.env.options.consume !== false || plan.defaultHandler.internal === true;
  }

  async #checkCopying(consumers: readonly QueueConsumer[]): Promise<void> {
    const copying = consumers.filter((one) => one.active && this.#runs(one) && hasSideQueues(one.plan));
    if (this.#mayCopy || copying.length === 0 || this.supervisor.connection?.topology === undefined) return;
    await this.#copier.checkPermission(copying.map((consumer) => consumer.label).join(', '));
    this.#mayCopy = true;
  }

  async #checkCopyingLater(): Promise<void> {
    const { supervisor, env } = this;
    await env.changes.until(() => supervisor.connection !== undefined || supervisor.publishing.ended);
    await this.#checkCopying(this.consumers.all).catch((error) => env.log.error('permissions', messageOf(error)));
  }
}

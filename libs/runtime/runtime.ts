import { resolveConnectOptions } from '../core/connection-settings.js';
import type { Driver } from '../core/driver.js';
import { AmqpError, messageOf } from '../core/errors.js';
import { DEFAULT_LIMITS, MIB } from '../core/message.js';
import { suggest } from '../core/schema.js';
import { DeadLetters } from './admin/dead-letters.js';
import { Consumers } from './consuming/consumers.js';
import type { QueueConsumer } from './consuming/queue-consumer.js';
import { HealthState, type ConnectionStatus, type SubscriptionStats } from './health.js';
import { Bodies } from './message/bodies.js';
import { MessageFactory } from './message/message-factory.js';
import { Transformers } from './message/transformers.js';
import { Observer } from './middleware/tracing.js';
import type { RuntimeOptions } from './options/runtime-options.js';
import type { Environment } from './pipeline/environment.js';
import type { HandlerSource, Plan } from './plan/plan.js';
import { Copier } from './publishing/copier.js';
import { PublishBuffer } from './publishing/publish-buffer.js';
import { Publisher, type PublishCounts } from './publishing/publisher.js';
import { Caller } from './rpc/plain-reader.js';
import { Responder } from './rpc/reply-writer.js';
import { Calls } from './rpc/rpc-client.js';
import { openReplySender, Replier } from './rpc/rpc-server.js';
import { Shutdown } from './shutdown.js';
import { DEFAULT_STARTUP_TIMEOUT_MS, goalOf, reach, type Goal } from './startup.js';
import { DEFAULT_BACKOFF } from './support/backoff.js';
import { Log, type LogSink } from './support/log.js';
import { Monitor } from './support/monitor.js';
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
/** A copy or a last reply stands for a delivery that is held, and the prefetch bounds those. */
const UNBOUNDED = { maxMessages: Infinity, maxBytes: Infinity, whenOffline: 'wait' } as const;

/** All that runs behind one named connection. It wires the parts together and steps them through the app's life. */
export class Runtime {
  readonly env: Environment;
  readonly supervisor: Supervisor;
  readonly consumers: Consumers;
  readonly health: HealthState;
  readonly composer: MessageFactory;
  readonly publisher: Publisher;
  readonly calls: Calls;
  readonly caller: Caller;
  readonly replier: Replier;
  readonly responder: Responder;
  readonly deadLetters: DeadLetters;

  readonly #buffer;
  readonly #copier: Copier;
  readonly #shutdown: Shutdown;
  readonly #startupTimeoutMs: number;
  readonly #waits: boolean;
  #startupLeftMs: number;
  #mayCopy = false;

  /** `options` have passed their schema. Opens nothing; throws `CONFIG_INVALID`. */
  constructor(options: RuntimeOptions, driver: Driver, sink: LogSink) {
    const targets = resolveConnectOptions(options.url, options, driver.schemes);
    const { limits, endpoint } = targets[0];
    const changes = new Monitor();
    const log = new Log(sink);
    const { name = 'default', instrumentation } = options;
    const server = targets.length === 1 ? { host: endpoint.host, port: endpoint.port } : undefined;
    const env = (this.env = {
      options,
      changes,
      backoff: { ...DEFAULT_BACKOFF, ...(typeof options.reconnect === 'object' ? options.reconnect : {}) },
      log,
      bodies: new Bodies(options.codecs, limits.maxInboundBodyBytes, limits.maxHeaderBytes),
      transformers: new Transformers(options.transformers),
      observer: instrumentation && new Observer(instrumentation, { name, server }, log),
    });
    // A message can be parked only if it comes in whole and may go out again. The composer and the decoder keep the limits.
    const lenient = {
      ...limits,
      maxInboundBodyBytes: Math.max(limits.maxInboundBodyBytes, DEFAULT_LIMITS.maxInboundBodyBytes),
      maxHeaderBytes: Math.max(limits.maxHeaderBytes, DEFAULT_LIMITS.maxHeaderBytes),
      maxOutboundBodyBytes: Infinity,
    };
    const supervisor = (this.supervisor = new Supervisor(
      driver,
      targets.map((target) => ({ ...target, limits: lenient })),
      env,
    ));

    this.#buffer = { ...DEFAULT_BUFFER, ...options.publishBuffer };
    this.composer = new MessageFactory(env, limits.maxOutboundBodyBytes);
    this.publisher = new Publisher(new PublishBuffer(supervisor, changes, this.#buffer), this.composer, env, driver);
    this.calls = new Calls(supervisor, env, this.#buffer);
    this.caller = new Caller(this.calls, this.composer, env);
    this.replier = new Replier(
      new PublishBuffer(supervisor, changes, { ...UNBOUNDED, openSender: openReplySender }),
      this.#buffer,
      env.observer,
    );
    this.responder = new Responder(this.replier, this.composer, env);
    this.#copier = new Copier(new PublishBuffer(supervisor, changes, UNBOUNDED));
    this.deadLetters = new DeadLetters(supervisor.consuming, this.#copier, env);
    this.consumers = new Consumers(supervisor, this.#copier, env);
    this.health = new HealthState(supervisor, this.consumers, env);

    const outboxes = [this.publisher.outbox, this.replier.outbox, this.#copier.outbox];
    this.#shutdown = new Shutdown({ supervisor, consumers: this.consumers, outboxes, calls: this.calls }, env);
    this.#waits = options.startup?.wait ?? true;
    this.#startupLeftMs = this.#startupTimeoutMs = options.startup?.timeoutMs ?? DEFAULT_STARTUP_TIMEOUT_MS;
  }

  /** What must hold for a publish to be sent. */
  get publishingGoal(): Goal {
    const { supervisor } = this;
    const { shared: reconciler, publishing: link } = supervisor;
    return {
      label: 'the topology',
      link,
      reconciler,
      reached: () => reconciler.current && supervisor.connection !== undefined,
    };
  }

  /** Connects and declares. From here on publishing works; consuming waits for `consume`. */
  async start(plan: Plan): Promise<void> {
    this.#detach(() => {
      this.consumers.start(plan);
      this.supervisor.start();
      if (!this.health.draining)
        this.env.observer?.watch(() => ({ ...this.stats(), subscriptions: this.health.readings }));
    });
    if (!this.#waits) return void this.#checkCopyingLater();
    await this.#boot([this.publishingGoal]);
    await this.#checkCopying(this.consumers.all);
  }

  async consume(): Promise<void> {
    this.consumers.release();
    if (this.#waits) await this.#boot([]);
  }

  /** Adds a handler at run time. If it can't start, it is removed again. */
  async subscribe(handler: HandlerSource): Promise<void> {
    if (this.health.draining)
      throw new AmqpError('CLOSED', `Can't subscribe ${handler.name}: the connection is closed or draining`);
    this.#detach(() => this.consumers.add([], [handler]));
    const consumer = this.consumers.find(handler.name)?.consumer;
    if (consumer === undefined) return;
    try {
      await this.#awaitConsumer(consumer);
      await this.#checkCopying([consumer]);
    } catch (error) {
      await this.consumers.remove(handler.name);
      throw error;
    }
  }

  /** Throws `CONFIG_INVALID` for a name that no handler has. */
  consumerOf(name: string): QueueConsumer {
    const found = this.consumers.find(name);
    if (found) return found.consumer;
    throw new AmqpError('CONFIG_INVALID', `No subscription is named '${name}'; ${suggest(name, this.consumers.names)}`);
  }

  async resume(name: string): Promise<void> {
    const consumer = this.consumerOf(name);
    if (consumer.state === 'stopped' && !consumer.halted)
      throw new AmqpError('CLOSED', `Can't resume ${name}: the connection is closed or draining`);
    this.#detach(() => consumer.resume());
    await this.#awaitConsumer(consumer);
    await this.#checkCopying([consumer]).catch(async (error: unknown) => {
      await consumer.pause();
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
    return this.#shutdown.close().finally(() => this.env.observer?.close());
  }

  /** Closes after a failed boot. */
  abandon(): Promise<void> {
    this.health.draining = true;
    return this.#shutdown.abandon().finally(() => this.env.observer?.close());
  }

  stats(): ConnectionStats {
    const { counts, outbox } = this.publisher;
    const { maxMessages, maxBytes } = this.#buffer;
    return {
      status: this.health.status,
      reconnects: this.supervisor.links.reduce((sum, link) => sum + link.reconnects, 0),
      publishes: { ...counts, failed: { ...counts.failed } },
      buffer: { ...outbox.held, maxMessages, maxBytes },
      pendingRequests: this.calls.size,
      subscriptions: this.health.subscriptions,
    };
  }

  /** The loops and sockets that `work` starts would otherwise stay in the caller's trace for good. */
  #detach(work: () => void): void {
    if (this.env.observer) this.env.observer.detach(work);
    else work();
  }

  /** Both waits of a boot share one timeout. The time that other modules take between them doesn't count. */
  async #boot(goals: readonly Goal[]): Promise<void> {
    const started = performance.now();
    const consumers = this.consumers.all.map((consumer) => goalOf(consumer, this.supervisor.consuming));
    await reach([...goals, ...consumers], this.#startupLeftMs, this.env);
    this.#startupLeftMs -= performance.now() - started;
  }

  async #awaitConsumer(consumer: QueueConsumer): Promise<void> {
    if (!this.#waits && this.supervisor.connection === undefined) return;
    await reach([goalOf(consumer, this.supervisor.consuming)], this.#startupTimeoutMs, this.env);
  }

  async #checkCopying(consumers: readonly QueueConsumer[]): Promise<void> {
    const copying = consumers.filter(
      ({ active, plan }) => active && plan.slice.queues.some(({ role }) => role === 'side'),
    );
    if (this.#mayCopy || copying.length === 0 || this.supervisor.connection?.topology === undefined) return;
    await this.#copier.checkPermission(copying.map((consumer) => consumer.label).join(', '));
    this.#mayCopy = true;
  }

  async #checkCopyingLater(): Promise<void> {
    const { supervisor, env } = this;
    await env.changes.until(() => supervisor.connection !== undefined || supervisor.publishing.ended);
    await this.#checkCopying(this.consumers.all).catch((error: unknown) =>
      env.log.error('permissions', messageOf(error)),
    );
  }
}

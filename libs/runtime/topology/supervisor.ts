import type { ConnectOptions } from '../../core/connect-options.js';
import type { Driver, DriverConnection } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { ExchangeSpec } from '../../core/topology.js';
import { ManagedConnection } from '../connection/managed-connection.js';
import type { Environment } from '../pipeline/environment.js';
import type { QueueDeclaration, TopologySlice } from '../plan/plan.js';
import { inCleanContext } from '../support/async-context.js';
import { Declarer } from './declarer.js';
import { MissingStreams } from './missing-streams.js';
import { TopologyReconciler, type TopologyUser } from './reconciler.js';

const DEFAULT_REPAIR_INTERVAL_MS = 60_000;
/** An app may publish unroutable messages all day; looking for a deleted binding each time would load the broker. */
const UNROUTABLE_REPAIR_GAP_MS = 5_000;
const MAX_REMEMBERED_REPAIRS = 1_000;
const NOTHING: TopologySlice = { exchanges: [], queues: [], bindings: [] };

/**
 * Owns the two connections and the reconcilers on them. Publishing and consuming don't share a connection, since a broker
 * that blocks a publisher stops reading its acks too.
 */
export class Supervisor {
  readonly publishing: ManagedConnection;
  /** Opened only once something consumes. */
  readonly consuming: ManagedConnection;
  /** Declares what no consumer declares. */
  readonly shared: TopologyReconciler;
  readonly missingStreams = new MissingStreams();

  readonly #reconcilers = new Set<TopologyReconciler>();
  readonly #consumingDeclarer: Declarer;
  readonly #publishingDeclarer: Declarer;
  /** The declarations by `declareQueue` that are under way. */
  readonly #declaring = new Map<string, Promise<unknown>>();
  readonly #unroutableAt = new Map<string, number>();
  /** The latest publishing connection, and whether it may be used yet. */
  #publishingState:
    { readonly connection: DriverConnection; readonly failedRounds: number; usable: boolean } | undefined;
  /** What the reconcilers were last told of the two connections. */
  #connectionFacts: unknown[] = [];
  #repairTimer: NodeJS.Timeout | undefined;

  constructor(
    driver: Driver,
    targets: readonly ConnectOptions[],
    private readonly env: Environment,
  ) {
    this.publishing = new ManagedConnection('publishing', driver, targets, env);
    this.consuming = new ManagedConnection('consuming', driver, targets, env);
    this.#consumingDeclarer = new Declarer(this.consuming, env.topologyMode, this.missingStreams);
    this.#publishingDeclarer = new Declarer(this.publishing, env.topologyMode, this.missingStreams);
    const user = { label: 'the topology', active: true, wantsToOpen: false };
    this.shared = new TopologyReconciler(NOTHING, user, this.publishing, this.#publishingDeclarer, env);
    env.changes.observe(() => {
      this.#updatePublishingState();
      this.#passOnConnectionChanges();
    });
  }

  get started(): ManagedConnection[] {
    return [this.publishing, this.consuming].filter((managed) => managed.started);
  }

  /** The publishing connection, while it is open and the topology has been declared. */
  get connection(): DriverConnection | undefined {
    const state = this.#publishingState;
    return state?.usable && state.connection.open ? state.connection : undefined;
  }

  start(): void {
    this.publishing.start();
    this.shared.start();
    const intervalMs = this.env.options.topology?.repairIntervalMs ?? DEFAULT_REPAIR_INTERVAL_MS;
    if (intervalMs === 0) return;
    const repairAll = () => this.#everyReconciler.forEach((one) => one.declares && void one.repair('routes'));
    this.#repairTimer = inCleanContext(() => setInterval(repairAll, intervalMs).unref());
  }

  /** A reconciler on the consuming connection. The caller starts it. */
  addReconciler(slice: TopologySlice, user: TopologyUser): TopologyReconciler {
    const reconciler = new TopologyReconciler(slice, user, this.consuming, this.#consumingDeclarer, this.env);
    this.#reconcilers.add(reconciler);
    return reconciler;
  }

  removeReconciler(reconciler: TopologyReconciler): void {
    this.#reconcilers.delete(reconciler);
    reconciler.end();
  }

  /** What the plan says of an exchange. One that only a `subscribe()` has named is in its consumer's slice alone. */
  exchangeOf(name: string): ExchangeSpec | undefined {
    return this.shared.exchangeOf(name) ?? [...this.#reconcilers].find((one) => one.exchangeOf(name))?.exchangeOf(name);
  }

  /** Declares again what the plan has for this address. False if it has nothing. */
  async repair(exchange: string, routingKey: string): Promise<boolean> {
    const reconcilers = this.#everyReconciler.filter((one) => one.declares && one.concerns(exchange, routingKey));
    await Promise.all(reconcilers.map((reconciler) => reconciler.repair('all')));
    return reconcilers.length > 0;
  }

  /** Declares a queue that no reconciler keeps. Calls that overlap share one declaration. */
  async declareQueue(queue: QueueDeclaration): Promise<void> {
    const connection = this.publishing.current;
    if (connection === undefined) throw new AmqpError('CONNECTION_LOST', 'The publishing connection is lost');
    if (!this.#declaring.has(queue.id)) {
      const work = this.#publishingDeclarer.declare(connection, { ...NOTHING, queues: [queue] });
      this.#declaring.set(
        queue.id,
        work.finally(() => this.#declaring.delete(queue.id)),
      );
    }
    await this.#declaring.get(queue.id);
  }

  onUnroutable(exchange: string, routingKey: string): void {
    const destination = exchange || `\n${routingKey}`;
    const now = performance.now();
    if (now - (this.#unroutableAt.get(destination) ?? -Infinity) < UNROUTABLE_REPAIR_GAP_MS) return;
    if (this.#unroutableAt.size >= MAX_REMEMBERED_REPAIRS) this.#unroutableAt.clear();
    this.#unroutableAt.set(destination, now);
    void this.repair(exchange, routingKey);
  }

  async close(graceMs: number): Promise<void> {
    clearInterval(this.#repairTimer);
    await Promise.all([this.publishing.close(graceMs), this.consuming.close(graceMs)]);
  }

  get #everyReconciler(): TopologyReconciler[] {
    return [this.shared, ...this.#reconcilers];
  }

  #passOnConnectionChanges(): void {
    const facts = [...factsOf(this.publishing), ...factsOf(this.consuming)];
    if (facts.every((fact, index) => fact === this.#connectionFacts[index])) return;
    this.#connectionFacts = facts;
    for (const reconciler of this.#everyReconciler) reconciler.changes.notify();
  }

  /**
   * A new publishing connection is used only after every reconciler has tried once: the broker may have restarted, and what
   * is sent before the queues and bindings are back would be unroutable.
   */
  #updatePublishingState(): void {
    const connection = this.publishing.current;
    const { consuming } = this;
    if (connection === undefined) {
      this.#publishingState = undefined;
    } else if (this.#publishingState?.connection !== connection) {
      this.#publishingState = { connection, failedRounds: consuming.failedRounds, usable: false };
      consuming.retryNow();
    } else if (!this.#publishingState.usable && this.shared.tried) {
      const unreachable =
        consuming.ended || (!consuming.current && consuming.failedRounds > this.#publishingState.failedRounds);
      this.#publishingState.usable = unreachable || [...this.#reconcilers].every((reconciler) => reconciler.tried);
    }
  }
}

function factsOf({ current, ended, error, failedRounds }: ManagedConnection): unknown[] {
  return [current, ended, error, failedRounds];
}

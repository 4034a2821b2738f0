import type { ConnectOptions } from '../../core/connect-options.js';
import type { Driver, DriverConnection } from '../../core/driver.js';
import { ManagedConnection } from '../connection/managed-connection.js';
import type { Environment } from '../pipeline/environment.js';
import type { TopologySlice } from '../plan/plan.js';
import type { PublishLine } from '../publishing/publish-buffer.js';
import { Declarer } from './declarer.js';
import { TopologyReconciler, type Duty } from './reconciler.js';

const DEFAULT_REPAIR_INTERVAL_MS = 60_000;
/** An app may publish unroutable messages all day; looking for a deleted binding each time would load the broker. */
const UNROUTABLE_REPAIR_GAP_MS = 5_000;
const MAX_REMEMBERED_REPAIRS = 1_000;
const NOTHING: TopologySlice = { exchanges: [], queues: [], bindings: [] };

/**
 * Owns the two connections and the reconcilers on them. Publishing and consuming don't share a connection, since a broker
 * that blocks a publisher stops reading its acks too.
 */
export class Supervisor implements PublishLine {
  readonly publishing: ManagedConnection;
  /** Opened only once something consumes. */
  readonly consuming: ManagedConnection;
  /** Keeps what no consumer declares. */
  readonly shared: TopologyReconciler;

  readonly #reconcilers = new Set<TopologyReconciler>();
  readonly #consumingDeclarer: Declarer;
  readonly #unroutableAt = new Map<string, number>();
  /** The publishing connection, and how far it is from being used. */
  #gate: { readonly connection: DriverConnection; readonly failedRounds: number; open: boolean } | undefined;
  #repairTimer: NodeJS.Timeout | undefined;

  constructor(
    driver: Driver,
    targets: readonly ConnectOptions[],
    private readonly env: Environment,
  ) {
    this.publishing = new ManagedConnection('publishing', driver, targets, env);
    this.consuming = new ManagedConnection('consuming', driver, targets, env);
    this.#consumingDeclarer = new Declarer(this.consuming, this.#mode);
    const duty = { label: 'the topology', active: true, due: false };
    this.shared = new TopologyReconciler(
      NOTHING,
      duty,
      this.publishing,
      new Declarer(this.publishing, this.#mode),
      env,
    );
    env.changes.observe(() => this.#updateGate());
  }

  get links(): ManagedConnection[] {
    return [this.publishing, this.consuming].filter((link) => link.started);
  }

  get connection(): DriverConnection | undefined {
    return this.#gate?.open && this.#gate.connection.open ? this.#gate.connection : undefined;
  }

  get link(): ManagedConnection {
    return this.publishing;
  }

  start(): void {
    this.publishing.start();
    this.shared.start();
    const intervalMs = this.env.options.topology?.repairIntervalMs ?? DEFAULT_REPAIR_INTERVAL_MS;
    if (intervalMs === 0 || this.#mode !== 'declare') return;
    this.#repairTimer = setInterval(
      () => this.#everyReconciler.forEach((reconciler) => void reconciler.repair('routes')),
      intervalMs,
    ).unref();
  }

  /** A reconciler on the consuming connection. The caller starts it. */
  keep(slice: TopologySlice, duty: Duty): TopologyReconciler {
    const reconciler = new TopologyReconciler(slice, duty, this.consuming, this.#consumingDeclarer, this.env);
    this.#reconcilers.add(reconciler);
    return reconciler;
  }

  dismiss(reconciler: TopologyReconciler): void {
    this.#reconcilers.delete(reconciler);
    reconciler.end();
  }

  async repair(exchange: string, routingKey: string): Promise<boolean> {
    const reconcilers =
      this.#mode === 'declare'
        ? this.#everyReconciler.filter((reconciler) => reconciler.concerns(exchange, routingKey))
        : [];
    await Promise.all(reconcilers.map((reconciler) => reconciler.repair('all')));
    return reconcilers.length > 0;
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

  get #mode() {
    return this.env.options.topology?.mode ?? 'declare';
  }

  get #everyReconciler(): TopologyReconciler[] {
    return [this.shared, ...this.#reconcilers];
  }

  /**
   * A new publishing connection is used only after every reconciler has had one go: the broker may have restarted, and what
   * is sent before the queues and bindings are back would be unroutable.
   */
  #updateGate(): void {
    const { connection } = this.publishing;
    const { consuming } = this;
    if (connection === undefined) {
      this.#gate = undefined;
    } else if (this.#gate?.connection !== connection) {
      this.#gate = { connection, failedRounds: consuming.failedRounds, open: false };
      consuming.nudge();
    } else if (!this.#gate.open && this.shared.tried) {
      const unreachable =
        consuming.ended || (!consuming.connection && consuming.failedRounds > this.#gate.failedRounds);
      this.#gate.open = unreachable || [...this.#reconcilers].every((reconciler) => reconciler.tried);
    }
  }
}

import type { ConnectOptions } from '../../core/connect-options.js';
import type { Driver, DriverConnection } from '../../core/driver.js';
import type { Environment } from '../environment.js';
import type { Slice } from '../plan/plan.js';
import type { PublishLine } from '../publishing/outbox.js';
import { Declarer } from './declarer.js';
import { Keeper, type Duty } from './keeper.js';
import { Link } from './link.js';

const DEFAULT_REPAIR_INTERVAL_MS = 60_000;
/** An app may publish unroutable messages all day; looking for a deleted binding each time would load the broker. */
const UNROUTABLE_REPAIR_GAP_MS = 5_000;
const MAX_REMEMBERED_REPAIRS = 1_000;
const NOTHING: Slice = { exchanges: [], queues: [], bindings: [] };

/**
 * Owns the two connections and the keepers on them. Publishing and consuming don't share a connection, since a broker
 * that blocks a publisher stops reading its acks too.
 */
export class Supervisor implements PublishLine {
  readonly publishing: Link;
  /** Opened only once something consumes. */
  readonly consuming: Link;
  /** Keeps what no consumer declares. */
  readonly shared: Keeper;

  readonly #keepers = new Set<Keeper>();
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
    this.publishing = new Link('publishing', driver, targets, env);
    this.consuming = new Link('consuming', driver, targets, env);
    this.#consumingDeclarer = new Declarer(this.consuming, this.#mode);
    const duty = { label: 'the topology', active: true, due: false };
    this.shared = new Keeper(NOTHING, duty, this.publishing, new Declarer(this.publishing, this.#mode), env);
    env.changes.observe(() => this.#updateGate());
  }

  get links(): Link[] {
    return [this.publishing, this.consuming].filter((link) => link.started);
  }

  get connection(): DriverConnection | undefined {
    return this.#gate?.open && this.#gate.connection.open ? this.#gate.connection : undefined;
  }

  get link(): Link {
    return this.publishing;
  }

  start(): void {
    this.publishing.start();
    this.shared.start();
    const intervalMs = this.env.options.topology?.repairIntervalMs ?? DEFAULT_REPAIR_INTERVAL_MS;
    if (intervalMs === 0 || this.#mode !== 'declare') return;
    this.#repairTimer = setInterval(
      () => this.#everyKeeper.forEach((keeper) => void keeper.repair('routes')),
      intervalMs,
    ).unref();
  }

  /** A keeper on the consuming connection. The caller starts it. */
  keep(slice: Slice, duty: Duty): Keeper {
    const keeper = new Keeper(slice, duty, this.consuming, this.#consumingDeclarer, this.env);
    this.#keepers.add(keeper);
    return keeper;
  }

  dismiss(keeper: Keeper): void {
    this.#keepers.delete(keeper);
    keeper.end();
  }

  async repair(exchange: string, routingKey: string): Promise<boolean> {
    const keepers =
      this.#mode === 'declare' ? this.#everyKeeper.filter((keeper) => keeper.concerns(exchange, routingKey)) : [];
    await Promise.all(keepers.map((keeper) => keeper.repair('all')));
    return keepers.length > 0;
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

  get #everyKeeper(): Keeper[] {
    return [this.shared, ...this.#keepers];
  }

  /**
   * A new publishing connection is used only after every keeper has had one go: the broker may have restarted, and what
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
      this.#gate.open = unreachable || [...this.#keepers].every((keeper) => keeper.tried);
    }
  }
}

import type { DriverConnection } from '../../core/driver.js';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import type { ExchangeSpec } from '../../core/topology.js';
import type { ManagedConnection } from '../connection/managed-connection.js';
import type { Environment } from '../pipeline/environment.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { TopologySlice } from '../plan/plan.js';
import { inCleanContext } from '../support/async-context.js';
import { Backoff } from '../support/backoff.js';
import { Monitor } from '../support/monitor.js';
import type { Declared, Declarer } from './declarer.js';

/** What needs the topology: a queue's consumer, or publishing. */
export interface TopologyUser {
  /** Names it in logs. */
  readonly label: string;
  /** While false, nothing is declared. */
  readonly active: boolean;
  /** Whether `open` is to be called once the topology is declared. */
  readonly wantsToOpen: boolean;
  beforeBinding?(types: ExchangeTypes, problems: string[]): void;
  open?(declared: Declared): Promise<void>;
}

interface Repair {
  readonly at: number;
  readonly done: Promise<unknown>;
  running: boolean;
}

const MIN_REPAIR_GAP_MS = 1_000;

/**
 * Keeps one slice of the topology declared, and its consumer open. The first start, a reconnect, a closed channel and a
 * cancel by the broker all take this one path, and a reconciler that fails disturbs no other.
 */
export class TopologyReconciler {
  /** Why the wanted state doesn't hold. */
  error: AmqpError | undefined;
  /** The latest successful declaration, which may be stale. */
  declared: Declared | undefined;
  /** Whether a step is under way. */
  busy = false;
  /** Notified when this reconciler, its user or a connection changes. So a change wakes no other queue's waiters. */
  readonly changes = new Monitor();

  #stale = true;
  #triedOn: DriverConnection | undefined;
  #ended = false;
  #failed = false;
  /** The owners whose bindings are in place, and needn't be made again for a change in other handlers. */
  #bound = new Set<string>();
  /** By scope, so that the periodic repair of routes doesn't suppress a full repair after a failure. */
  readonly #repairs: Partial<Record<'all' | 'routes', Repair>> = {};
  readonly #backoff: Backoff;

  constructor(
    public slice: TopologySlice,
    private readonly user: TopologyUser,
    private readonly managed: ManagedConnection,
    private readonly declarer: Declarer,
    private readonly env: Environment,
  ) {
    this.#backoff = new Backoff(env.backoff);
  }

  /** Declared as wanted, on the live connection. */
  get upToDate(): boolean {
    return !this.#stale && this.declared?.connection === this.managed.current;
  }

  /** Declaring on the live connection has succeeded or failed at least once. */
  get tried(): boolean {
    return !this.user.active || (this.#triedOn !== undefined && this.#triedOn === this.managed.current);
  }

  start(): void {
    void inCleanContext(() => this.#run());
  }

  notify(): void {
    this.changes.notify();
    this.env.changes.notify();
  }

  /** Declares again, with a new slice if one is given. */
  refresh(slice = this.slice): void {
    this.#bound.clear();
    this.update(slice);
  }

  /** As `refresh`, for a slice in which only handlers have come or gone. */
  update(slice: TopologySlice): void {
    this.#bound = new Set(ownersOf(slice).filter((owner) => this.#bound.has(owner)));
    this.slice = slice;
    this.#stale = true;
    this.error = undefined;
    this.notify();
  }

  /** Declaring or consuming has failed. Everything is declared again after a backoff. */
  fail(error: AmqpError): void {
    this.#stale = this.#failed = true;
    this.#bound.clear();
    this.#report(error);
  }

  end(): void {
    this.#ended = true;
    this.notify();
  }

  /** Whether it creates anything that is missing, beside exclusive queues. */
  get declares(): boolean {
    const { exchanges, queues } = this.slice;
    return [...exchanges, ...queues].some(({ mode = this.env.topologyMode }) => mode === 'declare');
  }

  /** Whether its slice has the exchange or the queue that a publish goes to. */
  concerns(exchange: string, routingKey: string): boolean {
    const { exchanges, queues } = this.slice;
    return exchange === ''
      ? queues.some(({ id }) => id === routingKey)
      : exchanges.some(({ spec }) => spec.name === exchange);
  }

  exchangeOf(name: string): ExchangeSpec | undefined {
    return this.slice.exchanges.find(({ spec }) => spec.name === name)?.spec;
  }

  /** Declares again without stopping the consumer, since something seems to have been deleted. Never rejects. */
  repair(scope: 'all' | 'routes'): Promise<unknown> {
    const { declared } = this;
    if (!this.upToDate || !declared || this.#finished || !this.user.active) return Promise.resolve();
    const last = this.#repairs[scope];
    if (last && (last.running || performance.now() - last.at < MIN_REPAIR_GAP_MS)) return last.done;

    const work =
      scope === 'routes'
        ? this.declarer.declareRoutes(this.slice, declared)
        : this.declarer.declare(declared.connection, this.slice, declared).then((fresh) => {
            if (this.declared === declared) this.declared = fresh;
          });
    const done = work.catch(() => this.refresh()).finally(() => (repair.running = false));
    const repair: Repair = { at: performance.now(), done, running: true };
    this.#repairs[scope] = repair;
    return done;
  }

  get #finished(): boolean {
    return this.#ended || this.managed.ended;
  }

  get #hasWork(): boolean {
    return this.managed.current !== undefined && this.user.active && (!this.upToDate || this.user.wantsToOpen);
  }

  async #run(): Promise<void> {
    for (;;) {
      await this.changes.until(() => this.#finished || this.#hasWork);
      if (this.#finished) return;
      const connection = this.managed.current;
      if (connection === undefined) continue;
      if (this.#failed) {
        await this.#pause(connection);
        continue;
      }
      this.busy = true;
      await this.#step(connection).catch((error: unknown) => this.fail(asAmqpError(error, 'PROTOCOL_ERROR')));
      this.busy = false;
      this.notify();
    }
  }

  /** A new connection is tried at once, since reconnecting has its own backoff. */
  async #pause(connection: DriverConnection): Promise<void> {
    this.#failed = false;
    if (this.#triedOn !== connection) return;
    const waitMs = this.#backoff.nextMs(this.error?.retryable === false);
    await this.changes.until(() => this.#finished || this.managed.current !== connection || !this.error, waitMs);
  }

  async #step(connection: DriverConnection): Promise<void> {
    if (!this.upToDate) {
      const { slice } = this;
      if (this.declared?.connection !== connection) this.#bound.clear();
      const missing = { ...slice, bindings: slice.bindings.filter(({ owner }) => !this.#bound.has(owner)) };
      try {
        this.declared = await this.declarer.declare(connection, missing, this.declared, (types, problems) => {
          if (slice === this.slice) this.user.beforeBinding?.(types, problems);
        });
      } finally {
        this.#triedOn = connection;
      }
      this.#stale = slice !== this.slice;
      if (this.#stale) return;
      this.#bound = new Set(ownersOf(slice));
    }
    if (this.declared && this.user.wantsToOpen && !this.#finished) await this.user.open?.(this.declared);
    if (this.#failed) return;
    if (this.error && !isOfConnection(this.error)) this.env.events.emit('recovered', this.user.label);
    this.error = undefined;
    this.#backoff.succeeded();
  }

  #report(error: AmqpError): void {
    const isNews = error.message !== this.error?.message;
    if (isNews && !isOfConnection(error) && !this.#finished)
      this.env.events.emit('setupFailed', this.user.label, error);
    this.error = error;
    this.notify();
  }
}

function ownersOf({ bindings }: TopologySlice): string[] {
  return bindings.map(({ owner }) => owner);
}

/** The managed connection reports these, once for all reconcilers. */
function isOfConnection(error: AmqpError): boolean {
  return error.code === 'CONNECTION_LOST' || error.code === 'CLOSED';
}

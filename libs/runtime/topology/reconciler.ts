import type { DriverConnection } from '../../core/driver.js';
import { asAmqpError, type AmqpError } from '../../core/errors.js';
import type { ManagedConnection } from '../connection/managed-connection.js';
import type { Environment } from '../pipeline/environment.js';
import type { ExchangeTypes } from '../plan/bindings.js';
import type { TopologySlice } from '../plan/plan.js';
import { Backoff } from '../support/backoff.js';
import type { Declared, Declarer } from './declarer.js';

/** What a reconciler does beyond declaring. */
export interface Duty {
  /** Names it in logs. */
  readonly label: string;
  /** While false, nothing is declared. */
  readonly active: boolean;
  /** Whether `perform` has work to do. */
  readonly due: boolean;
  beforeBinding?(types: ExchangeTypes, problems: string[]): void;
  perform?(declared: Declared): Promise<void>;
}

interface Repair {
  readonly at: number;
  readonly done: Promise<unknown>;
  running: boolean;
}

const MIN_REPAIR_GAP_MS = 1_000;

/**
 * Keeps one slice of the topology declared, and its duty done. First start, reconnect, a closed channel and a broker's
 * cancel all take this one path, and a reconciler that fails disturbs no other.
 */
export class TopologyReconciler {
  /** Why the wanted state doesn't hold. */
  error: AmqpError | undefined;
  /** The latest successful declaration, which may be stale. */
  declared: Declared | undefined;
  /** Whether a step is under way. */
  busy = false;

  #stale = true;
  #triedOn: DriverConnection | undefined;
  #ended = false;
  #setback = false;
  /** Apart, since the routine one must not stand in for one that a failure asks for. */
  readonly #repairs: Partial<Record<'all' | 'routes', Repair>> = {};
  readonly #backoff: Backoff;

  constructor(
    private slice: TopologySlice,
    private readonly duty: Duty,
    private readonly link: ManagedConnection,
    private readonly declarer: Declarer,
    private readonly env: Environment,
  ) {
    this.#backoff = new Backoff(env.backoff);
  }

  /** Declared as wanted, on the live connection. */
  get current(): boolean {
    return !this.#stale && this.declared?.connection === this.link.connection;
  }

  /** Declaring on the live connection has succeeded or failed at least once. */
  get tried(): boolean {
    return !this.duty.active || (this.#triedOn !== undefined && this.#triedOn === this.link.connection);
  }

  start(): void {
    void this.#run();
  }

  /** Declares again, with a new slice if one is given. */
  refresh(slice = this.slice): void {
    this.slice = slice;
    this.#stale = true;
    this.error = undefined;
    this.env.changes.notify();
  }

  /** The duty's work was undone, and perhaps the topology with it. */
  setBack(error: AmqpError): void {
    this.#stale = this.#setback = true;
    this.#note(error);
  }

  end(): void {
    this.#ended = true;
    this.env.changes.notify();
  }

  /** Whether its slice has a say in where a publish goes. */
  concerns(exchange: string, routingKey: string): boolean {
    const { exchanges, queues } = this.slice;
    return exchange === ''
      ? queues.some(({ id }) => id === routingKey)
      : exchanges.some(({ spec }) => spec.name === exchange);
  }

  /** Declares again beside the running duty, since something seems to have been deleted. Never rejects. */
  repair(scope: 'all' | 'routes'): Promise<unknown> {
    const { declared } = this;
    if (!this.current || !declared || this.#over || !this.duty.active) return Promise.resolve();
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

  get #over(): boolean {
    return this.#ended || this.link.ended;
  }

  get #hasWork(): boolean {
    return this.link.connection !== undefined && this.duty.active && (!this.current || this.duty.due);
  }

  async #run(): Promise<void> {
    const { changes } = this.env;
    for (;;) {
      await changes.until(() => this.#over || this.#hasWork);
      if (this.#over) return;
      const { connection } = this.link;
      if (connection === undefined) continue;
      if (this.#setback) {
        await this.#pause(connection);
        continue;
      }
      this.busy = true;
      await this.#step(connection).catch((error: unknown) => this.setBack(asAmqpError(error, 'PROTOCOL_ERROR')));
      this.busy = false;
      changes.notify();
    }
  }

  /** A new connection is a new chance, and the link has done the waiting for it. */
  async #pause(connection: DriverConnection): Promise<void> {
    this.#setback = false;
    if (this.#triedOn !== connection) return;
    const waitMs = this.#backoff.nextMs(this.error?.retryable === false);
    await this.env.changes.until(() => this.#over || this.link.connection !== connection || !this.error, waitMs);
  }

  async #step(connection: DriverConnection): Promise<void> {
    if (!this.current) {
      const { slice } = this;
      try {
        this.declared = await this.declarer.declare(connection, slice, this.declared, (types, problems) => {
          if (slice === this.slice) this.duty.beforeBinding?.(types, problems);
        });
      } finally {
        this.#triedOn = connection;
      }
      this.#stale = slice !== this.slice;
      if (this.#stale) return;
    }
    if (this.declared && this.duty.due && !this.#over) await this.duty.perform?.(this.declared);
    if (this.#setback) return;
    if (this.error && !isOfConnection(this.error)) this.env.log.info(this.duty.label, `Recovered ${this.duty.label}`);
    this.error = undefined;
    this.#backoff.succeeded();
  }

  #note(error: AmqpError): void {
    const isNews = error.message !== this.error?.message;
    if (isNews && !isOfConnection(error) && !this.#over) this.env.log.error(this.duty.label, error.message);
    this.error = error;
    this.env.changes.notify();
  }
}

/** The link logs these, once for all. */
function isOfConnection(error: AmqpError): boolean {
  return error.code === 'CONNECTION_LOST' || error.code === 'CLOSED';
}

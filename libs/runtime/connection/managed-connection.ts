import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents, Driver, DriverConnection } from '../../core/driver.js';
import { AmqpError, asAmqpError, messageOf } from '../../core/errors.js';
import type { Environment } from '../pipeline/environment.js';
import { Backoff } from '../support/backoff.js';
import { fetchCredentials, renewalDelayMs, type IssuedCredentials } from './credentials.js';

/** Keeps one connection up: the same loop makes the first attempt and every later one, rotating through the URLs. */
export class ManagedConnection {
  /** Why there is no connection. */
  error: AmqpError | undefined;
  /** The broker's reason for not reading. */
  blocked: string | undefined;
  /** How many times every URL has been tried in vain. */
  failedRounds = 0;
  reconnects = 0;
  everConnected = false;
  /** With `reconnect: false`, after the last attempt. */
  gaveUp = false;

  #connection: DriverConnection | undefined;
  #loop: Promise<void> | undefined;
  #target = 0;
  #nudged = false;
  readonly #closing = new AbortController();

  constructor(
    readonly role: 'publishing' | 'consuming',
    private readonly driver: Driver,
    private readonly targets: readonly ConnectOptions[],
    private readonly env: Environment,
  ) {}

  get connection(): DriverConnection | undefined {
    return this.#connection?.open ? this.#connection : undefined;
  }

  get started(): boolean {
    return this.#loop !== undefined;
  }

  /** No connection will come any more. */
  get ended(): boolean {
    return this.gaveUp || this.#closing.signal.aborted;
  }

  start(): void {
    if (!this.ended) this.#loop ??= this.#run();
  }

  /** Cuts a wait between attempts short: the other link has just found the broker. */
  nudge(): void {
    this.#nudged = this.connection === undefined;
    this.env.changes.notify();
  }

  /** A connection to the same broker that isn't supervised. The caller closes it. */
  async dialSpare(): Promise<DriverConnection> {
    return (await this.#dial('spare', { onBlocked: () => undefined })).connection;
  }

  /** Final. The broker gets `graceMs` to answer, unless it has stopped reading. A silent one never does. */
  async close(graceMs: number): Promise<void> {
    const connection = this.#connection;
    this.#closing.abort();
    this.env.changes.notify();
    const timer = setTimeout(() => connection?.destroy(), this.blocked === undefined ? graceMs : 0);
    await connection?.close();
    clearTimeout(timer);
    await this.#loop;
  }

  async #run(): Promise<void> {
    const { changes, options } = this.env;
    const backoff = new Backoff(this.env.backoff);
    while (!this.ended) {
      this.#nudged = false;
      const served = await this.#tryEveryTarget();
      if (served) backoff.succeeded(served.since);
      else this.failedRounds++;
      this.gaveUp = options.reconnect === false && !this.ended;
      changes.notify();
      const refused = !served && this.error?.retryable === false;
      await changes.until(() => this.ended || this.#nudged, backoff.nextMs(refused));
    }
  }

  /** Resolves when a connection has ended, or with `undefined` if none could be made. */
  async #tryEveryTarget(): Promise<{ since: number } | undefined> {
    let refusal: AmqpError | undefined;
    for (let left = this.targets.length; left > 0 && !this.ended; left--) {
      try {
        const { connection, lease } = await this.#dial(this.role, { onBlocked: (reason) => this.#onBlocked(reason) });
        const since = performance.now();
        await (this.ended ? connection.close() : this.#serve(connection, lease));
        return { since };
      } catch (thrown) {
        const error = asAmqpError(thrown, 'CONNECT_FAILED');
        // One node's refusal says more than the next one's silence.
        if (!error.retryable) refusal = error;
        const isNews = error.message !== this.error?.message && this.targets.length === 1;
        if (!this.ended && (isNews || this.failedRounds % 20 === 0)) this.#warn(`can't be opened: ${error.message}`);
        this.error = refusal ?? error;
        this.#target = (this.#target + 1) % this.targets.length;
      }
    }
    return undefined;
  }

  async #dial(purpose: string, events: ConnectionEvents) {
    const target = this.targets[this.#target];
    const { signal } = this.#closing;
    const { credentials } = this.env.options;
    const lease = credentials && (await fetchCredentials(credentials, target.connectTimeoutMs, signal));
    const options = {
      ...target,
      username: lease?.username ?? target.username,
      password: lease?.password ?? target.password,
      connectionName: `${target.connectionName} (${purpose})`,
      signal,
    };
    return { connection: await this.driver.connect(options, events), lease };
  }

  async #serve(connection: DriverConnection, lease: IssuedCredentials | undefined): Promise<void> {
    const { changes, log } = this.env;
    const { label } = this.targets[this.#target].endpoint;
    log.info(
      `the ${this.role} connection`,
      `${this.everConnected ? 'Reconnected' : 'Connected'} to ${label} for ${this.role}`,
    );
    if (this.everConnected) this.reconnects++;
    this.everConnected = true;
    this.#connection = connection;
    this.error = undefined;
    changes.notify();
    if (lease) void this.#keepAuthorized(connection, lease);

    const error = await connection.closed;
    this.#connection = this.blocked = undefined;
    if (this.ended) return;
    this.error = error ?? new AmqpError('CONNECTION_LOST', 'The connection was closed to renew its credentials');
    this.#warn(`ended: ${this.error.message}`);
    // That node may be the one that died, and a dead host can take the whole connect timeout to say so.
    if (error) this.#target = (this.#target + 1) % this.targets.length;
  }

  async #keepAuthorized(connection: DriverConnection, first: IssuedCredentials): Promise<void> {
    const { changes, options } = this.env;
    const over = () => this.ended || !connection.open;
    let lease = first;
    while (options.credentials && lease.expiresAtMs !== undefined) {
      if (await changes.until(over, renewalDelayMs(lease.expiresAtMs))) return;
      try {
        const next = await fetchCredentials(
          options.credentials,
          this.targets[0].connectTimeoutMs,
          this.#closing.signal,
        );
        // A live connection can change its secret, but not its user.
        if (next.username !== lease.username || !connection.refreshCredentials) return await connection.close();
        if (next.password !== lease.password) await connection.refreshCredentials(next.password);
        lease = next;
      } catch (error) {
        if (!over()) this.#warn(`couldn't refresh its credentials: ${messageOf(error)}`);
      }
      // RabbitMQ leaves an expired connection open and refuses all that it tries.
      if ((lease.expiresAtMs ?? Infinity) <= Date.now()) return connection.close();
    }
  }

  #onBlocked(reason: string | undefined): void {
    this.blocked = reason;
    if (reason === undefined) this.env.log.info(`the ${this.role} connection`, 'The broker takes messages again');
    else this.#warn(`is blocked by the broker: ${reason}. Publishes wait until their deadline`);
    this.env.changes.notify();
  }

  #warn(what: string): void {
    this.env.log.warn(`the ${this.role} connection`, `The ${this.role} connection ${what}`);
  }
}

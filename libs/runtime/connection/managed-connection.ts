import type { ConnectOptions } from '../../core/connect-options.js';
import type { ConnectionEvents, Driver, DriverConnection } from '../../core/driver.js';
import { AmqpError, asAmqpError } from '../../core/errors.js';
import type { ConnectionRole } from '../events/events.js';
import type { Environment } from '../pipeline/environment.js';
import { onAbort } from '../support/abort.js';
import { inCleanContext } from '../support/async-context.js';
import { Backoff } from '../support/backoff.js';
import { fetchCredentials, renewalDelayMs, type IssuedCredentials } from './credentials.js';

/** Keeps one connection up: the same loop makes the first attempt and every later one, rotating through the URLs. */
export class ManagedConnection {
  /** Why there is no connection. */
  error: AmqpError | undefined;
  /** The broker's reason for not reading. */
  blocked: string | undefined;
  /** How many rounds through all the URLs have failed. */
  failedRounds = 0;
  everConnected = false;
  /** What the latest connection said of its broker. */
  system: string | undefined;
  /** With `reconnect: false`, after the last attempt. */
  gaveUp = false;

  #connection: DriverConnection | undefined;
  #loop: Promise<void> | undefined;
  #target = 0;
  #retryNow = false;
  readonly #closing = new AbortController();

  constructor(
    readonly role: ConnectionRole,
    private readonly driver: Driver,
    private readonly targets: readonly ConnectOptions[],
    private readonly env: Environment,
  ) {}

  /** The open connection, if there is one. */
  get current(): DriverConnection | undefined {
    return this.#connection?.open ? this.#connection : undefined;
  }

  /** The node that it is connected to, or tries next. It has no secret in it. */
  get broker(): string {
    return this.targets[this.#target].endpoint.label;
  }

  get started(): boolean {
    return this.#loop !== undefined;
  }

  /** No connection will come any more. */
  get ended(): boolean {
    return this.gaveUp || this.#closing.signal.aborted;
  }

  start(): void {
    if (!this.ended) this.#loop ??= inCleanContext(() => this.#run());
  }

  /** Cuts a wait between attempts short: the other connection has just found the broker. */
  retryNow(): void {
    this.#retryNow = this.current === undefined;
    this.env.changes.notify();
  }

  /** A connection to the same broker that isn't supervised. The caller closes it, and `close` drops it. */
  async dialSpare(): Promise<DriverConnection> {
    const { connection } = await this.#dial('spare', () => undefined);
    const { signal } = this.#closing;
    if (signal.aborted) connection.destroy();
    else void connection.closed.then(onAbort(signal, () => connection.destroy()));
    return connection;
  }

  /** Closes for good. Waits up to `graceMs` for the broker's answer, and not at all while the broker blocks us. */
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
      this.#retryNow = false;
      const served = await this.#tryEveryTarget();
      if (served) backoff.succeeded(served.since);
      else this.failedRounds++;
      this.gaveUp = options.reconnect === false && !this.ended;
      changes.notify();
      const refused = !served && this.error?.retryable === false;
      await changes.until(() => this.ended || this.#retryNow, backoff.nextMs(refused));
    }
  }

  /** Resolves when a connection has ended, or with `undefined` if none could be made. */
  async #tryEveryTarget(): Promise<{ since: number } | undefined> {
    let refusal: AmqpError | undefined;
    for (let left = this.targets.length; left > 0 && !this.ended; left--) {
      try {
        const { connection, credentials } = await this.#dial(this.role, (reason) => this.#onBlocked(reason));
        const since = performance.now();
        await (this.ended ? connection.close() : this.#serve(connection, credentials));
        return { since };
      } catch (thrown) {
        const error = asAmqpError(thrown, 'CONNECT_FAILED');
        // A refusal by one node explains more than a timeout at the next, so it stays the reported error.
        if (!error.retryable) refusal = error;
        const isNews = error.message !== this.error?.message && this.targets.length === 1;
        if (!this.ended && (isNews || this.failedRounds % 20 === 0))
          this.env.events.emit('connectFailed', this.role, error);
        this.error = refusal ?? error;
        this.#target = (this.#target + 1) % this.targets.length;
      }
    }
    return undefined;
  }

  async #dial(purpose: ConnectOptions['purpose'], onBlocked: ConnectionEvents['onBlocked']) {
    const target = this.targets[this.#target];
    const { signal } = this.#closing;
    const provider = this.env.options.credentials;
    const credentials = provider && (await fetchCredentials(provider, target.connectTimeoutMs, signal));
    const options = {
      ...target,
      username: credentials?.username ?? target.username,
      password: credentials?.password ?? target.password,
      connectionName: `${target.connectionName} (${purpose})`,
      purpose,
      signal,
    };
    return { connection: await this.driver.connect(options, { onBlocked }), credentials };
  }

  async #serve(connection: DriverConnection, credentials: IssuedCredentials | undefined): Promise<void> {
    const { changes, events } = this.env;
    events.emit('connected', this.role, this.targets[this.#target].endpoint.label, this.everConnected);
    this.everConnected = true;
    this.system = connection.system;
    this.#connection = connection;
    this.error = undefined;
    changes.notify();
    if (credentials) void this.#keepAuthorized(connection, credentials);

    const error = await connection.closed;
    this.#connection = this.blocked = undefined;
    if (this.ended) return;
    this.error = error ?? new AmqpError('CONNECTION_LOST', 'The connection was closed to renew its credentials');
    events.emit('disconnected', this.role, this.error);
    // That node may be the one that died, and a dead host can take the whole connect timeout to say so.
    if (error) this.#target = (this.#target + 1) % this.targets.length;
  }

  async #keepAuthorized(connection: DriverConnection, first: IssuedCredentials): Promise<void> {
    const { changes, options } = this.env;
    const over = () => this.ended || !connection.open;
    let credentials = first;
    while (options.credentials && credentials.expiresAtMs !== undefined) {
      if (await changes.until(over, renewalDelayMs(credentials.expiresAtMs))) return;
      try {
        const { connectTimeoutMs } = this.targets[0];
        const next = await fetchCredentials(options.credentials, connectTimeoutMs, this.#closing.signal);
        // A live connection can change its secret, but not its user.
        if (next.username !== credentials.username || !connection.refreshCredentials) return await connection.close();
        if (next.password !== credentials.password) await connection.refreshCredentials(next.password);
        credentials = next;
      } catch (error) {
        if (!over()) this.env.events.emit('credentialsFailed', this.role, error);
      }
      // RabbitMQ leaves an expired connection open and refuses all that it tries.
      if ((credentials.expiresAtMs ?? Infinity) <= Date.now()) return connection.close();
    }
  }

  #onBlocked(reason: string | undefined): void {
    this.blocked = reason;
    this.env.events.emit('blocked', this.role, reason);
    this.env.changes.notify();
  }
}

/** What is wrong with the connection, as the end of a sentence. */
export function troubleOf({ blocked, current, error }: ManagedConnection): string {
  if (blocked !== undefined) return ` while the broker blocked publishing (${blocked})`;
  return current ? '' : ` while there was no connection${error ? ` (${error.message})` : ''}`;
}

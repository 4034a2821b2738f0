/** The options of the built-in transport that act on each attempt to connect. */
import type { ConnectOptions, TlsOptions } from '../../core/connect-options.js';
import { resolveConnectOptions } from '../../core/connection-settings.js';
import type { ConnectionEvents, DriverConnection } from '../../core/driver.js';
import { AmqpError, asAmqpError, messageOf } from '../../core/errors.js';
import { within, type RuntimeOptions } from '../../runtime/index.js';
import { urlOf } from './built-in-urls.js';
import type { BuiltInSocketOptions } from './socket-options.js';

/** Stands for the URLs of `findServers` in the options, and so in the log. Nothing connects to it. */
export function foundServersUrl(encrypted: boolean): string {
  return `${encrypted ? 'amqps' : 'amqp'}://findServers`;
}

export interface Dialing {
  readonly findServers?: BuiltInSocketOptions['findServers'];
  /** For those of the URLs that are encrypted. */
  readonly tls?: TlsOptions;
  /** From this long after the first attempt, a failure is final, unless there has been a connection. */
  readonly giveUpAfterMs?: number;
}

type Connect = (target: ConnectOptions, events: ConnectionEvents) => Promise<DriverConnection>;

export function withDialing(connect: Connect, dialing: Dialing, options: RuntimeOptions, schemes: readonly string[]) {
  const { findServers, tls, giveUpAfterMs } = dialing;
  if (tls) connect = withTls(connect, tls);
  if (findServers) connect = toFoundServers(connect, findServers, options, schemes);
  return giveUpAfterMs === undefined ? connect : givingUp(connect, giveUpAfterMs);
}

function withTls(connect: Connect, tls: TlsOptions): Connect {
  return (target, events) => connect({ ...target, tls: { ...target.tls, ...tls } }, events);
}

function toFoundServers(
  connect: Connect,
  findServers: NonNullable<Dialing['findServers']>,
  options: RuntimeOptions,
  schemes: readonly string[],
): Connect {
  async function find({ connectTimeoutMs, signal }: ConnectOptions): Promise<ConnectOptions[]> {
    try {
      const late = () => new Error(`no answer in ${connectTimeoutMs} ms`);
      const urls = [await within(Promise.resolve().then(findServers), connectTimeoutMs, signal, late)].flat();
      if (urls.length === 0) throw new Error('it found none');
      return resolveConnectOptions(urls.map(urlOf), options, schemes);
    } catch (error) {
      throw new AmqpError('CONNECT_FAILED', `socketOptions.findServers failed: ${messageOf(error)}`);
    }
  }

  return async (attempt, events) => {
    const { connectionName, limits, signal, username, password } = attempt;
    const kept = { connectionName, limits, signal, ...(options.credentials && { username, password }) };
    let failure: unknown;
    for (const target of await find(attempt)) {
      try {
        return await connect({ ...target, ...kept }, events);
      } catch (error) {
        failure = error;
      }
    }
    throw failure;
  };
}

function givingUp(connect: Connect, afterMs: number): Connect {
  let giveUpAt: number | undefined;
  return async (target, events) => {
    giveUpAt ??= performance.now() + afterMs;
    try {
      const connection = await connect(target, events);
      giveUpAt = Infinity;
      return connection;
    } catch (thrown) {
      const cause = asAmqpError(thrown, 'CONNECT_FAILED');
      if (!cause.retryable || performance.now() < giveUpAt) throw cause;
      const message = `Gave up after maxConnectionAttempts: ${cause.message}`;
      throw new AmqpError(cause.code, message, { cause, retryable: false });
    }
  };
}

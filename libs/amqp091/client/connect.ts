import { connectionSettingsShape, resolveConnectOptions } from '../../core/connection-settings.js';
import { AmqpError } from '../../core/errors.js';
import { MIB } from '../../core/message.js';
import { callback, convert, integer, object, optional, parse, timeoutMs } from '../../core/schema.js';
import { AMQP_SCHEMES } from '../../core/url.js';
import { CALL_TIMEOUT_MS, openSession } from '../open-session.js';
import { Connection } from './connection.js';
import type { ClientOptions } from './types.js';

const abortSignal = convert('an AbortSignal', (value) =>
  typeof (value as Partial<AbortSignal>).addEventListener === 'function' ? (value as AbortSignal) : undefined,
);

const clientOptions = object<ClientOptions>(
  {
    ...connectionSettingsShape,
    timeoutMs: optional(timeoutMs),
    maxBufferedBytes: optional(integer(MIB)),
    // A `Map` holds at most 2^24 entries.
    maxUnconfirmed: optional(integer(1, 2 ** 23)),
    onBlocked: optional(callback()),
    signal: optional(abortSignal),
  },
  { ca: 'put it in tls', cert: 'put it in tls', key: 'put it in tls', noDelay: 'it is always on' },
);

/**
 * Connects to an AMQP 0-9-1 broker. Several URLs, in an array or separated by commas, are tried once each, in order.
 * Rejects with `CONFIG_INVALID`, `AUTH_FAILED`, `ACCESS_REFUSED` (the vhost), `PROTOCOL_ERROR` or `CONNECT_FAILED`.
 */
export async function connect(url: string | readonly string[], options: ClientOptions = {}): Promise<Connection> {
  const settings = parse(clientOptions, options, 'Cannot connect with these options');
  const { timeoutMs = CALL_TIMEOUT_MS, maxBufferedBytes = 64 * MIB, maxUnconfirmed = 500_000 } = settings;
  const sessionOptions = { timeouts: { callMs: timeoutMs, closeMs: timeoutMs }, onBlocked: settings.onBlocked };

  let failure: unknown;
  for (const target of resolveConnectOptions(url, settings, AMQP_SCHEMES)) {
    try {
      const session = await openSession({ ...target, signal: settings.signal }, sessionOptions);
      return new Connection(session, { maxBufferedBytes, maxUnconfirmed });
    } catch (error) {
      failure = error;
      if (!(error instanceof AmqpError) || error.code !== 'CONNECT_FAILED' || settings.signal?.aborted) break;
    }
  }
  throw failure;
}

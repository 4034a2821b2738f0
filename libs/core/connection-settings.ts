import { constants } from 'node:buffer';
import type { Agent } from 'node:http';
import { hostname } from 'node:os';
import type { ConnectionSettings, ConnectOptions, TlsOptions, WebSocketOptions } from './connect-options.js';
import { AmqpError } from './errors.js';
import { DEFAULT_LIMITS, MIB, type Limits } from './message.js';
import {
  boolean,
  callback,
  convert,
  integer,
  object,
  oneOf,
  optional,
  record,
  secret,
  table,
  text,
  timeoutMs,
  type Schema,
  type Shape,
} from './schema.js';
import { MECHANISMS, MIN_FRAME_MAX, parseUrl, secureSchemeFor, splitUrls, withVhost } from './url.js';

const DEFAULT_CONNECT_TIMEOUT_MS = 10_000;

/** For what Node checks in depth itself. The value may be key material, so only its type is ever shown. */
function opaque<T>(expected: string, ...types: string[]): Schema<T | undefined> {
  const read = (value: unknown) => (types.includes(typeof value) ? (value as T) : undefined);
  return optional(convert(expected, read, (value) => `a ${typeof value}`));
}

const pem = <T>() => opaque<T>('a string, a Buffer or an array of them', 'string', 'object');
const tlsVersion = optional(oneOf('TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'));

/** Not a `Shape`, since Node's list grows with its versions and holds options that only a server reads. */
export const tlsShape: Partial<Shape<TlsOptions>> = {
  ca: pem(),
  cert: pem(),
  key: pem(),
  pfx: pem(),
  crl: pem(),
  passphrase: optional(secret),
  servername: optional(text),
  rejectUnauthorized: optional(boolean),
  checkServerIdentity: optional(callback()),
  secureContext: opaque('a secure context', 'object'),
  minVersion: tlsVersion,
  maxVersion: tlsVersion,
  ciphers: optional(text),
  sigalgs: optional(text),
  ecdhCurve: optional(text),
  minDHSize: optional(integer(1)),
  secureOptions: optional(integer(0)),
  secureProtocol: optional(text),
  allowPartialTrustChain: optional(boolean),
  ALPNProtocols: opaque('an array or a Buffer', 'object'),
  session: opaque('a Buffer', 'object'),
  pskCallback: optional(callback()),
  lookup: optional(callback()),
  enableTrace: optional(boolean),
};

const agent = convert(
  'an http.Agent',
  (value) => (typeof (value as { addRequest?: unknown }).addRequest === 'function' ? (value as Agent) : undefined),
  (value) => (typeof value === 'object' ? 'another object' : `a ${typeof value}`),
);

const webSocketShape: Shape<WebSocketOptions> = { headers: optional(record(secret)), agent: optional(agent) };

const limitsShape: Shape<Partial<Limits>> = {
  maxOutboundBodyBytes: optional(integer(1, constants.MAX_LENGTH)),
  maxInboundBodyBytes: optional(integer(1, constants.MAX_LENGTH)),
  maxHeaderBytes: optional(integer(64, 1024 * MIB)),
  // Tables are read by recursion, so the stack bounds this.
  maxNesting: optional(integer(1, 1000)),
};

const frameMax: Schema<number> = (value, path, problems) =>
  value === 0 || value === '0' ? 0 : integer(MIN_FRAME_MAX, 2 ** 32 - 1)(value, path, problems);

const vhost = convert('a string of at most 255 bytes', (value) =>
  typeof value === 'string' && Buffer.byteLength(value) <= 255 ? value : undefined,
);

export const connectionSettingsShape: Shape<ConnectionSettings> = {
  username: optional(text),
  password: optional(secret),
  vhost: optional(vhost),
  mechanism: optional(oneOf(...MECHANISMS)),
  tls: optional(object(tlsShape as Shape<TlsOptions>)),
  webSocket: optional(object(webSocketShape)),
  heartbeatSeconds: optional(integer(0, 65_535)),
  connectTimeoutMs: optional(timeoutMs),
  connectionName: optional(text),
  clientProperties: optional(table),
  frameMax: optional(frameMax),
  channelMax: optional(integer(0, 65_535)),
  limits: optional(object(limitsShape)),
};

/**
 * One `ConnectOptions` for each URL, with the defaults applied. A string may hold several URLs, separated by commas.
 * `settings` must have passed `connectionSettingsShape`. Throws `CONFIG_INVALID`.
 */
export function resolveConnectOptions(
  url: string | readonly string[],
  settings: ConnectionSettings,
  schemes: readonly string[],
): ConnectOptions[] {
  const given: unknown[] = [url].flat();
  if (given.length === 0 || !given.every((entry) => typeof entry === 'string')) {
    throw new AmqpError(
      'CONFIG_INVALID',
      `url must be a string such as ${schemes[0]}://localhost, or an array of them`,
    );
  }
  const urls = given.flatMap(splitUrls);
  return urls.map((entry, index) => resolveOne(entry, urls.length > 1 ? `url[${index}]` : 'url', settings, schemes));
}

function resolveOne(
  text: string,
  subject: string,
  settings: ConnectionSettings,
  schemes: readonly string[],
): ConnectOptions {
  const url = parseUrl(text, subject);
  const { scheme, secure } = url.endpoint;
  if (!schemes.includes(scheme)) {
    const served = new Intl.ListFormat('en-GB').format(schemes.map((name) => `${name}://`));
    throw new AmqpError('CONFIG_INVALID', `${subject} starts with ${scheme}://, but this driver serves ${served}`);
  }
  if (settings.tls !== undefined && !secure) {
    throw new AmqpError(
      'CONFIG_INVALID',
      `tls is set, but ${subject} starts with ${scheme}://, which is not encrypted; use a TLS scheme such as ${secureSchemeFor(url.endpoint)}://`,
    );
  }
  return {
    endpoint: withVhost(url.endpoint, settings.vhost ?? url.endpoint.vhost),
    username: settings.username ?? url.username ?? 'guest',
    password: settings.password ?? url.password ?? 'guest',
    mechanism: settings.mechanism ?? url.mechanism ?? 'PLAIN',
    tls: { ...url.tls, ...settings.tls },
    tlsFiles: url.tlsFiles,
    webSocket: settings.webSocket,
    heartbeatSeconds: settings.heartbeatSeconds ?? url.heartbeatSeconds,
    connectTimeoutMs: settings.connectTimeoutMs ?? url.connectTimeoutMs ?? DEFAULT_CONNECT_TIMEOUT_MS,
    connectionName: settings.connectionName ?? `${hostname()}:${process.pid}`,
    clientProperties: settings.clientProperties ?? {},
    // 0 asks for no limit of our own, which leaves the broker's.
    frameMax: (settings.frameMax ?? url.frameMax) || undefined,
    channelMax: (settings.channelMax ?? url.channelMax) || undefined,
    limits: { ...DEFAULT_LIMITS, ...settings.limits },
  };
}

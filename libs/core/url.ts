/**
 * The one parser of broker URLs (https://www.rabbitmq.com/docs/uri-spec). In a malformed URL any part may be a piece of
 * the password, so a problem describes the URL and never quotes it.
 */
import { isIPv6 } from 'node:net';
import type { ConnectOptions, Endpoint, Mechanism, TlsOptions } from './connect-options.js';
import { AmqpError } from './errors.js';
import { MAX_TIMER_MS, suggest } from './schema.js';

const SCHEMES: Readonly<Record<string, { port: number; secure: boolean; webSocket?: true }>> = {
  amqp: { port: 5672, secure: false },
  amqps: { port: 5671, secure: true },
  ws: { port: 80, secure: false, webSocket: true },
  wss: { port: 443, secure: true, webSocket: true },
  'rabbitmq-stream': { port: 5552, secure: false },
  'rabbitmq-stream+tls': { port: 5551, secure: true },
};

/** Those that carry AMQP 0-9-1 and 1.0. */
export const AMQP_SCHEMES: readonly string[] = ['amqp', 'amqps', 'ws', 'wss'];

export const MECHANISMS: readonly Mechanism[] = ['PLAIN', 'AMQPLAIN', 'EXTERNAL', 'ANONYMOUS', 'SCRAM-SHA-256'];

/** The smallest `frame_max` that AMQP 0-9-1 allows. */
export const MIN_FRAME_MAX = 4096;

/** What a URL says. Holds secrets. */
export interface ParsedUrl {
  endpoint: Endpoint;
  username?: string;
  password?: string;
  mechanism?: Mechanism;
  heartbeatSeconds?: number;
  connectTimeoutMs?: number;
  frameMax?: number;
  channelMax?: number;
  tls: TlsOptions;
  tlsFiles: { -readonly [K in keyof ConnectOptions['tlsFiles']]: string };
}

class UrlProblem extends Error {}

type Parameter = (url: ParsedUrl, value: string, key: string) => void;

const frameMax: Parameter = (url, value, key) => {
  url.frameMax = value === '0' ? 0 : wholeNumber(value, key, MIN_FRAME_MAX, 2 ** 32 - 1);
};
const channelMax: Parameter = (url, value, key) => (url.channelMax = wholeNumber(value, key, 0, 65_535));

const TLS_PARAMETERS: Readonly<Record<string, Parameter>> = {
  cacertfile: (url, value) => (url.tlsFiles.ca = value),
  certfile: (url, value) => (url.tlsFiles.cert = value),
  keyfile: (url, value) => (url.tlsFiles.key = value),
  password: (url, value) => (url.tls.passphrase = value),
  verify: (url, value, key) => {
    url.tls.rejectUnauthorized = choice(value, key, ['verify_peer', 'verify_none']) === 'verify_peer';
  },
  server_name_indication: (url, value) => (url.tls.servername = value === 'disable' ? '' : value),
  // Common in RabbitMQ's own URLs, though it means something only to a server.
  fail_if_no_peer_cert: (_url, value, key) => choice(value, key, ['true', 'false']),
};

const PARAMETERS: Readonly<Record<string, Parameter>> = {
  heartbeat: (url, value, key) => (url.heartbeatSeconds = wholeNumber(value, key, 0, 65_535)),
  connection_timeout: (url, value, key) => (url.connectTimeoutMs = wholeNumber(value, key, 1, MAX_TIMER_MS)),
  channel_max: channelMax,
  frame_max: frameMax,
  // May be repeated, in order of preference.
  auth_mechanism: (url, value, key) => {
    const mechanism = choice(value, key, MECHANISMS);
    url.mechanism ??= mechanism;
  },
  ...TLS_PARAMETERS,
  channelMax,
  frameMax,
};

/** A WebSocket's path belongs to HTTP, so its vhost is a parameter. */
const WEB_SOCKET_PARAMETERS: Readonly<Record<string, Parameter>> = {
  ...PARAMETERS,
  vhost: (url, value) => (url.endpoint = withVhost(url.endpoint, checkVhost(value))),
};

/** Splits only at a comma that a scheme follows, so that a password may hold commas. */
export function splitUrls(urls: string): string[] {
  return urls.split(/,(?=\s*[a-z][a-z\d+-]*:\/\/)/i);
}

/** Throws `CONFIG_INVALID`, with a message that starts with `subject`. */
export function parseUrl(url: string, subject = 'url'): ParsedUrl {
  try {
    return readUrl(url.trim());
  } catch (error) {
    if (!(error instanceof UrlProblem)) throw error;
    throw new AmqpError('CONFIG_INVALID', `${subject} ${error.message}`);
  }
}

/** The endpoint with another vhost, and a label to match. */
export function withVhost(endpoint: Omit<Endpoint, 'vhost' | 'label'>, vhost: string): Endpoint {
  const { scheme, secure, host, port, path } = endpoint;
  const origin = `${scheme}://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const separator = path === undefined ? '/' : '?vhost=';
  const suffix = vhost === '/' ? '' : separator + encodeURIComponent(Buffer.from(vhost).toString());
  const label = origin + (path ?? '') + suffix;
  return { scheme, secure, host, port, ...(path !== undefined && { path }), vhost, label };
}

export function isWebSocketUrl(url: string): boolean {
  return /^\s*wss?:/i.test(url);
}

export function secureSchemeFor({ path }: Endpoint): string {
  return path === undefined ? 'amqps' : 'wss';
}

function readUrl(text: string): ParsedUrl {
  const [, written = '', rest = ''] = /^([^:]*):\/\/(.*)$/s.exec(text) ?? [];
  const scheme = written.toLowerCase();
  if (!Object.hasOwn(SCHEMES, scheme)) {
    throw new UrlProblem(`must start with one of ${Object.keys(SCHEMES).join('://, ')}://`);
  }

  const at = rest.lastIndexOf('@');
  const credentials = at < 0 ? {} : readCredentials(rest.slice(0, at));
  const [location, query = ''] = cut(rest.slice(at + 1), '?');
  if (rest.includes('#')) throw new UrlProblem('holds a "#"; write it as %23');
  const [authority, path = ''] = cut(location, '/');
  const { secure, port, webSocket } = SCHEMES[scheme];
  const server = { scheme, secure, ...readAuthority(authority, port) };
  const endpoint = webSocket ? withVhost({ ...server, path: readPath(path) }, '/') : withVhost(server, readVhost(path));

  const url: ParsedUrl = { endpoint, ...credentials, tls: {}, tlsFiles: {} };
  readQuery(url, query);
  return url;
}

function readCredentials(userinfo: string): { username: string; password?: string } {
  if (/[/?#]/.test(userinfo)) {
    throw new UrlProblem(
      'is ambiguous: a "/", "?" or "#" comes before its last "@". Percent-encode them (%2F, %3F, %23, and %40 for "@"), ' +
        'or use the username and password options, which are never decoded',
    );
  }
  const [username, password] = cut(userinfo, ':');
  return { username: decode(username, 'user name'), password: password && decode(password, 'password') };
}

function readAuthority(authority: string, defaultPort: number): { host: string; port: number } {
  const [, ipv6, name, port] = /^(?:\[([^\]]*)\]|([\p{L}\p{N}_.-]+))(?::(.*))?$/su.exec(authority) ?? [];
  const host = ipv6?.replace('%25', '%') ?? name;
  if (host === undefined || (ipv6 !== undefined && !isIPv6(host))) {
    throw new UrlProblem(
      'has no valid host; write an IPv6 address in brackets, and a whole URL for each of several hosts',
    );
  }
  return { host, port: port ? wholeNumber(port, 'port', 1, 65_535) : defaultPort };
}

/** A lone trailing slash means the default vhost. By the specification it is the empty one, which nobody intends. */
function readVhost(path: string): string {
  if (path === '' || path === '/') return '/';
  if (path.includes('/')) throw new UrlProblem('has a "/" in its vhost; write it as %2F');
  return checkVhost(decode(path, 'vhost'));
}

function checkVhost(vhost: string): string {
  if (Buffer.byteLength(vhost) > 255) throw new UrlProblem('has a vhost longer than 255 bytes');
  return vhost;
}

/** RFC 3986, section 3.3. */
function readPath(path: string): string {
  if (/[^\w.~!$&'()*+,;=:%/-]/.test(path))
    throw new UrlProblem('has a character in its path that needs percent-encoding');
  return path && `/${path}`;
}

function readQuery(url: ParsedUrl, query: string): void {
  const holdsSecret = /(^|&)password=/.test(query);
  const parameters = url.endpoint.path === undefined ? PARAMETERS : WEB_SOCKET_PARAMETERS;
  for (const pair of query.split('&').filter(Boolean)) {
    const [key, value] = cut(pair, '=');
    if (!Object.hasOwn(parameters, key)) {
      const name = !holdsSecret && value !== undefined && /^\w{1,32}$/.test(key) ? ` ${key}` : '';
      throw new UrlProblem(`has an unknown query parameter${name}; ${suggest(key, Object.keys(parameters))}`);
    }
    if (!value) throw new UrlProblem(`has no value for ${key}`);
    if (Object.hasOwn(TLS_PARAMETERS, key) && !url.endpoint.secure) {
      throw new UrlProblem(`sets ${key}, which needs a TLS scheme such as ${secureSchemeFor(url.endpoint)}://`);
    }
    parameters[key](url, decode(value, key), key);
  }
}

function cut(text: string, separator: string): [string, string?] {
  const index = text.indexOf(separator);
  return index < 0 ? [text] : [text.slice(0, index), text.slice(index + 1)];
}

function decode(text: string, part: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    throw new UrlProblem(`has broken percent-encoding in its ${part}; write a literal "%" as %25`);
  }
}

/** Hexadecimal too, as in amqplib's `frameMax=0x2000`. */
function wholeNumber(text: string, part: string, min: number, max: number): number {
  const number = /^(\d+|0x[\da-f]+)$/i.test(text) ? Number(text) : NaN;
  if (number >= min && number <= max) return number;
  throw new UrlProblem(`needs a whole number from ${min} to ${max} as its ${part}`);
}

function choice<T extends string>(text: string, key: string, choices: readonly T[]): T {
  const chosen = choices.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
  if (chosen === undefined) throw new UrlProblem(`needs one of ${choices.join(', ')} as its ${key}`);
  return chosen;
}

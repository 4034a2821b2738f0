/** The options of Nest's built-in RMQ transport, and what each means here. */
import type { TlsOptions } from '../../core/connect-options.js';
import { connectionSettingsShape } from '../../core/connection-settings.js';
import type { FieldTable } from '../../core/field-value.js';
import {
  array,
  boolean,
  convert,
  either,
  integer,
  object,
  optional,
  secret,
  table,
  text,
  type Schema,
  type Shape,
} from '../../core/schema.js';
import { shortText, withoutUnset, type QueueOptions, type RuntimeOptions } from '../../runtime/index.js';

export interface BuiltInUrl {
  protocol?: string;
  hostname?: string;
  port?: number;
  username?: string;
  password?: string;
  locale?: string;
  frameMax?: number;
  heartbeat?: number;
  vhost?: string;
}

export interface BuiltInQueueOptions {
  durable?: boolean;
  exclusive?: boolean;
  autoDelete?: boolean;
  arguments?: FieldTable;
  messageTtl?: number;
  expires?: number;
  deadLetterExchange?: string;
  deadLetterRoutingKey?: string;
  maxLength?: number;
  maxPriority?: number;
  overflow?: string;
  queueMode?: string;
  noAssert?: boolean;
}

export interface BuiltInSocketOptions {
  heartbeatIntervalInSeconds?: number;
  reconnectTimeInSeconds?: number;
  connectionOptions?: TlsOptions & {
    timeout?: number;
    clientProperties?: FieldTable;
    noDelay?: boolean;
    keepAlive?: boolean;
    keepAliveDelay?: number;
  };
}

/** Accepted so that a service can switch by changing its bootstrap alone. Where we have an option for the same thing, ours wins. */
export interface BuiltInOptions {
  urls?: readonly (string | BuiltInUrl)[];
  queueOptions?: BuiltInQueueOptions;
  /** 0 means the default of 32, since an unlimited prefetch has no bound on memory. */
  prefetchCount?: number;
  /** Makes no difference: the channel has one consumer. */
  isGlobalPrefetchCount?: boolean;
  socketOptions?: BuiltInSocketOptions;
  /** `false` leaves the ack of an event to its handler. Otherwise it is acked when the handler has finished. */
  noAck?: boolean;
  /** Declare nothing, as with `topology.mode: 'skip'`. */
  noAssert?: boolean;
  persistent?: boolean;
  headers?: FieldTable;
  exchangeType?: string;
  exchangeArguments?: FieldTable;
  maxMessageSize?: number;
  /** Only -1. */
  maxConnectionAttempts?: number;
  /** Only direct reply-to. */
  replyQueue?: string;
  /** Makes no difference: a failed event is always retried and parked. */
  nackOnInternalError?: boolean;
  /** Makes no difference: closing always drains. */
  gracefulShutdown?: boolean;
  gracePeriod?: number;
}

const builtInUrl = object<BuiltInUrl>({
  protocol: optional(text),
  hostname: optional(text),
  port: optional(integer(1, 65_535)),
  username: optional(secret),
  password: optional(secret),
  locale: optional(text),
  frameMax: optional(integer(0)),
  heartbeat: optional(integer(0)),
  vhost: optional(text),
});

const queueOptions = object<BuiltInQueueOptions>({
  durable: optional(boolean),
  exclusive: optional(boolean),
  autoDelete: optional(boolean),
  arguments: optional(table),
  messageTtl: optional(integer(0)),
  expires: optional(integer(1)),
  deadLetterExchange: optional(shortText),
  deadLetterRoutingKey: optional(shortText),
  maxLength: optional(integer(0)),
  maxPriority: optional(integer(1, 255)),
  overflow: optional(text),
  queueMode: optional(text),
  noAssert: optional(boolean),
});

/** What isn't one of the socket's own options must be a TLS option. */
const connectionOptions: Schema<BuiltInSocketOptions['connectionOptions']> = (value, path, problems) => {
  const { timeout, clientProperties, credentials, ...rest } = table(value, path, problems) ?? {};
  const { noDelay: _noDelay, keepAlive: _keepAlive, keepAliveDelay: _keepAliveDelay, ...tls } = rest;
  if (credentials !== undefined)
    problems.push(`${path}.credentials is not an option; use username and password, credentials or mechanism`);
  return {
    ...connectionSettingsShape.tls(tls, path, problems),
    timeout: optional(integer(1))(timeout, `${path}.timeout`, problems),
    clientProperties: optional(table)(clientProperties, `${path}.clientProperties`, problems),
  };
};

function only<T>(allowed: T, instead: string): Schema<T | undefined> {
  const read = (value: unknown) => (String(value) === String(allowed) ? allowed : undefined);
  return optional(convert(`${String(allowed)} or unset (${instead})`, read));
}

export const builtInShape: Shape<BuiltInOptions> = {
  urls: optional(array(either<string | BuiltInUrl>((value) => (typeof value === 'object' ? builtInUrl : secret)))),
  queueOptions: optional(queueOptions),
  prefetchCount: optional(integer(0, 65_535)),
  isGlobalPrefetchCount: optional(boolean),
  socketOptions: optional(
    object<BuiltInSocketOptions>(
      {
        heartbeatIntervalInSeconds: optional(integer(0, 65_535)),
        reconnectTimeInSeconds: optional(integer(0, 86_400)),
        connectionOptions: optional(connectionOptions),
      },
      { findServers: 'list the servers in url', clientProperties: 'write clientProperties beside url' },
    ),
  ),
  noAck: optional(boolean),
  noAssert: optional(boolean),
  persistent: optional(boolean),
  headers: optional(table),
  exchangeType: optional(text),
  exchangeArguments: optional(table),
  maxMessageSize: optional(integer(1)),
  maxConnectionAttempts: only(
    -1,
    'startup.timeoutMs bounds the first connection, and reconnect: false turns later ones off',
  ),
  replyQueue: only('amq.rabbitmq.reply-to', 'replies always come by direct reply-to'),
  nackOnInternalError: optional(boolean),
  gracefulShutdown: optional(boolean),
  gracePeriod: optional(integer(0, 2 ** 31 - 1)),
};

export const BUILT_IN_HINTS = { consumerTag: 'the broker names consumers; connectionName tells processes apart' };

/** Our connection options, with the built-in ones filling what they leave open. */
export function mergeConnection(own: Partial<RuntimeOptions>, builtIn: BuiltInOptions): Partial<RuntimeOptions> {
  const { urls, socketOptions = {}, noAssert, persistent, headers, maxMessageSize, gracePeriod } = builtIn;
  const { timeout, clientProperties, ...tls } = socketOptions.connectionOptions ?? {};
  const { connection_name: connectionName, ...otherProperties } = clientProperties ?? {};
  const url = own.url ?? urls?.map(urlOf);
  const reconnectMs = (socketOptions.reconnectTimeInSeconds ?? 0) * 1000;
  const implied: Partial<RuntimeOptions> = {
    url,
    heartbeatSeconds: socketOptions.heartbeatIntervalInSeconds,
    connectTimeoutMs: timeout,
    connectionName: typeof connectionName === 'string' ? connectionName : undefined,
    clientProperties: otherProperties,
    tls: Object.keys(tls).length > 0 ? tls : undefined,
    reconnect: reconnectMs > 0 ? { maxDelayMs: reconnectMs } : undefined,
    shutdownTimeoutMs: gracePeriod,
  };
  return {
    ...withoutUnset(implied),
    ...own,
    limits: { ...withoutUnset({ maxInboundBodyBytes: maxMessageSize }), ...own.limits },
    topology: { ...((noAssert ?? builtIn.queueOptions?.noAssert) && { mode: 'skip' }), ...own.topology },
    defaults: { ...own.defaults, publish: { ...withoutUnset({ persistent, headers }), ...own.defaults?.publish } },
  };
}

/** The built-in transport takes the empty name for a queue that the broker names. */
export function mergeQueue(
  queue: string | QueueOptions,
  given: BuiltInQueueOptions | undefined,
): string | QueueOptions {
  if (given === undefined && queue !== '') return queue;
  const { messageTtl, expires, queueMode, overflow, noAssert: _noAssert, arguments: table, ...same } = given ?? {};
  const implied = {
    ...same,
    messageTtlMs: messageTtl,
    expiresMs: expires,
    arguments: withoutUnset({ 'x-queue-mode': queueMode, 'x-overflow': overflow, ...table }),
  };
  if (queue === '') return withoutUnset({ ...implied, temporary: true, durable: undefined, exclusive: undefined });
  return { ...withoutUnset(implied), ...(typeof queue === 'string' ? { name: queue } : queue) };
}

function urlOf(url: string | BuiltInUrl): string {
  if (typeof url === 'string') return url;
  const { protocol = 'amqp', hostname = 'localhost', port, username = 'guest', password = 'guest' } = url;
  const { vhost, heartbeat, frameMax } = url;
  const host = hostname.includes(':') && !hostname.startsWith('[') ? `[${hostname}]` : hostname;
  const query = Object.entries(withoutUnset({ heartbeat, frame_max: frameMax })).map((entry) => entry.join('='));
  // amqplib percent-decodes the vhost of such an object, but not its credentials.
  const path = vhost ? `/${vhost.replace(/[^%]+/g, encodeURIComponent)}` : '';
  const credentials = `${encodeURIComponent(username)}:${encodeURIComponent(password)}`;
  return `${protocol.replace(/:$/, '')}://${credentials}@${host}${port ? `:${port}` : ''}${path}${query.length > 0 ? `?${query.join('&')}` : ''}`;
}

/** The options of Nest's built-in RMQ transport, and what each means here. */
import { constants } from 'node:buffer';
import type { FieldTable } from '../../core/field-value.js';
import { array, boolean, integer, MAX_TIMER_MS, optional, table, text, type Shape } from '../../core/schema.js';
import { splitUrls } from '../../core/url.js';
import {
  DEFAULT_STARTUP_TIMEOUT_MS,
  MAX_PREFETCH,
  QUEUE_ARGUMENTS,
  shortText,
  withoutUnset,
  type QueueOptions,
  type RuntimeOptions,
} from '../../runtime/index.js';
import { builtInUrl, urlOf, type BuiltInUrl } from './built-in-urls.js';
import { foundServersUrl, type Dialing } from './dialing.js';
import { openObject, unknownKeys, upTo, type Open } from './lenient.js';
import { impliedBySocket, socketOptions, unknownSocketOptions, type BuiltInSocketOptions } from './socket-options.js';

const DEFAULT_URL = 'amqp://localhost';
const DEFAULT_RECONNECT_SECONDS = 5;
const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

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

/** Accepted so that a service can switch by changing its bootstrap alone. Where we have an option for the same thing, ours wins. */
export interface BuiltInOptions {
  /** Default: `amqp://localhost`. */
  urls?: readonly (string | BuiltInUrl)[];
  queueOptions?: Open<BuiltInQueueOptions>;
  /** Default: 32. 0 means the most that the protocol allows, 65,535. */
  prefetchCount?: number;
  /** Makes no difference: the channel has one consumer. */
  isGlobalPrefetchCount?: boolean;
  socketOptions?: Open<BuiltInSocketOptions>;
  /** `false` leaves the ack of an event to its handler. Otherwise it is acked when the handler has finished. */
  noAck?: boolean;
  /** Leaves the queue to someone else. The exchange, the bindings and the side queues are declared where the broker allows it. */
  noAssert?: boolean;
  persistent?: boolean;
  headers?: FieldTable;
  exchangeType?: string;
  exchangeArguments?: FieldTable;
  maxMessageSize?: number;
  /** A server's `listen()` fails if there is no connection in the time that this many attempts take in the built-in transport. */
  maxConnectionAttempts?: number;
  /** Makes no difference: replies come by direct reply-to. */
  replyQueue?: string;
  /** Makes no difference: a failed event is always retried and parked. */
  nackOnInternalError?: boolean;
  /** Makes no difference: closing always drains. */
  gracefulShutdown?: boolean;
  gracePeriod?: number;
}

const queueShape: Shape<BuiltInQueueOptions> = {
  durable: optional(boolean),
  exclusive: optional(boolean),
  autoDelete: optional(boolean),
  arguments: optional(table),
  messageTtl: optional(integer(0)),
  expires: optional(integer(1)),
  deadLetterExchange: optional(shortText),
  deadLetterRoutingKey: optional(shortText),
  maxLength: optional(integer(0)),
  maxPriority: optional(integer(0, 255)),
  overflow: optional(text),
  queueMode: optional(text),
  noAssert: optional(boolean),
};

const attempts = upTo(Number.MAX_SAFE_INTEGER);

export const builtInShape: Shape<BuiltInOptions> = {
  urls: optional(array(builtInUrl)),
  queueOptions: optional(openObject(queueShape)),
  prefetchCount: upTo(MAX_PREFETCH),
  isGlobalPrefetchCount: optional(boolean),
  socketOptions: optional(socketOptions),
  noAck: optional(boolean),
  noAssert: optional(boolean),
  persistent: optional(boolean),
  headers: optional(table),
  exchangeType: optional(text),
  exchangeArguments: optional(table),
  maxMessageSize: upTo(constants.MAX_LENGTH),
  // Nest never reaches a count below 1, such as its default of -1.
  maxConnectionAttempts: (value, path, problems) =>
    Number(value) < 1 || value === Infinity ? undefined : attempts(value, path, problems),
  replyQueue: optional(text),
  nackOnInternalError: optional(boolean),
  gracefulShutdown: optional(boolean),
  gracePeriod: upTo(MAX_TIMER_MS),
};

/** A warning for each option that has no effect here. `given` is as the user wrote it, and has passed its schema. */
export function ignoredOptions(given: BuiltInOptions, isServer: boolean): string[] {
  const hasReplyQueue = !isServer && (given.replyQueue ?? DIRECT_REPLY_TO) !== DIRECT_REPLY_TO;
  return [
    ...unknownKeys(given.queueOptions, queueShape, 'queueOptions'),
    ...unknownSocketOptions(given.socketOptions),
    ...(hasReplyQueue ? ['replyQueue is ignored; replies come by direct reply-to, which needs no queue'] : []),
  ];
}

/** Our connection options, with the built-in ones filling what they leave open. */
export function mergeConnection(
  own: Partial<RuntimeOptions>,
  builtIn: BuiltInOptions,
  isServer: boolean,
  warnings: string[],
): { runtime: RuntimeOptions; dialing: Dialing | undefined } {
  const { urls, socketOptions: socket = {}, persistent, headers, maxMessageSize, gracePeriod } = builtIn;
  // Only the built-in client asks `findServers`.
  const findServers = own.url !== undefined || (isServer && urls) ? undefined : socket.findServers;
  const url = own.url ?? (findServers ? foundServersUrl(own.tls !== undefined) : urls?.map(urlOf));
  if (url === undefined) warnings.push(`There is neither url nor urls, so it connects to ${DEFAULT_URL}`);
  const all = [url ?? DEFAULT_URL].flat().flatMap(splitUrls);

  const { tls, heartbeatSeconds, ...implied } = impliedBySocket(socket, own);
  const isEncrypted = all.every((one) => /^\s*(amqps|wss):/i.test(one));
  if (tls && !isEncrypted && !findServers)
    warnings.push('The TLS options in socketOptions are ignored for a URL that starts with amqp://; use amqps://');
  const giveUpAfterMs = isServer && own.startup?.timeoutMs === undefined ? patienceOf(builtIn) : undefined;
  const timeoutMs = giveUpAfterMs && Math.min(giveUpAfterMs + DEFAULT_STARTUP_TIMEOUT_MS, MAX_TIMER_MS);

  const runtime = {
    ...implied,
    ...withoutUnset({
      tls: isEncrypted ? tls : undefined,
      // A URL's own heartbeat wins in the built-in transport.
      heartbeatSeconds: all.every((one) => /[?&]heartbeat=/.test(one)) ? undefined : heartbeatSeconds,
      shutdownTimeoutMs: gracePeriod,
    }),
    ...own,
    ...(timeoutMs && { startup: { ...own.startup, timeoutMs } }),
    url: url ?? DEFAULT_URL,
    limits: { ...withoutUnset({ maxInboundBodyBytes: maxMessageSize }), ...own.limits },
    defaults: { ...own.defaults, publish: { ...withoutUnset({ persistent, headers }), ...own.defaults?.publish } },
  };
  // The runtime refuses `tls` unless every URL is encrypted.
  const dialing = withoutUnset({ findServers, giveUpAfterMs, tls: isEncrypted ? undefined : tls });
  return { runtime, dialing: Object.keys(dialing).length > 0 ? dialing : undefined };
}

/** The time from the built-in server's first attempt to its last. Ours come faster, so counting them would give up early. */
function patienceOf({ maxConnectionAttempts: count, socketOptions: socket }: BuiltInOptions): number | undefined {
  const seconds = socket?.reconnectTimeInSeconds || (socket?.heartbeatIntervalInSeconds ?? DEFAULT_RECONNECT_SECONDS);
  return count === undefined ? undefined : Math.ceil((count - 1) * seconds * 1000);
}

/** The built-in transport takes the empty name for a queue that the broker names. */
export function mergeQueue(
  queue: string | QueueOptions,
  given: BuiltInQueueOptions | undefined,
): string | QueueOptions {
  if (given === undefined && queue !== '') return queue;
  const { messageTtl, expires, queueMode, overflow, noAssert: _noAssert, arguments: table, ...same } = given ?? {};
  const options: QueueOptions = withoutUnset({ ...same, messageTtlMs: messageTtl, expiresMs: expires });
  const all: FieldTable = { ...table, ...withoutUnset({ 'x-queue-mode': queueMode, 'x-overflow': overflow }) };
  // As in amqplib, an option wins over the argument that it stands for.
  for (const [option, argument] of Object.entries(QUEUE_ARGUMENTS)) if (option in options) delete all[argument];
  // Our option starts at 1, but a queue that was declared with 0 must be declared so again.
  if (options.maxPriority === 0) [all['x-max-priority'], options.maxPriority] = [0, undefined];
  const implied = { ...options, arguments: withoutUnset(all) };
  if (queue === '') return withoutUnset({ ...implied, temporary: true, durable: undefined, exclusive: undefined });
  return { ...withoutUnset(implied), ...(typeof queue === 'string' ? { name: queue } : queue) };
}

import type { Deserializer, Serializer } from '@nestjs/microservices';
import { implementing } from '../../core/implementing.js';
import { boolean, either, object, optional, parse, refuse, timeoutMs, type Shape } from '../../core/schema.js';
import {
  exchange,
  MAX_PREFETCH,
  overridesShape,
  queue,
  runtimeShape,
  shortText,
  withoutUnset,
  type ExchangeOptions,
  type QueueOptions,
  type RuntimeOptions,
  type SubscribeOptions,
} from '../../runtime/index.js';
import { builtInShape, ignoredOptions, mergeConnection, mergeQueue, type BuiltInOptions } from './built-in-options.js';
import type { Dialing } from './dialing.js';

const FLOW_KEYS = ['routingKey', 'prefetch', 'concurrency', 'priority', 'exclusive', 'orderBy'] as const;
const FAILURE_KEYS = ['retry', 'deadLetter', 'maxRedeliveries', 'breaker', 'inbox'] as const;
const CONSUMING_KEYS = [...FLOW_KEYS, ...FAILURE_KEYS, 'ack', 'rateLimit', 'consumerTag'] as const;

const IS_IT_SET = 'if it comes from an environment variable, is that set?';

type Connecting = Partial<Omit<RuntimeOptions, 'subscriptions' | 'transformers' | 'delays'>>;
type Consuming = Pick<SubscribeOptions, (typeof CONSUMING_KEYS)[number]>;

interface Addressing {
  /** The server's queue. Default: a temporary one. A client needs it unless it publishes to an exchange. */
  queue?: string | QueueOptions;
  /** The server binds its patterns to it, unless it has a `routingKey`. A client with `wildcards`, or with no queue, publishes to it. */
  exchange?: string | ExchangeOptions;
  /** Patterns are routing keys on `exchange`, which defaults to the queue's name. */
  wildcards?: boolean;
  /** As in Nest's own transports. */
  serializer?: Serializer;
  /** As in Nest's own transports. */
  deserializer?: Deserializer;
  /** For a client: how long `emit` waits for its confirm, and `send` for each reply. Default: 15,000. */
  timeoutMs?: number;
  /** For a server: a handler's `timeoutMs`. */
  handlerTimeoutMs?: number;
}

/** For `AmqpServer` and `AmqpClientProxy` alike, so that one object can serve both; each ignores what is the other's. */
export interface AmqpTransportOptions extends Connecting, Consuming, Addressing, BuiltInOptions {}

export interface TransportSettings extends Pick<
  Addressing,
  'queue' | 'exchange' | 'wildcards' | 'serializer' | 'deserializer'
> {
  readonly runtime: RuntimeOptions;
  readonly consuming: SubscribeOptions;
  readonly dialing: Dialing | undefined;
  /** Set if the queue is someone else's, and the broker's user may have no right to declare anything. */
  readonly noAssert?: true;
}

function pick<T extends object, K extends keyof T>(source: T, keys: readonly K[]): Pick<T, K> {
  return withoutUnset(Object.fromEntries(keys.map((key) => [key, source[key]]))) as Pick<T, K>;
}

const { subscriptions: _subscriptions, transformers: _transformers, delays: _delays, ...connecting } = runtimeShape;
const connectingShape: Shape<Connecting> = { ...connecting, url: optional(connecting.url) };

const transportOptions = object<AmqpTransportOptions>(
  {
    ...connectingShape,
    ...pick(overridesShape, CONSUMING_KEYS),
    ...builtInShape,
    queue: optional(either<string | QueueOptions>((value) => (value === '' ? shortText : queue))),
    exchange: (value, path, problems) => optional(exchange)(value === '' ? undefined : value, path, problems),
    wildcards: optional(boolean),
    serializer: optional(implementing<Serializer>('serialize')),
    deserializer: optional(implementing<Deserializer>('deserialize')),
    timeoutMs: optional(timeoutMs),
    handlerTimeoutMs: optional(timeoutMs),
  },
  { transformers: 'use serializer and deserializer', transport: 'pass only what was under options' },
);

/** Checks the options, and turns the built-in transport's into ours. Adds to `warnings`, and throws `CONFIG_INVALID`. */
export function resolveTransport(
  given: unknown,
  owner: 'AmqpServer' | 'AmqpClientProxy',
  warnings: string[] = [],
): TransportSettings {
  const subject = `Invalid ${owner} options`;
  const options = parse(transportOptions, given, subject);
  const isServer = owner === 'AmqpServer';
  const problems: string[] = [];
  warnings.push(...ignoredOptions(given as BuiltInOptions, isServer));
  // An option that is left out has Nest's default. One that is there with no value is more likely a mistake.
  const isNamed = (key: keyof AmqpTransportOptions) => key in (given as object);

  const own = pick(options, Object.keys(connectingShape) as (keyof Connecting)[]);
  const { runtime, dialing } = mergeConnection(own, options, isServer, warnings);
  if ((options.url ?? options.urls ?? dialing?.findServers) === undefined && (isNamed('url') || isNamed('urls')))
    problems.push(`url is required; ${IS_IT_SET}`);
  if (options.timeoutMs !== undefined) {
    const publish = { ...runtime.defaults?.publish, timeoutMs: options.timeoutMs };
    runtime.defaults = { ...runtime.defaults, publish };
  }

  const isTemporary = isServer && !isNamed('queue');
  if (isTemporary) warnings.push('There is no queue, so it reads a temporary one, whose messages end with the process');
  const givenQueue = isTemporary ? '' : options.queue;
  const merged = givenQueue === undefined ? undefined : mergeQueue(givenQueue, options.queueOptions);
  const noAssert =
    ((options.noAssert ?? options.queueOptions?.noAssert) && own.topology?.mode === undefined) || undefined;
  const ownQueue = optional(queue)(noAssert ? unasserted(merged) : merged, 'queueOptions', problems);
  const ownExchange = optional(exchange)(exchangeOf(options, ownQueue), 'exchange', problems);
  if (!ownQueue && (isServer || !ownExchange)) problems.push(`queue is required; ${IS_IT_SET}`);
  else if (options.wildcards && !ownExchange)
    problems.push('wildcards need an exchange, or a named queue to name it after');
  refuse(subject, problems);
  // That plugin routes a message only when it is due, so the broker would return each one as unroutable.
  if (typeOf(ownExchange) === 'x-delayed-message' && (options.wildcards || nameOf(ownQueue) === undefined))
    runtime.defaults = { ...runtime.defaults, publish: { mandatory: false, ...runtime.defaults?.publish } };

  // If the queue has a dead-letter exchange, failed messages keep going there, since something may be reading them.
  const hasOwnExchange =
    typeof ownQueue === 'object' &&
    (ownQueue.deadLetterExchange ?? ownQueue.arguments?.['x-dead-letter-exchange']) !== undefined;
  const implied: SubscribeOptions = withoutUnset({
    timeoutMs: options.handlerTimeoutMs,
    prefetch: options.prefetchCount === 0 ? MAX_PREFETCH : options.prefetchCount,
    ack: options.noAck === false ? 'manual' : undefined,
    deadLetter: hasOwnExchange ? 'broker' : undefined,
  });
  return {
    ...pick(options, ['wildcards', 'serializer', 'deserializer']),
    queue: ownQueue,
    exchange: ownExchange,
    runtime,
    dialing,
    noAssert,
    consuming: { ...implied, ...pick(options, CONSUMING_KEYS) },
  };
}

function unasserted(given: string | QueueOptions | undefined): QueueOptions | undefined {
  return given === undefined ? undefined : { mode: 'skip', ...(typeof given === 'string' ? { name: given } : given) };
}

function exchangeOf(options: AmqpTransportOptions, ownQueue: string | QueueOptions | undefined): unknown {
  const { wildcards, exchangeType: type, exchangeArguments } = options;
  const given = options.exchange ?? (wildcards || type === 'fanout' ? nameOf(ownQueue) : undefined);
  if (given === undefined || (type === undefined && exchangeArguments === undefined)) return given;
  return { type, arguments: exchangeArguments, ...(typeof given === 'string' ? { name: given } : given) };
}

export function nameOf(thing: string | { name?: string } | undefined): string | undefined {
  return typeof thing === 'string' ? thing : thing?.name;
}

export function typeOf(given: string | ExchangeOptions | undefined): string | undefined {
  return typeof given === 'object' ? given.type : undefined;
}

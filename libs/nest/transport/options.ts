import type { Deserializer, Serializer } from '@nestjs/microservices';
import { implementing } from '../../core/implementing.js';
import { boolean, either, object, optional, parse, refuse, timeoutMs, type Shape } from '../../core/schema.js';
import {
  exchange,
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
import { BUILT_IN_HINTS, builtInShape, mergeConnection, mergeQueue, type BuiltInOptions } from './built-in-options.js';

const FLOW_KEYS = ['routingKey', 'prefetch', 'concurrency', 'priority', 'exclusive', 'orderBy'] as const;
const CONSUMING_KEYS = [...FLOW_KEYS, 'ack', 'retry', 'deadLetter', 'maxRedeliveries'] as const;

type Connecting = Partial<Omit<RuntimeOptions, 'subscriptions' | 'transformers'>>;
type Consuming = Pick<SubscribeOptions, (typeof CONSUMING_KEYS)[number]>;

interface Addressing {
  /** The server's queue. A client needs it unless it publishes to an exchange. */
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
}

/** For `AmqpServer` and `AmqpClientProxy` alike, so that one object can serve both; each ignores what is the other's. */
export interface AmqpTransportOptions extends Connecting, Consuming, Addressing, BuiltInOptions {}

export interface TransportSettings extends Pick<
  Addressing,
  'queue' | 'exchange' | 'wildcards' | 'serializer' | 'deserializer'
> {
  readonly runtime: RuntimeOptions;
  readonly consuming: Consuming;
}

function pick<T extends object, K extends keyof T>(source: T, keys: readonly K[]): Pick<T, K> {
  return withoutUnset(Object.fromEntries(keys.map((key) => [key, source[key]]))) as Pick<T, K>;
}

const { subscriptions: _subscriptions, transformers: _transformers, ...connecting } = runtimeShape;
const connectingShape: Shape<Connecting> = { ...connecting, url: optional(connecting.url) };

const transportOptions = object<AmqpTransportOptions>(
  {
    ...connectingShape,
    ...pick(overridesShape, CONSUMING_KEYS),
    ...builtInShape,
    queue: optional(either<string | QueueOptions>((value) => (value === '' ? shortText : queue))),
    exchange: optional(exchange),
    wildcards: optional(boolean),
    serializer: optional(implementing<Serializer>('serialize')),
    deserializer: optional(implementing<Deserializer>('deserialize')),
    timeoutMs: optional(timeoutMs),
  },
  { ...BUILT_IN_HINTS, transformers: 'use serializer and deserializer', transport: 'pass only what was under options' },
);

/** Checks the options, and turns the built-in transport's into ours. Throws `CONFIG_INVALID`. */
export function resolveTransport(given: unknown, owner: 'AmqpServer' | 'AmqpClientProxy'): TransportSettings {
  const subject = `Invalid ${owner} options`;
  const options = parse(transportOptions, given, subject);
  const problems: string[] = [];

  const own = pick(options, Object.keys(connectingShape) as (keyof Connecting)[]);
  const { url, ...connection } = mergeConnection(own, options);
  if (url === undefined) problems.push('url is required');
  if (options.timeoutMs !== undefined) {
    const publish = { ...connection.defaults?.publish, timeoutMs: options.timeoutMs };
    connection.defaults = { ...connection.defaults, publish };
  }

  const merged = options.queue === undefined ? undefined : mergeQueue(options.queue, options.queueOptions);
  const ownQueue = optional(queue)(merged, 'queueOptions', problems);
  const ownExchange = optional(exchange)(exchangeOf(options, ownQueue), 'exchange', problems);
  if (owner === 'AmqpServer' ? !ownQueue : !ownQueue && !ownExchange) problems.push('queue is required');
  else if (options.wildcards && !ownExchange)
    problems.push('wildcards need an exchange, or a named queue to name it after');
  refuse(subject, problems);

  // If the queue has a dead-letter exchange, failed messages keep going there, since something may be reading them.
  const hasOwnExchange =
    typeof ownQueue === 'object' &&
    (ownQueue.deadLetterExchange ?? ownQueue.arguments?.['x-dead-letter-exchange']) !== undefined;
  const implied: Consuming = withoutUnset({
    prefetch: options.prefetchCount || undefined,
    ack: options.noAck === false ? 'manual' : undefined,
    deadLetter: hasOwnExchange ? 'broker' : undefined,
  });
  return {
    ...pick(options, ['wildcards', 'serializer', 'deserializer']),
    queue: ownQueue,
    exchange: ownExchange,
    runtime: { ...connection, url: url ?? '' },
    consuming: { ...implied, ...pick(options, CONSUMING_KEYS) },
  };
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

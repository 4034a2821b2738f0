import type { ConnectionSettings } from '../../core/connect-options.js';
import { connectionSettingsShape } from '../../core/connection-settings.js';
import type { Driver } from '../../core/driver.js';
import { implementing } from '../../core/implementing.js';
import type { Instrumentation } from '../../core/instrumentation.js';
import {
  array,
  boolean,
  callback,
  either,
  integer,
  MAX_TIMER_MS,
  object,
  oneOf,
  optional,
  record,
  secret,
  text,
  timeoutMs,
  type Shape,
} from '../../core/schema.js';
import type { BackoffPolicy } from '../support/backoff.js';
import type { Codec, Transformer } from './body-options.js';
import { delayOptions, type BrokerDelayOptions, type DelayOptions } from './delay-options.js';
import { breakerOption, flowShape, switchable, type BreakerOptions, type FlowOptions } from './flow-options.js';
import {
  inboxOption,
  overridesShape,
  prefetch,
  retry,
  type InboxOptions,
  type RetryOptions,
  type SubscriptionOverrides,
} from './handler-options.js';
import { middleware, type AmqpMiddleware } from './middleware-options.js';
import { publishDefaults, type PublishDefaults } from './publish-options.js';
import { name, topologyMode, topologyShape, type TopologyMode, type TopologyOptions } from './topology-options.js';

/** What the `credentials` option returns. */
export interface Credentials {
  /** Default: the `username` option, else the URL's. */
  username?: string;
  /** A password or a token. */
  password: string;
  /** When the password stops working: a date, or milliseconds or seconds since 1970. */
  expiresAt?: Date | number;
}

export type CredentialsProvider = () => Credentials | PromiseLike<Credentials>;

export interface StartupOptions {
  /** With true (the default), booting waits until every handler consumes. With false the app boots unhealthy and keeps trying. */
  wait?: boolean;
  /** Default: 30,000. */
  timeoutMs?: number;
}

export interface RootTopologyOptions extends TopologyOptions {
  /** `'declare'` (the default) creates what is missing, `'check'` only verifies that it exists, `'skip'` does neither. */
  mode?: TopologyMode;
  /**
   * How often exchanges and bindings are declared again, since no consumer is told when one is deleted.
   * Default: 60,000. 0 turns it off.
   */
  repairIntervalMs?: number;
}

export interface Defaults extends FlowOptions {
  /** For durable queues that name no type. */
  queueType?: 'classic' | 'quorum';
  /** How many unacked messages a queue's consumer holds. Default: 32. */
  prefetch?: number;
  /** `false` parks at the first failure. Default: after 1 s, 10 s and 60 s. */
  retry?: RetryOptions | boolean;
  /** For every handler but those that answer requests. */
  breaker?: BreakerOptions | boolean;
  /** For every handler but those that answer requests. */
  inbox?: InboxOptions | boolean;
  /** The options of every publish that doesn't set them itself. */
  publish?: PublishDefaults;
}

export interface PublishBufferOptions {
  /** Default: 50,000. */
  maxMessages?: number;
  /** Default: 64 MiB. */
  maxBytes?: number;
  /** `'wait'` (the default) holds a publish until its deadline; `'fail'` refuses it at once. */
  whenOffline?: 'wait' | 'fail';
}

export interface RuntimeOptions extends ConnectionSettings {
  /** Names this connection; handlers choose it with `connection`. Default: `'default'`. */
  name?: string;
  /** `amqp://`, `amqps://`, `ws://` or `wss://`. An array, or a comma-separated string, rotates through a cluster. */
  url: string | readonly string[];
  /** Called for every attempt, and before `expiresAt` to refresh a live connection. */
  credentials?: CredentialsProvider;
  /** Default: AMQP 0-9-1. */
  driver?: Driver;
  /** Whether the boot waits for the broker, and for how long. */
  startup?: StartupOptions;
  /** `false` turns reconnecting off. */
  reconnect?: Partial<BackoffPolicy> | boolean;
  /** Exchanges, queues and bindings beside those of the handlers, and whether any are declared. */
  topology?: RootTopologyOptions;
  /** Retry and dead queues. One that exists already is used as it is. */
  sideQueues?: {
    /** The type of new ones. Default: quorum. */
    type?: 'quorum' | 'classic';
    /** `'onDemand'` declares each at its first use. Default: `'atBoot'`. */
    declare?: 'atBoot' | 'onDemand';
  };
  /** Lets a publish ask for `delayMs` or `deliverAt`, with no plugin. Long retries then wait in the same queues. */
  delays?: DelayOptions | BrokerDelayOptions;
  /** For every handler and publish. */
  defaults?: Defaults;
  /** Overrides by handler name, so that queues, keys and `enabled` can come from configuration. */
  subscriptions?: Readonly<Record<string, SubscriptionOverrides>>;
  /** Bounds unsent plus unconfirmed messages. */
  publishBuffer?: PublishBufferOptions;
  /** After a lost connection or channel, send unconfirmed messages again, with the same id. Default: true. */
  resendUnconfirmed?: boolean;
  /** More content types, by name. */
  codecs?: Readonly<Record<string, Codec>>;
  /** Change payloads after decoding and before encoding, as for an envelope. */
  transformers?: readonly Transformer[];
  /** With false, the app publishes and declares, but runs no handler, and is healthy. Default: true. */
  consume?: boolean;
  /** Code around every publish and every call of a handler. The first is outermost. */
  middleware?: readonly AmqpMiddleware[];
  /** Names of headers that go from a handler's message to all that it sends, unless it sets them itself. */
  propagate?: readonly string[];
  /** Traces and metrics: `openTelemetry()` from `nestjs-amqp-kit/otel`. */
  instrumentation?: Instrumentation;
  /** One deadline for the whole drain. Default: 25,000. */
  shutdownTimeoutMs?: number;
}

export function sideQueueTypeOf({ sideQueues }: RuntimeOptions): 'quorum' | 'classic' {
  return sideQueues?.type ?? 'quorum';
}

const durableType = oneOf('classic', 'quorum');

const transformerFields = object<Transformer>({
  queue: optional(name),
  exchange: optional(name),
  inbound: optional(callback()),
  outbound: optional(callback()),
});

/** A class instance has fields of its own beside ours, so only a literal can be checked key by key. */
const transformer = either<Transformer>((value) =>
  typeof value === 'object' && value !== null && value.constructor?.name !== 'Object'
    ? implementing<Transformer>('inbound' in value ? 'inbound' : 'outbound')
    : transformerFields,
);

const backoff = object<Partial<BackoffPolicy>>({
  fastDelayMs: optional(timeoutMs),
  fastPeriodMs: optional(integer(0)),
  maxDelayMs: optional(timeoutMs),
});

export const runtimeShape: Shape<RuntimeOptions> = {
  ...connectionSettingsShape,
  name: optional(text),
  url: either<string | string[]>((value) => (Array.isArray(value) ? array(secret) : secret)),
  credentials: optional(callback()),
  driver: optional(implementing<Driver>('connect')),
  startup: optional(object<StartupOptions>({ wait: optional(boolean), timeoutMs: optional(timeoutMs) })),
  reconnect: optional(switchable(backoff)),
  topology: optional(
    object<RootTopologyOptions>({
      ...topologyShape,
      mode: optional(topologyMode),
      repairIntervalMs: optional(integer(0, MAX_TIMER_MS)),
    }),
  ),
  sideQueues: optional(
    object<NonNullable<RuntimeOptions['sideQueues']>>({
      type: optional(durableType),
      declare: optional(oneOf('atBoot', 'onDemand')),
    }),
  ),
  delays: optional(delayOptions),
  defaults: optional(
    object<Defaults>({
      ...flowShape,
      breaker: optional(breakerOption),
      inbox: optional(inboxOption),
      queueType: optional(durableType),
      prefetch: optional(prefetch),
      retry: optional(retry),
      publish: optional(publishDefaults),
    }),
  ),
  subscriptions: optional(record(object(overridesShape))),
  publishBuffer: optional(
    object<PublishBufferOptions>({
      maxMessages: optional(integer(1)),
      maxBytes: optional(integer(1)),
      whenOffline: optional(oneOf('wait', 'fail')),
    }),
  ),
  resendUnconfirmed: optional(boolean),
  codecs: optional(record(implementing<Codec>('encode', 'decode'))),
  transformers: optional(array(transformer)),
  consume: optional(boolean),
  middleware: optional(array(middleware)),
  propagate: optional(array(name)),
  instrumentation: optional(implementing<Instrumentation>('attach')),
  shutdownTimeoutMs: optional(integer(0, MAX_TIMER_MS)),
};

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
  text,
  type Schema,
  type Shape,
} from '../../core/schema.js';
import type { AmqpContext } from './context.js';
import {
  breakerOption,
  delaysMs,
  flowShape,
  retryRule,
  switchable,
  type BreakerOptions,
  type FlowOptions,
  type RetryRule,
} from './flow-options.js';
import { streamReadOptions, type StreamReadOptions } from './stream-options.js';
import {
  exchange,
  queue,
  routeShape,
  type ExchangeOptions,
  type QueueOptions,
  type RouteOptions,
} from './topology-options.js';

/** How often, and after what waits, a failed message is tried again before it is parked. */
export interface RetryOptions {
  /** The wait before each further attempt. Default: 1 s, 10 s, 60 s. */
  delaysMs?: readonly number[];
  /** Return false to park at once. It also decides for an `AmqpError`, in place of its `retryable`. */
  when?: (error: unknown) => boolean;
  /** Other delays for some errors. The first rule that matches wins, also over `when`. */
  rules?: readonly RetryRule[];
  /**
   * Wait in the process, which keeps order, instead of in the broker.
   * Default: true with `orderBy` or a single active consumer.
   */
  inPlace?: boolean;
}

/** Makes a handler take arrays of payloads and contexts. */
export interface BatchOptions {
  /** The most messages in one call. */
  size: number;
  /** How long the first message waits for the batch to fill. */
  waitMs: number;
  /** The DTO that pipes check each item against. */
  type?: new (...args: never[]) => unknown;
}

/** How the inbox tells a duplicate. */
export interface InboxOptions {
  /** The same for every copy of a message, and for no other. Default: the `messageId`; on a stream, else the offset. */
  key?: (context: AmqpContext) => string;
}

/** What `@AmqpRpc` and `@AmqpSubscribe` share. */
export interface RpcOptions extends RouteOptions, FlowOptions {
  /** A bare name means the topology's or the broker's exchange of that name, else a new durable topic exchange. */
  exchange?: string | ExchangeOptions;
  /** A bare name means the topology's queue of that name, else a durable one. Required, here or in `subscriptions`. */
  queue?: string | QueueOptions;
  /** Names the handler in logs, health, `stats()` and `subscriptions`. Default: `Class.method`. */
  name?: string;
  /** Default: `'default'`. */
  connection?: string;
  /** With false, the whole queue is left alone until it is resumed. */
  enabled?: boolean;
  /** How many unsettled messages the broker hands this process. Default: 32, or twice the batch size. */
  prefetch?: number;
  /** How many calls of the handler run at once. Default: the prefetch. */
  concurrency?: number;
  /** The consumer's priority. */
  priority?: number;
  /** Be the queue's only consumer. Quorum queues ignore this; use `singleActiveConsumer` there. */
  exclusive?: boolean;
  /** Messages with one key run one at a time, in order. Keys are compared as in a `Map`; `undefined` is no key. */
  orderBy?: (context: AmqpContext) => unknown;
  /** `'auto'` (the default) acks when the handler has finished. `'manual'` leaves that to the handler. */
  ack?: 'auto' | 'manual';
  /** Park a message that keeps killing its consumer after this many redeliveries. Default: 10. */
  maxRedeliveries?: number;
}

/** Where a handler's messages come from, how many run at once, and what becomes of one that fails. */
export interface SubscribeOptions extends RpcOptions {
  /** `false` parks at the first failure. */
  retry?: RetryOptions | boolean;
  /** Where a message ends that has failed for good: `<queue>.dead` (true), the queue's dead-letter exchange, or nowhere. */
  deadLetter?: boolean | 'broker';
  /** Stops taking messages after failures in a row, and tries one now and then. No message is parked for an outage. */
  breaker?: BreakerOptions | boolean;
  /** Runs the handler in a transaction that records the message's id, and skips duplicates. Needs `AmqpOutboxModule`. */
  inbox?: InboxOptions | boolean;
  /** The handler gets an array of payloads and an array of contexts. */
  batch?: BatchOptions;
  /** For a queue of type `'stream'`: where to start, and how to keep the place. */
  stream?: StreamReadOptions;
}

/** What configuration can change about a handler. */
export type SubscriptionOverrides = Omit<SubscribeOptions, 'name' | 'connection'>;

export const MAX_PREFETCH = 65_535;
export const prefetch = integer(1, MAX_PREFETCH);

export const retry = switchable(
  object<RetryOptions>({
    delaysMs: optional(delaysMs),
    rules: optional(array(retryRule)),
    when: optional(callback()),
    inPlace: optional(boolean),
  }),
);

export const inboxOption = switchable(object<InboxOptions>({ key: optional(callback()) }));

/** The options that an added extension carries out, and the module that adds it. */
export const MODULE_OPTIONS = { inbox: 'AmqpOutboxModule' } as const;

const identityShape = { name: optional(text), connection: optional(text) };

const consumingShape: Shape<Omit<RpcOptions, 'name' | 'connection'>> = {
  ...routeShape,
  ...flowShape,
  exchange: optional(exchange),
  queue: optional(queue),
  enabled: optional(boolean),
  prefetch: optional(prefetch),
  concurrency: optional(integer(1)),
  priority: optional(integer(-(2 ** 31), 2 ** 31 - 1)),
  exclusive: optional(boolean),
  orderBy: optional(callback()),
  ack: optional(oneOf('auto', 'manual')),
  maxRedeliveries: optional(integer(1)),
};

export const overridesShape: Shape<SubscriptionOverrides> = {
  ...consumingShape,
  stream: optional(streamReadOptions),
  retry: optional(retry),
  breaker: optional(breakerOption),
  inbox: optional(inboxOption),
  deadLetter: optional(either<boolean | 'broker'>((value) => (value === 'broker' ? oneOf('broker') : boolean))),
  batch: optional(
    object<BatchOptions>({
      size: prefetch,
      waitMs: integer(0, MAX_TIMER_MS),
      type: optional(callback() as Schema<unknown> as Schema<BatchOptions['type']>),
    }),
  ),
};

const HINTS = {
  queueOptions: 'write queue: { name, … }',
  errorBehavior: 'use retry and deadLetter',
  errorHandler: 'use retry and deadLetter, or an exception filter',
  batchOptions: 'write batch: { size, waitMs }',
};

export const subscribeOptions = object<SubscribeOptions>({ ...identityShape, ...overridesShape }, HINTS);

const NOT_FOR_RPC = 'a request is answered once, alone, and a failure goes back to its caller';

export const rpcOptions = object<RpcOptions>(
  { ...identityShape, ...consumingShape },
  {
    ...HINTS,
    retry: NOT_FOR_RPC,
    breaker: NOT_FOR_RPC,
    inbox: 'a duplicate of a request would get no reply',
    deadLetter: NOT_FOR_RPC,
    batch: NOT_FOR_RPC,
    stream: NOT_FOR_RPC,
  },
);

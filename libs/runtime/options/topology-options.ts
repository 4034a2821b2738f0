import type { FieldTable } from '../../core/field-value.js';
import {
  array,
  boolean,
  convert,
  either,
  integer,
  object,
  oneOf,
  optional,
  table,
  type Schema,
  type Shape,
} from '../../core/schema.js';

export type TopologyMode = 'declare' | 'check' | 'skip';

export type QueueType = 'classic' | 'quorum' | 'stream';

/** An exchange to declare. One that exists with other settings fails the boot. */
export interface ExchangeOptions {
  name: string;
  /** Default: `'topic'`. A plugin's type starts with `x-`. */
  type?: 'direct' | 'topic' | 'fanout' | 'headers' | `x-${string}`;
  /** Default: true. */
  durable?: boolean;
  /** The broker deletes it when its last binding goes. */
  autoDelete?: boolean;
  /** Only other exchanges can send to it. */
  internal?: boolean;
  /** Where messages go that no binding of this exchange takes. */
  alternateExchange?: string;
  /** In place of `topology.mode`, as for an exchange that another team owns. */
  mode?: TopologyMode;
  /** Sent as they are, as for a plugin's exchange. */
  arguments?: FieldTable;
}

/** Only the arguments that are set here are sent, so a queue that exists still matches. */
export interface QueueOptions {
  /** Required, unless the queue is `temporary`. */
  name?: string;
  /** A queue for this process alone, gone with it. The broker names it. */
  temporary?: boolean;
  /** Default: `defaults.queueType`, else the broker's. */
  type?: QueueType;
  /** Default: true, unless the queue is exclusive. */
  durable?: boolean;
  /** It belongs to this connection, and goes with it. */
  exclusive?: boolean;
  /** The broker deletes it when its last consumer goes. */
  autoDelete?: boolean;
  /** The broker drops or dead-letters a message that has waited this long. */
  messageTtlMs?: number;
  /** The broker deletes the queue once it has been unused for this long. */
  expiresMs?: number;
  /** The most messages that may wait. See `overflow`. */
  maxLength?: number;
  /** The most bytes of bodies that may wait. See `overflow`. */
  maxLengthBytes?: number;
  /** What a full queue does. The broker's default, `'drop-head'`, silently drops its oldest message. */
  overflow?: 'drop-head' | 'reject-publish' | 'reject-publish-dlx';
  /** Classic queues only. */
  maxPriority?: number;
  /** Of all replicas one consumes at a time, which keeps the order. */
  singleActiveConsumer?: boolean;
  /** Where the broker sends what expires, overflows or is rejected. Parking doesn't need it. */
  deadLetterExchange?: string;
  /** Replaces the key of what goes to `deadLetterExchange`. */
  deadLetterRoutingKey?: string;
  /** Streams only: how long messages are kept, such as `'7D'` or `'12h'`. */
  maxAge?: string;
  /** Streams only: retention removes whole segments, so small ones make it finer. */
  maxSegmentBytes?: number;
  /** Makes a super stream of this many streams. Needs `rabbitStream()`. */
  partitions?: number;
  /** In place of `topology.mode`, for this queue and the bindings to it. */
  mode?: TopologyMode;
  /** Further `x-` arguments, sent as they are. */
  arguments?: FieldTable;
}

/** Which of an exchange's messages a binding takes. */
export interface RouteOptions {
  /** One key or several. On a topic exchange the default is `'#'`, and `{id}` binds as `*`. */
  routingKey?: string | readonly string[];
  /** Binds a headers exchange. All entries must match, unless `'x-match'` is `'any'`. */
  match?: FieldTable;
}

/** Routes an exchange's messages to a queue, or on to another exchange. */
export interface BindingOptions extends RouteOptions {
  /** The exchange that messages come from. */
  exchange: string;
  /** Where they go: a queue, or `toExchange`. */
  queue?: string;
  /** In place of `queue`. */
  toExchange?: string;
  /** Sent as they are. */
  arguments?: FieldTable;
}

/** What to declare at boot, and again after a reconnect. */
export interface TopologyOptions {
  /** A bare name is the broker's exchange of that name, or else a new durable topic exchange. */
  exchanges?: readonly (string | ExchangeOptions)[];
  /** A bare name is a durable queue. */
  queues?: readonly (string | QueueOptions)[];
  /** From exchanges to queues, or to other exchanges. */
  bindings?: readonly BindingOptions[];
}

export const MAX_NAME_BYTES = 255;
/** RabbitMQ refuses a time to live above ten years. */
export const MAX_TTL_MS = 315_360_000_000;

export const shortText = convert(`a string of at most ${MAX_NAME_BYTES} bytes`, (value) =>
  typeof value === 'string' && Buffer.byteLength(value) <= MAX_NAME_BYTES ? value : undefined,
);

/** RabbitMQ silently drops line breaks from names, so the name that we use would not be the one declared. */
export const name = convert(`a name of 1 to ${MAX_NAME_BYTES} bytes with no line break`, (value) =>
  typeof value === 'string' && /^[^\r\n]+$/.test(value) && Buffer.byteLength(value) <= MAX_NAME_BYTES
    ? value
    : undefined,
);

export const topologyMode = oneOf('declare', 'check', 'skip');
export const queueType = oneOf('classic', 'quorum', 'stream');

const exchangeType = convert(`'direct', 'topic', 'fanout', 'headers' or a plugin's 'x-…'`, (value) =>
  typeof value === 'string' && /^(direct|topic|fanout|headers|x-.+)$/.test(value)
    ? (value as ExchangeOptions['type'])
    : undefined,
);

const exchangeOptions = object<ExchangeOptions>(
  {
    name,
    type: optional(exchangeType),
    durable: optional(boolean),
    autoDelete: optional(boolean),
    internal: optional(boolean),
    alternateExchange: optional(name),
    mode: optional(topologyMode),
    arguments: optional(table),
  },
  { options: 'write durable, autoDelete and the others beside the name' },
);

/** The queue options that stand for a broker's argument, with that argument's name. */
export const QUEUE_ARGUMENTS = {
  type: 'x-queue-type',
  messageTtlMs: 'x-message-ttl',
  expiresMs: 'x-expires',
  maxLength: 'x-max-length',
  maxLengthBytes: 'x-max-length-bytes',
  overflow: 'x-overflow',
  maxPriority: 'x-max-priority',
  singleActiveConsumer: 'x-single-active-consumer',
  deadLetterExchange: 'x-dead-letter-exchange',
  deadLetterRoutingKey: 'x-dead-letter-routing-key',
  maxAge: 'x-max-age',
  maxSegmentBytes: 'x-stream-max-segment-size-bytes',
  partitions: 'x-partitions',
} as const;

const queueShape: Omit<Shape<QueueOptions>, 'arguments'> = {
  name: optional(name),
  temporary: optional(boolean),
  mode: optional(topologyMode),
  type: optional(queueType),
  durable: optional(boolean),
  exclusive: optional(boolean),
  autoDelete: optional(boolean),
  messageTtlMs: optional(integer(0, MAX_TTL_MS)),
  expiresMs: optional(integer(1, MAX_TTL_MS)),
  maxLength: optional(integer(0)),
  maxLengthBytes: optional(integer(0)),
  overflow: optional(oneOf('drop-head', 'reject-publish', 'reject-publish-dlx')),
  maxPriority: optional(integer(1, 255)),
  singleActiveConsumer: optional(boolean),
  deadLetterExchange: optional(shortText),
  deadLetterRoutingKey: optional(shortText),
  maxSegmentBytes: optional(integer(1)),
  partitions: optional(integer(1, 256)),
  maxAge: optional(
    convert(`an age such as '7D' (units Y, M, D, h, m, s)`, (value) =>
      typeof value === 'string' && /^\d+[YMDhms]$/.test(value) ? value : undefined,
    ),
  ),
};

const KNOWN_ARGUMENTS = new Map<string, Schema<unknown>>([
  ...Object.entries(QUEUE_ARGUMENTS).map(
    ([option, argument]) => [argument, queueShape[option as keyof typeof QUEUE_ARGUMENTS]] as const,
  ),
  ['x-max-priority', integer(0, 255)],
  ['x-delivery-limit', integer(-1)],
  ['x-consumer-timeout', integer(0)],
  ['x-quorum-initial-group-size', integer(1)],
  ['x-initial-cluster-size', integer(1)],
]);

/** Known arguments are checked and converted like options: the broker refuses a TTL of `'60000'`. */
const queueArguments: Schema<FieldTable> = (value, path, problems) => {
  const entries = Object.entries(table(value, path, problems) ?? {}).map(([key, entry]) => {
    const known = typeof entry === 'string' || typeof entry === 'number' ? KNOWN_ARGUMENTS.get(key) : undefined;
    return [key, known ? known(entry, `${path}.${key}`, problems) : entry];
  });
  return Object.fromEntries(entries) as FieldTable;
};

const queueOptions = object<QueueOptions>({ ...queueShape, arguments: optional(queueArguments) });

export const exchange = either<string | ExchangeOptions>((value) =>
  typeof value === 'object' ? exchangeOptions : name,
);

export const queue = either<string | QueueOptions>((value) => (typeof value === 'object' ? queueOptions : name));

export const routeShape: Shape<RouteOptions> = {
  routingKey: optional(either<string | string[]>((value) => (Array.isArray(value) ? array(shortText) : shortText))),
  match: optional(table),
};

const binding = object<BindingOptions>(
  { ...routeShape, exchange: name, queue: optional(name), toExchange: optional(name), arguments: optional(table) },
  { source: 'write exchange', destination: 'write queue or toExchange', pattern: 'write routingKey' },
);

export const topologyShape: Shape<TopologyOptions> = {
  exchanges: optional(array(exchange)),
  queues: optional(array(queue)),
  bindings: optional(array(binding)),
};

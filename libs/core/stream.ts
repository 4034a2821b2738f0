/** What reading a stream adds to the seam. */
import { AmqpError } from './errors.js';

/** Where to start. An offset is inclusive, and a driver delivers nothing below it. `'last'` is the last chunk. */
export type StreamPosition = 'first' | 'last' | 'next' | bigint | Date | { readonly age: string };

/** The header that a message's filter value travels in, on every driver. */
export const FILTER_HEADER = 'x-stream-filter-value';

/** A whole text, or its start or end. Case matters. */
export type TextMatch = string | { readonly startsWith: string } | { readonly endsWith: string };

/** A number equals the same number of another type. */
export type HeaderMatch = TextMatch | number | bigint | boolean;

/** Takes the messages of a stream that meet every one of these conditions. */
export interface PropertyFilter {
  /** By their names in `MessageProperties`. */
  readonly properties?: {
    readonly messageId?: TextMatch;
    readonly correlationId?: TextMatch;
    readonly appId?: TextMatch;
    /** What another AMQP 1.0 client has set. */
    readonly subject?: TextMatch;
    readonly userId?: string;
    readonly contentType?: string;
    readonly contentEncoding?: string;
  };
  /** At most 16, and none whose name starts with `x-`. */
  readonly headers?: Readonly<Record<string, HeaderMatch>>;
}

/** Takes the messages of a stream for which a condition holds, such as `region = 'eu' AND cents > 100`. */
export interface SqlFilter {
  /** A bare name in it is a header. It is sent as it is. */
  readonly sql: string;
}

export interface StreamOptions {
  readonly from: StreamPosition;
  /** The broker filters by chunk, so other messages may come too. */
  readonly filter?: { readonly values: readonly string[]; readonly matchUnfiltered: boolean };
  /** The broker delivers exactly what matches. If it won't, the receiver fails to open, with `UNSUPPORTED`. */
  readonly expression?: PropertyFilter | SqlFilter;
  /** Makes this one of a group of which only one reads at a time. `from` is then not used. */
  readonly turns?: Turns;
}

export interface Turns {
  readonly group: string;
  /** The super stream whose partitions the broker spreads over the group. */
  readonly superStream?: string;
  /** This receiver's turn begins, at the position that this resolves with. If it rejects, the receiver ends with that error. */
  onTurn(): Promise<StreamPosition>;
  /** Its turn ends: nothing more is delivered, and the next one's begins when this resolves. Never rejects. */
  onLeave(): Promise<void>;
}

/** Keeps, for each stream and consumer name, the last offset up to which everything has been handled. */
export interface OffsetStore {
  /** `undefined` or `null` if there is none yet. */
  load(stream: string, consumer: string): StoredOffset | PromiseLike<StoredOffset>;
  /** `offset` is -1 for a reader that has yet to finish the stream's first message. */
  save(stream: string, consumer: string, offset: bigint): unknown;
}

/** Databases give 64-bit integers in all of these forms. */
export type StoredOffset = bigint | number | string | null | undefined;

const DAY_SECONDS = 86_400;
/** RabbitMQ's own units for an age. */
const UNIT_SECONDS: Partial<Record<string, number>> = {
  s: 1,
  m: 60,
  h: 3_600,
  D: DAY_SECONDS,
  M: 30 * DAY_SECONDS,
  Y: 365 * DAY_SECONDS,
};

/** The time that lies an age such as `'1h'` back, by this machine's clock. Throws `CONFIG_INVALID`. */
export function startOfAge(age: string): Date {
  return new Date(Math.max(0, Date.now() - ageMsOf(age)));
}

/** Throws `CONFIG_INVALID`. */
export function ageMsOf(age: string): number {
  const [, amount, unit] = /^(\d+)(\w)$/.exec(age) ?? [];
  const seconds = UNIT_SECONDS[unit];
  if (seconds === undefined) throw new AmqpError('CONFIG_INVALID', `'${age}' is no age, such as '1h' or '7D'`);
  return Number(amount) * seconds * 1000;
}

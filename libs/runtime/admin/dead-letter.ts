/** A parked message as users see it, and the filters that choose among them. */
import { createHash } from 'node:crypto';
import { invalidConfig, orElse } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, MessageProperties } from '../../core/message.js';
import { array, callback, convert, either, integer, object, oneOf, optional, text } from '../../core/schema.js';
import type { Bodies } from '../message/bodies.js';
import { withoutBookkeeping } from '../message/bookkeeping.js';
import { withLazyPayload } from '../message/lazy-payload.js';
import { HEADER, storedOrigin, type ParkReason } from '../message/stored-format.js';
import { align, parsePattern, wordsOf } from '../routing/pattern.js';
import { synchronous } from '../support/promises.js';
import { groupIdOf } from './error-groups.js';
import { headersToJson } from './export-values.js';

/** The failure's fields are missing on a message that something else put into the dead queue. */
export interface DeadLetter {
  /** The body, decoded when this is first read, before any transformer; `undefined` if it can't be decoded. */
  readonly payload: unknown;
  /** The bytes as they were published. */
  readonly body: Buffer;
  /** Where it was first published. */
  readonly exchange: string;
  /** The key that it was first published with. */
  readonly routingKey: string;
  readonly properties: MessageProperties;
  readonly headers: FieldTable;
  /** How often it was tried. */
  readonly attempts: number;
  /** Why it was parked. */
  readonly reason: ParkReason | undefined;
  /** The last failure's message. */
  readonly error: string | undefined;
  /** The `code` of the last failure's error, such as `ECONNREFUSED`, if it had one. */
  readonly code?: string;
  /** What caused that error, outermost first, if anything did. Each is one line: `Error [ECONNRESET]: socket hang up`. */
  readonly causes?: readonly string[];
  /** The last failure's stack, cut to fit. */
  readonly stack: string | undefined;
  /** The name of the handler that it was for. */
  readonly handler: string | undefined;
  /** When it was parked. */
  readonly failedAt: Date | undefined;
  /** For the filter of that name: a hash of the message and its failure, which only an exact duplicate shares. */
  readonly fingerprint?: string;
}

/** A message must meet every entry that is given. */
export interface DeadLetterCriteria {
  /** A key or a topic pattern. */
  routingKey?: string;
  reason?: ParkReason;
  /** Text that the error's message, its code or one of its causes contains. */
  error?: string | RegExp;
  /** A handler's name. */
  handler?: string;
  messageId?: string;
  /** Parked at least this long ago. */
  olderThanMs?: number;
  /** Parked at most this long ago. */
  newerThanMs?: number;
  /** The `id` of a group from `summary`. */
  group?: string;
  /** The `fingerprint` of one listed message, or of several. */
  fingerprint?: string | readonly string[];
}

/** Chooses parked messages, by criteria or by a synchronous function. */
export type DeadLetterFilter = DeadLetterCriteria | ((letter: DeadLetter) => boolean);

export const PARK_REASONS = ['failed', 'invalid', 'undecodable', 'refused', 'unmatched', 'redelivered'] as const;

const criteria = object<DeadLetterCriteria>({
  routingKey: optional(text),
  reason: optional(oneOf(...PARK_REASONS)),
  error: optional(
    convert('a string or a RegExp', (value) =>
      typeof value === 'string' || Object.prototype.toString.call(value) === '[object RegExp]'
        ? (value as string | RegExp)
        : undefined,
    ),
  ),
  handler: optional(text),
  messageId: optional(text),
  olderThanMs: optional(integer(0)),
  newerThanMs: optional(integer(0)),
  group: optional(text),
  fingerprint: optional(either<string | readonly string[]>((value) => (Array.isArray(value) ? array(text) : text))),
});

export const deadLetterFilter = either<DeadLetterFilter>((value) =>
  typeof value === 'function' ? callback<(letter: DeadLetter) => boolean>() : criteria,
);

const SOURCE = Symbol('source');

interface Source {
  readonly message: InboundMessage;
  /** The work queue. */
  readonly queue: string;
}

/** Costs a pass over the body, so it is made only when it is read. */
const FINGERPRINT = {
  enumerable: true,
  get(this: DeadLetter): string {
    const { exchange, routingKey, failedAt, error, properties, headers, body } = this;
    const own = headersToJson(withoutBookkeeping(headers));
    const facts = [exchange, routingKey, failedAt, error, properties.messageId, properties.correlationId, own];
    return createHash('sha256').update(JSON.stringify(facts)).update(body).digest('hex').slice(0, 24);
  },
};

/** What a letter was read from. */
export function sourceOf(letter: DeadLetter): Source {
  const source = (letter as { [SOURCE]?: Source })[SOURCE];
  if (source === undefined) throw invalidConfig('This is a copy of a parked message; pass the listed one itself');
  return source;
}

export function readDeadLetter(message: InboundMessage, queue: string, bodies: Bodies): DeadLetter {
  const { body, properties } = message;
  const headers = properties.headers ?? {};
  // RabbitMQ gives a long text that was sent over AMQP 0-9-1 to a 1.0 reader as bytes.
  const textOf = (name: string) => {
    const value = headers[name];
    return typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
  };
  const failedAt = Date.parse(textOf(HEADER.failedAt) ?? '');
  const hasDetails = textOf(HEADER.detailsAt) === textOf(HEADER.failedAt);
  const letter = {
    body,
    ...originOf(message, queue),
    properties,
    headers,
    reason: textOf(HEADER.reason) as ParkReason | undefined,
    error: textOf(HEADER.error),
    code: hasDetails ? textOf(HEADER.code) : undefined,
    causes: hasDetails ? textOf(HEADER.causes)?.split('\n') : undefined,
    stack: textOf(HEADER.stack),
    handler: textOf(HEADER.handler),
    failedAt: Number.isNaN(failedAt) ? undefined : new Date(failedAt),
  };
  // A body that can't be decoded may be the very reason why it was parked.
  const decode = () => orElse(() => bodies.decode(body, properties), undefined);
  return Object.defineProperties(withLazyPayload(letter, decode), {
    fingerprint: FINGERPRINT,
    [SOURCE]: { value: { message, queue } },
  });
}

/** A message without our headers may have been dead-lettered here by the broker, which records its origin in `x-death`. */
export function originOf(message: InboundMessage, queue: string) {
  const stored = storedOrigin(message);
  if (stored) return stored;
  const deaths = message.properties.headers?.['x-death'];
  const death = (Array.isArray(deaths) ? (deaths as FieldTable[]) : []).find((entry) => entry?.queue === queue);
  const [key] = Array.isArray(death?.['routing-keys']) ? (death['routing-keys'] as unknown[]) : [];
  return typeof death?.exchange === 'string' && typeof key === 'string'
    ? { exchange: death.exchange, routingKey: key, attempts: 0 }
    : { exchange: message.exchange, routingKey: message.exchange === '' ? queue : message.routingKey, attempts: 0 };
}

export function predicateOf(filter: DeadLetterFilter): (letter: DeadLetter) => boolean {
  // A promise is truthy, and would choose every message for a purge.
  if (typeof filter === 'function') return (letter) => Boolean(synchronous(filter(letter), 'a filter'));
  const { routingKey, reason, error, handler, messageId, olderThanMs, newerThanMs, group, fingerprint } = filter;
  const fingerprints = fingerprint === undefined ? undefined : new Set<unknown>([fingerprint].flat());
  const pattern = routingKey === undefined ? undefined : parsePattern(routingKey);
  const now = Date.now();
  return (letter) => {
    const ageMs = now - (letter.failedAt?.getTime() ?? NaN);
    return (
      (pattern === undefined || align(pattern, wordsOf(letter.routingKey)) !== undefined) &&
      (reason === undefined || letter.reason === reason) &&
      (error === undefined || mentions(letter, error)) &&
      (handler === undefined || letter.handler === handler) &&
      (messageId === undefined || letter.properties.messageId === messageId) &&
      (olderThanMs === undefined || ageMs >= olderThanMs) &&
      (newerThanMs === undefined || ageMs < newerThanMs) &&
      (group === undefined || groupIdOf(letter) === group) &&
      (fingerprints === undefined || fingerprints.has(letter.fingerprint))
    );
  };
}

function mentions({ error = '', code, causes = [] }: DeadLetter, wanted: string | RegExp): boolean {
  const texts = code === undefined ? [error, ...causes] : [error, code, ...causes];
  return texts.some((text) => (typeof wanted === 'string' ? text.includes(wanted) : text.search(wanted) >= 0));
}

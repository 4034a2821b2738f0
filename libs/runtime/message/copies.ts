/**
 * The properties of a message's copies. They are the original's, byte for byte, less what would harm the copy.
 */
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage, OutboundProperties } from '../../core/message.js';
import { causeLinesOf, codeOf } from './causes.js';
import { HEADER, storedWaitMs, type Origin, type ParkReason, type Redeliveries } from './stored-format.js';
import { causeOf, describeError, stackOf, Unprocessable } from './unprocessable.js';

/** Alternatives, the fullest first. Headers must fit one frame, and the original's may leave little room for ours. */
export type CopyProperties = Iterable<OutboundProperties>;

export interface FailureRecord {
  readonly reason: ParkReason;
  readonly error: string;
  readonly code: string | undefined;
  readonly causes: readonly string[];
  readonly stack: string | undefined;
  readonly handler: string | undefined;
}

export function failureRecordOf(error: unknown, handler: string | undefined): FailureRecord {
  const cause = causeOf(error);
  const reason = error instanceof Unprocessable ? error.reason : 'failed';
  const details = { code: codeOf(cause), causes: causeLinesOf(cause), stack: stackOf(cause) };
  return { reason, error: describeError(cause), ...details, handler };
}

/** The counts would be taken for the copy's own, and `CC` and `BCC` would send it to other queues. */
const HARMFUL = /^(x-(delivery|acquired)-count|amqp-kit-(redeliveries|last-run|wait-ms)|B?CC)$/;
/** A stale `x-death` trips RabbitMQ 3.13's cycle detection, and an earlier failure's headers are out of date. */
const HISTORY =
  /^(x-death|x-(first|last)-death-.*|amqp-kit-(attempt|exchange|routing-key|reason|error(-.*)?|stack|handler|failed-at))$/;
/** On LavinMQ these override the retry queue's own arguments, so the copy would not come back. */
const DIVERTING = /^x-dead-letter-(exchange|routing-key)$/;
const DEDUPLICATION = 'x-deduplication-header';
/** The room for the error, its causes and its stack, each. */
const TEXT_BUDGETS_BYTES = [2_048, 200, 0];

/** There is no shorter alternative: without its attempt count a message would be retried for ever. */
export function retryCopy(message: InboundMessage, origin: Origin): OutboundProperties {
  const properties = withHeaders(message, originHeaders(origin));
  return { ...properties, headers: without(DIVERTING, properties.headers) };
}

/** For a retry copy that must wait `waitMs` more once it is back from its retry queue. */
export function withWait(copy: OutboundProperties, waitMs: number): OutboundProperties {
  return waitMs > 0 ? { ...copy, headers: { ...copy.headers, [HEADER.waitMs]: Math.ceil(waitMs) } } : copy;
}

/** For LavinMQ, where a queue that deduplicates would take a copy for a repeat of its original, and drop it. */
export function* withoutDeduplication(alternatives: CopyProperties): CopyProperties {
  for (const copy of alternatives) {
    const { [DEDUPLICATION]: key, ...headers } = copy.headers ?? {};
    // A delayed publish has yet to reach its queue for the first time.
    const isFirst = headers[HEADER.dueAt] !== undefined && headers[HEADER.dueQueue] === undefined;
    yield key === undefined || isFirst ? copy : { ...copy, headers };
  }
}

export function* parkedCopy(message: InboundMessage, origin: Origin, record: FailureRecord): CopyProperties {
  for (const budgetBytes of TEXT_BUDGETS_BYTES) {
    yield withHeaders(message, { ...originHeaders(origin), ...failureHeaders(record, budgetBytes) });
  }
  yield* replayedCopy(message, origin);
}

export function* replayedCopy(message: InboundMessage, origin: Origin): CopyProperties {
  yield withHeaders(message, originHeaders(origin));
  const properties = harmless(message);
  yield { ...properties, headers: without(HISTORY, properties.headers) };
}

/** For moving a message to the back of its queue. It keeps its time to live, and the details of an earlier failure. */
export function requeuedCopy(message: InboundMessage, origin: Origin, redeliveries?: Redeliveries): CopyProperties {
  const { headers, ...properties } = harmless(message);
  const counts = { [HEADER.redeliveries]: redeliveries?.count, [HEADER.lastRun]: redeliveries?.lastRun || undefined };
  const ours = {
    ...userHeader(message),
    ...originHeaders(origin),
    ...counts,
    [HEADER.waitMs]: storedWaitMs(message.properties),
  };
  const kept = without(/^x-(death|(first|last)-death-.*)$/, headers);
  return [{ ...properties, expiration: message.properties.expiration, headers: { ...kept, ...ours } }];
}

/** For writing a parked message to its own queue again, history and all. */
export function* renewedCopy(message: InboundMessage): CopyProperties {
  const properties = harmless(message);
  yield { ...properties, headers: { ...properties.headers, ...userHeader(message) } };
  yield properties;
}

function withHeaders(message: InboundMessage, ours: FieldTable): OutboundProperties {
  const properties = harmless(message);
  return { ...properties, headers: { ...without(HISTORY, properties.headers), ...userHeader(message), ...ours } };
}

/** An expiration would cut a delay short or delete a parked message, and the broker refuses another user's id. */
function harmless(message: InboundMessage): OutboundProperties {
  const { expiration: _expiration, userId: _userId, headers, ...kept } = message.exactProperties();
  return { ...kept, headers: without(HARMFUL, headers) };
}

function without(names: RegExp, headers: FieldTable | undefined): FieldTable | undefined {
  return headers && Object.fromEntries(Object.entries(headers).filter(([name]) => !names.test(name)));
}

function userHeader({ properties: { userId } }: InboundMessage): FieldTable {
  return userId === undefined ? {} : { [HEADER.userId]: userId };
}

function originHeaders({ exchange, routingKey, attempts }: Origin): FieldTable {
  return { [HEADER.attempt]: attempts || undefined, [HEADER.exchange]: exchange, [HEADER.routingKey]: routingKey };
}

function failureHeaders(record: FailureRecord, budgetBytes: number): FieldTable {
  const failedAt = new Date().toISOString();
  const code = cut(record.code ?? '', budgetBytes) || undefined;
  // Each has an equal share, so that a long one doesn't push the root cause out.
  const shareBytes = Math.floor(budgetBytes / record.causes.length);
  const causes =
    record.causes
      .map((line) => cut(line, Math.max(0, shareBytes - 1)))
      .join('\n')
      .trim() || undefined;
  return {
    [HEADER.reason]: record.reason,
    [HEADER.error]: cut(record.error, budgetBytes),
    [HEADER.stack]: cut(record.stack ?? '', budgetBytes) || undefined,
    [HEADER.handler]: record.handler,
    [HEADER.failedAt]: failedAt,
    [HEADER.code]: code,
    [HEADER.causes]: causes,
    [HEADER.detailsAt]: (code ?? causes) && failedAt,
  };
}

/** Never splits a character. */
function cut(text: string, maxBytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(maxBytes)).read);
}

/** Formats parked messages as text and as JSON. */
import { isUtf8 } from 'node:buffer';
import { orElse } from '../../core/errors.js';
import { MIB } from '../../core/message.js';
import { Bodies, type DeadLetter, type DeadLetterGroup } from '../../runtime/index.js';
import { formatCount, formatNumber, printableJson } from '../text.js';

const PREVIEW_LENGTH = 200;
/** A larger body isn't worth decoding for its first line. */
const PREVIEWS = new Bodies({}, MIB);

export function describeDeadLetter(deadLetter: DeadLetter): string[] {
  const {
    failedAt,
    reason,
    routingKey,
    exchange,
    handler,
    attempts,
    error,
    code,
    causes = [],
    properties,
  } = deadLetter;
  const details = [
    properties.messageId !== undefined && `id ${properties.messageId}`,
    exchange !== '' && `exchange ${exchange}`,
    handler !== undefined && `handler ${handler}`,
    attempts > 0 && formatCount(attempts, 'attempt'),
  ].filter(Boolean);
  return [
    `${failedAt?.toISOString() ?? '(no time)'}  ${reason ?? '(no reason)'}  ${routingKey}`,
    ...(details.length > 0 ? [`  ${details.join(', ')}`] : []),
    ...(error ? [`  error: ${truncate(error)}`] : []),
    ...(code ? [`  code: ${truncate(code)}`] : []),
    ...causes.map((cause) => `  caused by: ${truncate(cause)}`),
    `  body: ${describeBody(deadLetter)}`,
  ];
}

export function describeGroups(groups: readonly DeadLetterGroup[]): string[] {
  const width = formatNumber(groups[0]?.count ?? 0).length;
  const indent = ' '.repeat(width + 2);
  return groups.flatMap(({ id, reason, handler, error, count, firstFailedAt, lastFailedAt }) => {
    const times = new Set([firstFailedAt, lastFailedAt].map((time) => time?.toISOString().replace(/\.\d+/, '')));
    const details = [id && `group ${id}`, reason, handler, [...times].join(' to ')].filter(Boolean);
    return [
      '',
      `${formatNumber(count).padStart(width)}  ${truncate(error || '(no error)')}`,
      indent + details.join(', '),
    ];
  });
}

function describeBody({ body, properties }: DeadLetter): string {
  const size = `(${formatCount(body.length, 'byte')})`;
  if (isUtf8(body) && body.length > 0) return truncate(body.toString('utf8', 0, 4 * (PREVIEW_LENGTH + 1)));
  // The body may be compressed, in which case the decoded payload is still readable.
  const payload = orElse(() => PREVIEWS.decode(body, properties), undefined);
  return truncate(payloadJson(payload) ?? size);
}

function truncate(text: string): string {
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text;
}

/** One line of JSON. It includes the exact body as base64, since decoding may round a number or fail. */
export function deadLetterJson({ payload, body, headers, properties, ...metadata }: DeadLetter): string {
  const fields = printableJson({
    ...metadata,
    properties: { ...properties, headers: undefined },
    headers,
    bodyBase64: body.toString('base64'),
  });
  const decoded = payloadJson(payload);
  return decoded === undefined ? fields : `${fields.slice(0, -1)},"payload":${decoded}}`;
}

function payloadJson(payload: unknown): string | undefined {
  if (payload === undefined || payload instanceof Uint8Array) return undefined;
  try {
    return printableJson(payload);
  } catch {
    // A payload can be nested too deeply to stringify, even though it was parsed.
    return undefined;
  }
}

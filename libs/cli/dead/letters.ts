/** Parked messages, for people and as JSON. */
import { isUtf8 } from 'node:buffer';
import type { DeadLetter } from '../../runtime/index.js';
import { counted, json } from '../text.js';

const PREVIEW_LENGTH = 200;

export function describeLetter(letter: DeadLetter): string[] {
  const { failedAt, reason, routingKey, exchange, handler, attempts, error, properties } = letter;
  const facts = [
    properties.messageId !== undefined && `id ${properties.messageId}`,
    exchange !== '' && `exchange ${exchange}`,
    handler !== undefined && `handler ${handler}`,
    attempts > 0 && counted(attempts, 'attempt'),
  ].filter(Boolean);
  return [
    `${failedAt?.toISOString() ?? '(no time)'}  ${reason ?? '(no reason)'}  ${routingKey}`,
    ...(facts.length > 0 ? [`  ${facts.join(', ')}`] : []),
    ...(error ? [`  error: ${preview(error)}`] : []),
    `  body: ${describeBody(letter)}`,
  ];
}

function describeBody({ body, payload }: DeadLetter): string {
  const size = `(${counted(body.length, 'byte')})`;
  if (isUtf8(body) && body.length > 0) return preview(body.toString('utf8', 0, 4 * (PREVIEW_LENGTH + 1)));
  // It may have been compressed.
  return preview(payloadJson(payload) ?? size);
}

function preview(text: string): string {
  return text.length > PREVIEW_LENGTH ? `${text.slice(0, PREVIEW_LENGTH)}…` : text;
}

/** One line. The body is there byte for byte, since decoding may round a number or fail. */
export function letterJson({ payload, body, headers, properties, ...record }: DeadLetter): string {
  const fields = json({
    ...record,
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
    return json(payload);
  } catch {
    // JSON can be nested too deeply to write, and yet have been read.
    return undefined;
  }
}

/** Parked messages as the page shows them, and its edits as the runtime takes them. All text is bounded. */
import { isDeepStrictEqual } from 'node:util';
import { isDate, isUint8Array } from 'node:util/types';
import { AmqpError, messageOf, orElse } from '../../core/errors.js';
import { isTypedValue } from '../../core/field-value.js';
import { isBookkeeping, type Bodies, type DeadLetter, type DeadLetterEdit } from '../../runtime/index.js';
import type { BodyView, Edit, Field, LetterRow, LetterView } from '../protocol.js';

/** Even with every character escaped, an edited body of this length fits into a request. */
const MAX_BODY_LENGTH = 150_000;
const MAX_DUMP_BYTES = 4_096;
const MAX_FIELD_LENGTH = 10_000;
const MAX_ROW_LENGTH = 300;
/** A larger body isn't worth decoding for its first line. */
const MAX_PREVIEWED_BYTES = 65_536;
// eslint-disable-next-line no-control-regex
const BINARY = /[\u0000-\u0008\u000e-\u001a\u001c-\u001f]/;

export function cut<T extends string | undefined>(text: T, maxLength = MAX_ROW_LENGTH): T {
  return text !== undefined && text.length > maxLength ? (`${text.slice(0, maxLength)}…` as T) : text;
}

export function rowOf(letter: DeadLetter, bodies: Bodies): LetterRow {
  const body = letter.body.length <= MAX_PREVIEWED_BYTES ? bodyOf(letter, bodies) : undefined;
  const preview = body?.text && body.form !== 'bytes' ? cut(body.text) : `(${letter.body.length} bytes)`;
  return { ...headOf(letter, MAX_ROW_LENGTH), preview };
}

export function viewOf(letter: DeadLetter, bodies: Bodies): LetterView {
  const { exchange, handler, code, causes = [], stack, headers, properties } = letter;
  return {
    ...headOf(letter, MAX_FIELD_LENGTH),
    exchange,
    handler,
    code,
    causes,
    stack,
    body: bodyOf(letter, bodies),
    properties: fieldsOf({ ...properties, headers: undefined }),
    headers: fieldsOf(headers).map((field) => {
      if (isBookkeeping(field.name)) return { ...field, isBookkeeping: true };
      const value = headers[field.name];
      const isPlain = typeof value === 'string' ? value === field.text : value === !!value || Number.isFinite(value);
      return isPlain ? { ...field, editable: value as string | number | boolean } : field;
    }),
  };
}

/** Text is sent as the user wrote it, since parsing it would round a long number. */
export function changesOf({ body, headers }: Edit, letter: DeadLetter, bodies: Bodies): DeadLetterEdit {
  const entries = Object.entries(headers ?? {}).map(([name, value]) => [name, value ?? undefined] as const);
  const changes = { headers: Object.fromEntries(entries) };
  if (body === undefined) return changes;
  const { form, fixedBecause } = bodyOf(letter, bodies);
  if (fixedBecause) throw new AmqpError('INVALID_MESSAGE', fixedBecause);
  try {
    const parsed = form === 'text' ? undefined : (JSON.parse(body) as unknown);
    return { ...changes, payload: form === 'decoded' ? parsed : Buffer.from(body) };
  } catch {
    throw new AmqpError('INVALID_MESSAGE', 'The edited payload is not valid JSON');
  }
}

/** A header's value or a decoded payload. A string stays as it is. */
export function textOf(value: unknown): string {
  const plain = plainOf(value);
  if (typeof plain === 'string') return plain;
  return JSON.stringify(plain, function (this: Record<string, unknown>, key) {
    return plainOf(this[key]);
  });
}

function plainOf(value: unknown): unknown {
  if (isTypedValue(value)) return plainOf(value.value);
  if (isUint8Array(value)) return `0x${Buffer.from(value).toString('hex')}`;
  if (isDate(value)) return value.toJSON() ?? 'Invalid Date';
  return typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value)) ? String(value) : value;
}

function headOf(letter: DeadLetter, maxLength: number): Omit<LetterRow, 'preview'> {
  const { fingerprint = '', properties, routingKey, reason, error, attempts, failedAt } = letter;
  return {
    fingerprint,
    messageId: properties.messageId,
    routingKey: cut(routingKey),
    reason: cut(reason),
    error: cut(error, maxLength),
    attempts,
    failedAt: failedAt?.getTime(),
  };
}

function fieldsOf(table: object): Field[] {
  return Object.entries(table)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => ({ name, text: cut(textOf(value), MAX_FIELD_LENGTH) }));
}

function bodyOf(letter: DeadLetter, bodies: Bodies): BodyView {
  const { body } = letter;
  try {
    const { form, text, fixedBecause } = readable(letter, bodies);
    const isCut = text.length > MAX_BODY_LENGTH;
    const tooLong = isCut ? 'The payload is too long to edit here. Export it, and import the changed file' : undefined;
    return { form, text: cut(text, MAX_BODY_LENGTH), bytes: body.length, isCut, fixedBecause: tooLong ?? fixedBecause };
  } catch (error) {
    const fixedBecause = `The payload can't be edited as text: ${messageOf(error)}`;
    return {
      form: 'bytes',
      text: hexDump(body),
      bytes: body.length,
      isCut: body.length > MAX_DUMP_BYTES,
      fixedBecause,
    };
  }
}

/** Throws for a body that is neither text nor understood by a codec. */
function readable(letter: DeadLetter, bodies: Bodies): Pick<BodyView, 'form' | 'text'> & { fixedBecause?: string } {
  const written = bodies.textOf(letter.body, letter.properties);
  if (written !== undefined) {
    if (!written.isJson && BINARY.test(written.text)) throw new Error('it is binary');
    return { form: written.isJson ? 'json' : 'text', text: written.text };
  }
  const { payload } = letter;
  if (payload === undefined) throw new Error(`its codec can't decode it`);
  const text = typeof payload === 'string' ? JSON.stringify(payload) : textOf(payload);
  const isExact = orElse(() => isDeepStrictEqual(JSON.parse(text), payload), false);
  return {
    form: 'decoded',
    text,
    fixedBecause: isExact ? undefined : `The payload has values that JSON can't express`,
  };
}

function hexDump(body: Buffer): string {
  const lines: string[] = [];
  for (let at = 0; at < Math.min(body.length, MAX_DUMP_BYTES); at += 16) {
    const bytes = body.subarray(at, at + 16);
    const hex = bytes.toString('hex').replace(/../g, '$& ').padEnd(48);
    lines.push(`${at.toString(16).padStart(4, '0')}  ${hex} ${bytes.toString('latin1').replace(/[^ -~]/g, '.')}`);
  }
  return lines.join('\n');
}

/** All of a message but its body, as the JSON text that is stored. */
import { isDate, isUint8Array } from 'node:util/types';
import { writeContentHeader } from '../../amqp091/codec/properties.js';
import { messageOf } from '../../core/errors.js';
import { isTypedValue, typed, type FieldType } from '../../core/field-value.js';
import { DEFAULT_LIMITS } from '../../core/message.js';
import { invalidMessage, MAX_NAME_BYTES, type EncodedMessage } from '../../runtime/index.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { Unencodable } from '../../wire/unencodable.js';

export type Envelope = Omit<EncodedMessage, 'body'>;

/** Throws `INVALID_MESSAGE` for what a driver would refuse only when the relay sends it. */
export function writeEnvelope(envelope: Envelope): string {
  for (const part of ['exchange', 'routingKey'] as const) {
    if (Buffer.byteLength(envelope[part]) > MAX_NAME_BYTES)
      throw invalidMessage(`${part} must have at most ${MAX_NAME_BYTES} bytes`);
  }
  try {
    writeContentHeader(new ByteWriter(Buffer.allocUnsafe(512)), 0, 0, envelope.properties, DEFAULT_LIMITS.maxNesting);
  } catch (error) {
    throw invalidMessage(error instanceof Unencodable ? `${error.path} ${error.message}` : messageOf(error));
  }
  return JSON.stringify(tagged(envelope));
}

export function readEnvelope(text: string): Envelope {
  return untagged(JSON.parse(text)) as Envelope;
}

/** What JSON has no form for becomes `[tag, value]`. So does an array, to tell it from those. */
function tagged(value: unknown): unknown {
  if (typeof value === 'bigint') return ['bigint', String(value)];
  if (typeof value === 'number' && !Number.isFinite(value)) return ['number', String(value)];
  if (Object.is(value, -0)) return ['number', '-0'];
  if (typeof value !== 'object' || value === null) return value;
  if (isDate(value)) return ['date', value.getTime()];
  if (isUint8Array(value)) return ['bytes', Buffer.from(value).toString('base64')];
  if (Array.isArray(value)) return ['array', value.map(tagged)];
  if (isTypedValue(value)) return ['typed', tagged(value.value), value.type];
  return Object.fromEntries(Object.entries(value).map(([name, one]) => [name, tagged(one)]));
}

function untagged(stored: unknown): unknown {
  if (typeof stored !== 'object' || stored === null) return stored;
  if (!Array.isArray(stored)) {
    const table = stored as Record<string, unknown>;
    for (const name in table) if (typeof table[name] === 'object') table[name] = untagged(table[name]);
    return table;
  }
  const [tag, value, type] = stored as [string, unknown, FieldType];
  if (tag === 'date') return new Date(value as number);
  if (tag === 'bigint') return BigInt(value as string);
  if (tag === 'number') return Number(value);
  if (tag === 'bytes') return Buffer.from(value as string, 'base64');
  if (tag === 'array') return (value as unknown[]).map(untagged);
  if (tag === 'typed') return typed(type, untagged(value) as never);
  throw invalidMessage(`its stored envelope has a value of the unknown kind '${tag}'`);
}

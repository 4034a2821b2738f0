/** Messages as the broker keeps them: encoded, as they would be on the wire, so that no one shares an object with it. */
import { isUint8Array } from 'node:util/types';
import { readTable } from '../../amqp091/codec/field-reader.js';
import { writeShortString, writeTable } from '../../amqp091/codec/field-writer.js';
import { readExactProperties, writeContentHeader } from '../../amqp091/codec/properties.js';
import type { FieldTable } from '../../core/field-value.js';
import { DEFAULT_LIMITS, type Limits, type OutboundMessage, type OutboundProperties } from '../../core/message.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { refusal, Unencodable } from '../../wire/unencodable.js';

export const TEN_YEARS_MS = 315_360_000_000;

const FRAME_MAX = 131_072;
/** A frame's head, the class, the weight and the body's size. */
const BYTES_BEFORE_PROPERTIES = 19;
/** Above what `limits.maxNesting` may be, with room for the broker's own headers. */
const ANY_NESTING = 1_010;
/** Roughly what the objects around a message's bytes take. */
const OVERHEAD_BYTES = 768;

export interface Death {
  readonly queue: string;
  readonly reason: 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';
  readonly count: number;
  /** The rest of its entry in `x-death`. */
  readonly details: FieldTable;
}

/** Never changed, since several queues may hold it. */
export interface Message {
  readonly exchange: string;
  /** Its routing key, then those in its `CC` header. */
  readonly keys: readonly string[];
  /** Those that were in its `BCC` header. */
  readonly blindKeys: readonly string[];
  readonly body: Buffer;
  /** Its properties and headers. */
  readonly header: Buffer;
  readonly priority: number | undefined;
  readonly ttlMs: number | undefined;
  /** The latest first. */
  readonly deaths: readonly Death[];
}

export function weightOf({ body, header }: Message): number {
  return body.length + header.length + OVERHEAD_BYTES;
}

/** With their wire types. */
export function headersOf({ header }: Message): FieldTable {
  return readExactProperties(header, ANY_NESTING).headers ?? {};
}

/** Its `header` after a change to the properties. Header values keep their wire types. */
export function rewritten(header: Buffer, change: (properties: OutboundProperties) => OutboundProperties): Buffer {
  return encode(change(readExactProperties(header, ANY_NESTING)), ANY_NESTING);
}

export function withHeaders(header: Buffer, added: FieldTable): Buffer {
  return rewritten(header, (properties) => ({ ...properties, headers: { ...properties.headers, ...added } }));
}

/** Throws `INVALID_MESSAGE` where the AMQP 0-9-1 driver would. */
export function messageFrom(exchange: string, routingKey: string, outbound: OutboundMessage, limits: Limits): Message {
  try {
    const { properties } = outbound;
    const body = copyOfBody(outbound.body, limits.maxOutboundBodyBytes);
    checkNames({ exchange, routingKey });
    let header = encode(properties, limits.maxNesting);
    const size = BYTES_BEFORE_PROPERTIES + header.length + 1;
    if (size > FRAME_MAX) {
      throw new Unencodable(`and properties take ${size} bytes, and must fit one frame of ${FRAME_MAX}`, 'headers');
    }
    const keys = [routingKey, ...keysIn(properties.headers, 'CC')];
    const blindKeys = keysIn(properties.headers, 'BCC');
    if (properties.headers?.BCC !== undefined) header = withHeaders(header, { BCC: undefined });
    const ttlMs = ttlOf(properties.expiration);
    return { exchange, keys, blindKeys, body, header, priority: properties.priority, ttlMs, deaths: [] };
  } catch (error) {
    throw refusal('INVALID_MESSAGE', 'Cannot publish the message', error);
  }
}

/** A declaration's arguments as they would arrive, with their wire types. Throws `PRECONDITION_FAILED`. */
export function argumentsFrom(names: Record<string, string>, args: FieldTable = {}): FieldTable {
  try {
    checkNames(names);
    const writer = new ByteWriter();
    writeTable(writer, args, DEFAULT_LIMITS.maxNesting);
    return readTable(new ByteReader(writer.written()), ANY_NESTING, true);
  } catch (error) {
    if (error instanceof Unencodable && !Object.hasOwn(names, error.path)) error.path = `arguments.${error.path}`;
    throw refusal('PRECONDITION_FAILED', 'Cannot send the request', error);
  }
}

/** Encoding is synchronous and calls no one, so one writer serves all. */
const scratch = new ByteWriter();

function encode(properties: OutboundProperties, nesting: number): Buffer {
  scratch.length = 0;
  writeContentHeader(scratch, 0, 0, properties, nesting);
  return Buffer.from(scratch.buffer.subarray(BYTES_BEFORE_PROPERTIES, scratch.length - 1));
}

function checkNames(names: Record<string, string>): void {
  scratch.length = 0;
  for (const path in names) writeShortString(scratch, names[path], path);
}

function copyOfBody(body: unknown, limit: number): Buffer {
  if (typeof body !== 'string' && !isUint8Array(body)) throw new Unencodable('must be a string or bytes', 'body');
  const bytes = Buffer.from(body);
  if (bytes.length <= limit) return bytes;
  throw new Unencodable(`is ${bytes.length} bytes, and limits.maxOutboundBodyBytes is ${limit}`, 'body');
}

/** RabbitMQ passes over entries that aren't strings. */
function keysIn(headers: FieldTable | undefined, name: 'CC' | 'BCC'): string[] {
  const keys = headers?.[name];
  if (keys === undefined) return [];
  if (!Array.isArray(keys)) throw new Unencodable('must be an array of routing keys', `headers.${name}`);
  return (keys as unknown[]).filter((key) => typeof key === 'string');
}

export function textOf(property: string | Uint8Array | undefined | null): string | undefined {
  return typeof property === 'object' && property !== null ? Buffer.from(property).toString() : (property ?? undefined);
}

function ttlOf(expiration: OutboundProperties['expiration']): number | undefined {
  const digits = textOf(expiration);
  if (digits === undefined) return undefined;
  if (!/^\d+$/.test(digits) || Number(digits) > TEN_YEARS_MS) {
    throw new Unencodable('must be whole milliseconds in decimal digits, and at most ten years', 'expiration');
  }
  return Number(digits);
}

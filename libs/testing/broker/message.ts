/** The broker stores messages encoded, as on the wire, so that it never shares a mutable object with a client. */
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
/** In a content header frame: the frame header, and the class, weight and body size fields. */
const BYTES_BEFORE_PROPERTIES = 19;
/** Higher than the largest allowed `limits.maxNesting`, with room for the headers that the broker adds. */
export const BROKER_MAX_NESTING = 1_010;
/** An estimate of the memory that a message's objects use, on top of its bytes. */
const OVERHEAD_BYTES = 768;

export interface Death {
  readonly queue: string;
  readonly reason: 'rejected' | 'expired' | 'maxlen' | 'delivery_limit';
  readonly count: number;
  /** The other fields of its entry in the `x-death` header. */
  readonly details: FieldTable;
}

/** Immutable, since several queues may hold the same message. */
export interface Message {
  readonly exchange: string;
  /** The routing key, then the keys in the `CC` header. */
  readonly routingKeys: readonly string[];
  /** The keys from the `BCC` header, which is removed on publishing. */
  readonly bccKeys: readonly string[];
  readonly body: Buffer;
  /** The properties and headers, in AMQP 0-9-1 encoding. */
  readonly encodedProperties: Buffer;
  readonly priority: number | undefined;
  readonly ttlMs: number | undefined;
  /** The latest first. */
  readonly deaths: readonly Death[];
}

export function memoryBytesOf({ body, encodedProperties }: Message): number {
  return body.length + encodedProperties.length + OVERHEAD_BYTES;
}

/** Decodes the message's headers. Values keep their wire types. */
export function headersOf({ encodedProperties }: Message): FieldTable {
  return readExactProperties(encodedProperties, BROKER_MAX_NESTING).headers ?? {};
}

/** Decodes the properties, applies `change`, and encodes them again. Header values keep their wire types. */
export function rewriteProperties(
  encodedProperties: Buffer,
  change: (properties: OutboundProperties) => OutboundProperties,
): Buffer {
  return encodeProperties(change(readExactProperties(encodedProperties, BROKER_MAX_NESTING)), BROKER_MAX_NESTING);
}

export function withHeaders(encodedProperties: Buffer, added: FieldTable): Buffer {
  return rewriteProperties(encodedProperties, (properties) => ({
    ...properties,
    headers: { ...properties.headers, ...added },
  }));
}

/** Throws `INVALID_MESSAGE` in the same cases as the AMQP 0-9-1 driver. */
export function encodeMessage(
  exchange: string,
  routingKey: string,
  outbound: OutboundMessage,
  limits: Limits,
): Message {
  try {
    const { properties } = outbound;
    const body = copyOfBody(outbound.body, limits.maxOutboundBodyBytes);
    checkShortStrings({ exchange, routingKey });
    let encodedProperties = encodeProperties(properties, limits.maxNesting);
    const size = BYTES_BEFORE_PROPERTIES + encodedProperties.length + 1;
    if (size > FRAME_MAX) {
      throw new Unencodable(`and properties take ${size} bytes, and must fit one frame of ${FRAME_MAX}`, 'headers');
    }
    const routingKeys = [routingKey, ...routingKeysInHeader(properties.headers, 'CC')];
    const bccKeys = routingKeysInHeader(properties.headers, 'BCC');
    if (properties.headers?.BCC !== undefined) encodedProperties = withHeaders(encodedProperties, { BCC: undefined });
    const ttlMs = ttlOf(properties.expiration);
    return {
      exchange,
      routingKeys,
      bccKeys,
      body,
      encodedProperties,
      priority: properties.priority,
      ttlMs,
      deaths: [],
    };
  } catch (error) {
    throw refusal('INVALID_MESSAGE', 'Cannot publish the message', error);
  }
}

/**
 * Returns a request's arguments as the broker would receive them, with their wire types. Throws `PRECONDITION_FAILED`
 * if they, or any of `names`, can't be encoded.
 */
export function toWireArguments(names: Record<string, string>, args: FieldTable = {}): FieldTable {
  try {
    checkShortStrings(names);
    const writer = new ByteWriter();
    writeTable(writer, args, DEFAULT_LIMITS.maxNesting);
    return readTable(new ByteReader(writer.written()), BROKER_MAX_NESTING, true);
  } catch (error) {
    if (error instanceof Unencodable && !Object.hasOwn(names, error.path)) error.path = `arguments.${error.path}`;
    throw refusal('PRECONDITION_FAILED', 'Cannot send the request', error);
  }
}

/** One writer is enough, since encoding is synchronous and runs no callbacks. */
const sharedWriter = new ByteWriter();

function encodeProperties(properties: OutboundProperties, maxNesting: number): Buffer {
  sharedWriter.length = 0;
  writeContentHeader(sharedWriter, 0, 0, properties, maxNesting);
  return Buffer.from(sharedWriter.buffer.subarray(BYTES_BEFORE_PROPERTIES, sharedWriter.length - 1));
}

function checkShortStrings(names: Record<string, string>): void {
  sharedWriter.length = 0;
  for (const path in names) writeShortString(sharedWriter, names[path], path);
}

function copyOfBody(body: unknown, limit: number): Buffer {
  if (typeof body !== 'string' && !isUint8Array(body)) throw new Unencodable('must be a string or bytes', 'body');
  const bytes = Buffer.from(body);
  if (bytes.length <= limit) return bytes;
  throw new Unencodable(`is ${bytes.length} bytes, and limits.maxOutboundBodyBytes is ${limit}`, 'body');
}

/** RabbitMQ ignores entries that aren't strings. */
function routingKeysInHeader(headers: FieldTable | undefined, name: 'CC' | 'BCC'): string[] {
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

/** Writes strings and field tables. The type letters are RabbitMQ's (its errata, section 3), not the specification's. */
import { isDate, isUint8Array } from 'node:util/types';
import { type FieldTable, isTypedValue, type TypedValue } from '../../core/field-value.js';
import { MIB } from '../../core/message.js';
import { isRecord } from '../../core/schema.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { checkInteger, Unencodable, within } from '../../wire/unencodable.js';

/** No frame is this large. Stopping here bounds a table that holds the same large part many times over. */
const MAX_TABLE_BYTES = 16 * MIB;

const MAX_NAMES = 1_024;
const encodedNames = new Map<unknown, Uint8Array>();

const INT64_END = 2n ** 63n;
const UINT64_END = 2n ** 64n;

export function writeShortString(writer: ByteWriter, value: unknown, path?: string): void {
  const at = writer.skip(1);
  const size = writeText(writer, value, path);
  if (size > 255) throw new Unencodable(`is ${size} bytes long, and at most 255 fit`, path);
  writer.buffer[at] = size;
}

/** As `writeShortString`, for a text that is likely to come again. Copying its bytes costs less than encoding it. */
export function writeName(writer: ByteWriter, value: unknown, path?: string): void {
  const known = encodedNames.get(value);
  if (known !== undefined) {
    const at = writer.skip(known.length);
    return writer.buffer.set(known, at);
  }
  const start = writer.length;
  writeShortString(writer, value, path);
  if (typeof value !== 'string') return;
  if (encodedNames.size >= MAX_NAMES) encodedNames.clear();
  encodedNames.set(value, new Uint8Array(writer.buffer.subarray(start, writer.length)));
}

export function writeLongString(writer: ByteWriter, value: unknown): void {
  const at = writer.skip(4);
  writer.uint32At(at, writeText(writer, value));
}

function writeText(writer: ByteWriter, value: unknown, path?: string): number {
  if (typeof value === 'string') return writer.utf8(value);
  if (!isUint8Array(value)) throw new Unencodable('must be a string', path);
  writer.bytes(value);
  return value.length;
}

/** From a `Date`, or from seconds. */
export function writeTimestamp(writer: ByteWriter, value: unknown, path?: string): void {
  // `isDate` knows the dates of other realms too, but is a call into C++.
  const isInstant = value instanceof Date || (typeof value === 'object' && isDate(value));
  const seconds = isInstant ? Math.floor(value.getTime() / 1000) : value;
  if (!isWhole(seconds) || seconds < 0 || (!Number.isSafeInteger(seconds) && seconds >= UINT64_END)) {
    throw new Unencodable('must be a valid date, or whole seconds, from 1970 on', path);
  }
  writer.int64(seconds);
}

/** `nesting` is how many levels of tables and arrays are allowed, this one included. */
export function writeTable(writer: ByteWriter, table: unknown, nesting: number): void {
  if (!isRecord(table)) throw new Unencodable('must be a plain object');
  const start = beginNested(writer, nesting);
  for (const name of Object.keys(table)) {
    const value = (table as FieldTable)[name];
    if (value === undefined) continue;
    try {
      writeName(writer, name, '(its name)');
      writeValue(writer, value, nesting - 1);
    } catch (error) {
      throw within(name, error);
    }
  }
  endNested(writer, start);
}

function writeArray(writer: ByteWriter, items: readonly unknown[], nesting: number): void {
  const start = beginNested(writer, nesting);
  for (let index = 0; index < items.length; index++) {
    try {
      writeValue(writer, items[index], nesting - 1);
    } catch (error) {
      throw within(index, error);
    }
  }
  endNested(writer, start);
}

function beginNested(writer: ByteWriter, nesting: number): number {
  if (nesting < 1) throw new Unencodable('is nested deeper than limits.maxNesting, or contains itself');
  return writer.skip(4);
}

function endNested(writer: ByteWriter, start: number): void {
  const size = writer.length - start - 4;
  if (size > MAX_TABLE_BYTES) throw new Unencodable('is far too large for a frame');
  writer.uint32At(start, size);
}

function writeValue(writer: ByteWriter, value: unknown, nesting: number): void {
  if (typeof value === 'string') writeLongString(tagged(writer, 'S'), value);
  else if (typeof value === 'number') writeNumber(writer, value);
  else if (typeof value === 'boolean') tagged(writer, 't').uint8(Number(value));
  else if (typeof value === 'bigint') tagged(writer, 'l').int64(checkInt64(value));
  else if (value === null) tagged(writer, 'V');
  else if (Array.isArray(value)) writeArray(tagged(writer, 'A'), value, nesting);
  else if (isUint8Array(value)) writeLongString(tagged(writer, 'x'), value);
  else if (isTypedValue(value)) writeTyped(writer, value);
  else if (isRecord(value)) writeTable(tagged(writer, 'F'), value, nesting);
  else if (isDate(value)) writeTimestamp(tagged(writer, 'T'), value);
  else throw new Unencodable(`has the type ${Object.prototype.toString.call(value).slice(8, -1)}, which AMQP lacks`);
}

function writeNumber(writer: ByteWriter, value: number): void {
  if ((value | 0) === value) tagged(writer, 'I').uint32(value);
  else if (Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 63) tagged(writer, 'l').int64(value);
  else tagged(writer, 'd').double(checkFinite(value));
}

function writeTyped(writer: ByteWriter, { type, value }: TypedValue): void {
  switch (type) {
    case 'int8':
      return tagged(writer, 'b').uint8(checkInteger(value, -0x80, 0x7f));
    case 'uint8':
      return tagged(writer, 'B').uint8(checkInteger(value, 0, 0xff));
    case 'int16':
      return tagged(writer, 's').uint16(checkInteger(value, -0x8000, 0x7fff));
    case 'uint16':
      return tagged(writer, 'u').uint16(checkInteger(value, 0, 0xffff));
    case 'int32':
      return tagged(writer, 'I').uint32(checkInteger(value, -0x80000000, 0x7fffffff));
    case 'uint32':
      return tagged(writer, 'i').uint32(checkInteger(value, 0, 0xffffffff));
    case 'int64':
      return tagged(writer, 'l').int64(checkInt64(value));
    case 'float':
      return tagged(writer, 'f').float(checkFinite(Math.fround(checkFinite(value))));
    case 'double':
      return tagged(writer, 'd').double(checkFinite(value));
    case 'decimal':
      tagged(writer, 'D').uint8(checkInteger(value.scale, 0, 0xff, 'scale'));
      return writer.uint32(checkInteger(value.value, 0, 0xffffffff, 'value'));
    case 'timestamp':
      return writeTimestamp(tagged(writer, 'T'), value);
    case 'string':
      return writeLongString(tagged(writer, 'S'), value);
    default:
      throw new Unencodable(`has the unknown type ${String(type)}`);
  }
}

function tagged(writer: ByteWriter, letter: string): ByteWriter {
  writer.uint8(letter.charCodeAt(0));
  return writer;
}

function isWhole(value: unknown): value is number | bigint {
  return typeof value === 'bigint' || Number.isInteger(value);
}

function checkInt64(value: unknown): number | bigint {
  if (isWhole(value) && value >= -INT64_END && value < INT64_END) return value;
  throw new Unencodable('must be a whole number that fits 64 bits with a sign');
}

/** Erlang has no NaN or infinity, and RabbitMQ closes the whole connection when it meets one. */
function checkFinite(value: unknown): number {
  if (typeof value === 'number' && Number.isFinite(value)) return value;
  throw new Unencodable('must be a finite number');
}

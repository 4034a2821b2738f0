/** Reads strings and field tables: RabbitMQ's type letters, and the specification's `U` and `L`. */
import { isUtf8 } from 'node:buffer';
import { type FieldTable, type FieldValue, typed } from '../../core/field-value.js';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';

/** The last second that a `Date` can hold. */
const MAX_DATE_SECONDS = 8.64e12;

/** For names, which come again and again. */
export function readName(reader: ByteReader): string {
  return reader.repeatedUtf8(reader.uint8());
}

/** `text` if the `size` bytes just read were UTF-8, else those bytes. */
export function textOrBytes(reader: ByteReader, text: string, size: number): string | Buffer {
  if (!text.includes('\ufffd') || isUtf8(reader.buffer.subarray(reader.offset - size, reader.offset))) return text;
  reader.offset -= size;
  return reader.bytes(size);
}

/** Seconds where a `Date` can't hold them. */
export function readTimestamp(reader: ByteReader): Date | bigint {
  const seconds = reader.uint64();
  return seconds <= MAX_DATE_SECONDS ? new Date(seconds * 1000) : reader.buffer.readBigUInt64BE(reader.offset - 8);
}

/**
 * `nesting` is how many levels of tables and arrays are allowed, this one included. With `exact`, a value that would
 * be written back as another type comes as a typed value.
 */
export function readTable(reader: ByteReader, nesting: number, exact = false): FieldTable {
  const outerEnd = enter(reader, nesting);
  const table: FieldTable = {};
  while (reader.remaining > 0) {
    const size = reader.uint8();
    const name = textOrBytes(reader, reader.repeatedUtf8(size), size);
    if (typeof name !== 'string') throw malformed('a field name is not UTF-8');
    const value = readValue(reader, nesting - 1, exact);
    // Assigning would reach what the prototype has under that name, such as the setter of `__proto__`.
    if (name in table)
      Object.defineProperty(table, name, { value, enumerable: true, writable: true, configurable: true });
    else table[name] = value;
  }
  reader.end = outerEnd;
  return table;
}

function readArray(reader: ByteReader, nesting: number, exact: boolean): FieldValue[] {
  const outerEnd = enter(reader, nesting);
  const items: FieldValue[] = [];
  while (reader.remaining > 0) items.push(readValue(reader, nesting - 1, exact));
  reader.end = outerEnd;
  return items;
}

/** Narrows the reader to the table or array that starts here, and returns the end to restore. */
function enter(reader: ByteReader, nesting: number): number {
  if (nesting < 1) throw malformed('tables and arrays are nested deeper than limits.maxNesting');
  const { end } = reader;
  const start = reader.skip(reader.uint32());
  reader.over(reader.buffer, start, reader.offset);
  return end;
}

type NarrowType = 'int8' | 'uint8' | 'int16' | 'uint16' | 'uint32' | 'float' | 'double';

function number(type: NarrowType, value: number, exact: boolean): FieldValue {
  return exact ? typed(type, value) : value;
}

function readValue(reader: ByteReader, nesting: number, exact: boolean): FieldValue {
  const code = reader.uint8();
  switch (String.fromCharCode(code)) {
    case 'S': {
      const size = reader.uint32();
      const value = textOrBytes(reader, reader.utf8(size), size);
      return exact && typeof value !== 'string' ? typed('string', value) : value;
    }
    case 'I':
      return reader.int32();
    case 'l':
    case 'L': {
      const value = reader.int64();
      return exact && typeof value === 'number' && (value | 0) === value ? typed('int64', value) : value;
    }
    case 't':
      return reader.uint8() !== 0;
    case 'F':
      return readTable(reader, nesting, exact);
    case 'A':
      return readArray(reader, nesting, exact);
    case 'T': {
      const value = readTimestamp(reader);
      return typeof value === 'bigint' ? typed('timestamp', value) : value;
    }
    case 'd': {
      const value = reader.double();
      return number('double', value, exact && Number.isInteger(value));
    }
    case 'f':
      return number('float', reader.float(), exact);
    case 'b':
      return number('int8', (reader.uint8() << 24) >> 24, exact);
    case 'B':
      return number('uint8', reader.uint8(), exact);
    case 's':
    case 'U':
      return number('int16', (reader.uint16() << 16) >> 16, exact);
    case 'u':
      return number('uint16', reader.uint16(), exact);
    case 'i':
      return number('uint32', reader.uint32(), exact);
    case 'D':
      return typed('decimal', { scale: reader.uint8(), value: reader.uint32() });
    case 'x':
      return reader.bytes(reader.uint32());
    case 'V':
      return null;
    default:
      throw malformed(`a field has the unknown type 0x${code.toString(16)}`);
  }
}

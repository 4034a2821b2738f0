/** Between the values of headers and arguments, which are the same over every driver, and the 1.0 types. */
import { isUtf8 } from 'node:buffer';
import { isDate, isMap, isUint8Array } from 'node:util/types';
import { type FieldTable, type FieldValue, isTypedValue, typed, type TypedValue } from '../../core/field-value.js';
import { isRecord } from '../../core/schema.js';
import { checkInteger, Unencodable, within } from '../../wire/unencodable.js';
import { type Described, isTagged, scalar, type Scalar, textOf, type Uniform, type Value } from './types.js';

const INT64_END = 2n ** 63n;
const MAX_DATE_MS = 8.64e15;
/** Bounds a table that holds the same large part many times over. Every 128 bytes of a text count as an item. */
const MAX_ITEMS = 100_000;

/** IEEE 754's decimal64 with a small coefficient: a sign bit, a biased exponent of 10 bits, and 53 bits of digits. */
const DECIMAL_BIAS = 398;
const DECIMAL_EXPONENT_SHIFT = 21;

/** `nesting` is how many levels of tables and arrays are allowed. Throws `Unencodable`. */
export function fromHeaderValue(value: unknown, nesting: number, budget?: { items: number }): Value {
  if (typeof value === 'string' || typeof value === 'boolean' || value === null || isUint8Array(value)) return value;
  if (typeof value === 'number') return fromNumber(value);
  if (typeof value === 'bigint') {
    return value >= INT64_END && value < 2n * INT64_END ? scalar('ulong', value) : scalar('long', checkInt64(value));
  }
  if (isTypedValue(value)) return fromTyped(value);
  if (isDate(value)) return scalar('timestamp', millisecondsOf(value));
  if (Array.isArray(value) || isRecord(value)) return fromNested(value, nesting, budget ?? { items: MAX_ITEMS });
  throw new Unencodable(`has the type ${Object.prototype.toString.call(value).slice(8, -1)}, which AMQP lacks`);
}

function fromNested(nested: unknown[] | Record<string, unknown>, nesting: number, budget: { items: number }): Value {
  if (nesting < 1) throw new Unencodable('is nested deeper than limits.maxNesting, or contains itself');
  const convert = (step: string | number, item: unknown) => {
    try {
      if ((budget.items -= 1 + (typeof item === 'string' || isUint8Array(item) ? item.length >> 7 : 0)) < 0) {
        throw new Unencodable('is far too large for a header');
      }
      return fromHeaderValue(item, nesting - 1, budget);
    } catch (error) {
      throw within(step, error);
    }
  };
  if (Array.isArray(nested)) return Array.from(nested, (item, index) => convert(index, item));
  const entries = Object.entries(nested).filter(([, item]) => item !== undefined);
  return new Map(entries.map(([name, item]) => [name, convert(name, item)]));
}

function fromNumber(value: number): Value {
  if ((value | 0) === value) return value | 0;
  if (!Number.isFinite(value)) throw new Unencodable('must be a finite number');
  return scalar(Number.isInteger(value) && value >= -(2 ** 63) && value < 2 ** 63 ? 'long' : 'double', value);
}

function fromTyped({ type, value }: TypedValue): Value {
  switch (type) {
    case 'int8':
      return scalar('byte', checkInteger(value, -0x80, 0x7f));
    case 'uint8':
      return scalar('ubyte', checkInteger(value, 0, 0xff));
    case 'int16':
      return scalar('short', checkInteger(value, -0x8000, 0x7fff));
    case 'uint16':
      return scalar('ushort', checkInteger(value, 0, 0xffff));
    case 'int32':
      return checkInteger(value, -0x80000000, 0x7fffffff);
    case 'uint32':
      return scalar('uint', checkInteger(value, 0, 0xffffffff));
    case 'int64':
      return scalar('long', checkInt64(value));
    case 'float':
    case 'double':
      if (typeof value !== 'number') throw new Unencodable('must be a number');
      return scalar(type, value);
    case 'decimal': {
      const bytes = Buffer.alloc(8);
      bytes.writeUInt32BE((DECIMAL_BIAS - checkInteger(value.scale, 0, 0xff, 'scale')) << DECIMAL_EXPONENT_SHIFT);
      bytes.writeUInt32BE(checkInteger(value.value, 0, 0xffffffff, 'value'), 4);
      return scalar('decimal64', bytes);
    }
    case 'timestamp':
      return scalar('timestamp', millisecondsOf(value));
    case 'string':
      // A 1.0 string must be UTF-8.
      return isUtf8(value) ? Buffer.from(value).toString() : value;
    default:
      throw new Unencodable(`has the unknown type ${String(type)}`);
  }
}

function checkInt64(value: unknown, path?: string): number | bigint {
  const whole = typeof value === 'bigint' || (typeof value === 'number' && Number.isInteger(value));
  if (whole && value >= -INT64_END && value < INT64_END) return value;
  throw new Unencodable('must be a whole number that fits 64 bits with a sign', path);
}

/** From a `Date`, or from seconds. */
export function millisecondsOf(time: unknown, path?: string): number | bigint {
  if (!isDate(time)) return checkInt64(BigInt(checkInt64(time, path)) * 1000n, path);
  const milliseconds = time.getTime();
  if (Number.isNaN(milliseconds)) throw new Unencodable('must be a valid date', path);
  return milliseconds;
}

/** Seconds where a `Date` can't hold them. */
export function timeOf(milliseconds: number | bigint): Date | bigint {
  const fits = typeof milliseconds === 'number' && Math.abs(milliseconds) <= MAX_DATE_MS;
  return fits ? new Date(milliseconds) : BigInt(milliseconds) / 1000n;
}

/** With `exact`, a number that would be written back as another type comes as a typed value. */
export function toHeaderValue(value: Value, exact: boolean): FieldValue {
  if (typeof value !== 'object' || value === null || isUint8Array(value)) return value;
  if (Array.isArray(value)) return value.map((item) => toHeaderValue(item, exact));
  if (!isMap(value)) return fromTagged(value, exact);
  const table: FieldTable = {};
  for (const [key, item] of value) setField(table, nameOf(key), toHeaderValue(item, exact));
  return table;
}

const NARROW = { byte: 'int8', ubyte: 'uint8', short: 'int16', ushort: 'uint16', uint: 'uint32' } as const;

function fromTagged({ type, value }: Scalar | Described | Uniform, exact: boolean): FieldValue {
  switch (type) {
    case 'symbol':
      return value;
    case 'long':
    case 'ulong':
      return exact && typeof value === 'number' && (value | 0) === value ? typed('int64', value) : value;
    case 'float':
      return exact ? typed(type, value) : value;
    case 'double':
      return exact && (Number.isInteger(value) || !Number.isFinite(value)) ? typed(type, value) : value;
    case 'timestamp': {
      const time = timeOf(value);
      return typeof time === 'bigint' ? typed('timestamp', time) : time;
    }
    case 'char':
      return value <= 0x10ffff ? String.fromCodePoint(value) : '\ufffd';
    case 'uuid':
      return Buffer.from(value)
        .toString('hex')
        .replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
    case 'decimal32':
    case 'decimal128':
      return value;
    case 'decimal64':
      return toDecimal(Buffer.from(value));
    case 'described':
      return toHeaderValue(value, exact);
    case 'array':
      return value.map((item) => toHeaderValue(item, exact));
    default:
      return exact ? typed(NARROW[type], value) : value;
  }
}

/** The bytes themselves where a header's decimal can't hold the number. */
function toDecimal(bytes: Buffer): FieldValue {
  const scale = DECIMAL_BIAS - bytes.readUInt32BE(0) / 2 ** DECIMAL_EXPONENT_SHIFT;
  const fits = Number.isInteger(scale) && scale >= 0 && scale <= 0xff;
  return fits ? typed('decimal', { scale, value: bytes.readUInt32BE(4) }) : bytes;
}

/** A map's key as a name. */
export function nameOf(key: Value): string {
  const plain =
    textOf(key) ?? (isTagged(key) && key.type === 'ulong' ? key.value.toString() : toHeaderValue(key, false));
  return typeof plain === 'string' ? plain : toJson(plain);
}

/** Bytes become base64, and an integer past 2^53 its digits in a string. */
export function toJson(value: FieldValue): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    const original = this[key];
    if (isUint8Array(original)) return Buffer.from(original).toString('base64');
    return typeof item === 'bigint' ? item.toString() : item;
  });
}

/** Assigning `__proto__` would reach the prototype's setter. */
export function setField(table: FieldTable, name: string, value: FieldValue): void {
  if (name !== '__proto__') table[name] = value;
  else Object.defineProperty(table, name, { value, enumerable: true, writable: true, configurable: true });
}

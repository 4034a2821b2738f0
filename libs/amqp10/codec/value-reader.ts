/** Reads every encoding of every type. Whatever breaks the rules throws `PROTOCOL_ERROR`. */
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import { Code, described, scalar, type TypeName, type Uniform, type Value, WIDE } from './types.js';

/** By the upper four bits of a format code, section 1.2. From 0xa on, the width is that of a size. */
const WIDTHS = [-1, -1, -1, -1, 0, 1, 2, 4, 8, 16, 1, 4, 1, 4, 1, 4];

/**
 * An array's elements may take no bytes at all, so only this ties their count to the input. The larger the input, the
 * more arrays it can hold, and the fewer such elements each may have.
 */
function maxEmptyElements({ buffer }: ByteReader): number {
  return Math.max(4, Math.min(0xff, 2 ** 20 / buffer.length));
}

const TYPE_NAMES = new Map(
  Object.entries(Code).map(([encoding, code]): [number, TypeName] => {
    const type = encoding.replace(/^(true|false)$/, 'boolean').replace(/^small|0$|(?<!\d)8$/, '');
    return [code, type.toLowerCase() as TypeName];
  }),
);

function unexpected(code: number, wanted: string): Error {
  return malformed(`the format code 0x${code.toString(16)} stands where ${wanted} belongs`);
}

export function readSize(reader: ByteReader, code: number): number {
  return code & WIDE ? reader.uint32() : reader.uint8();
}

/** Needs no recursion, and also passes over types that a later version may add. */
export function skipValue(reader: ByteReader): void {
  for (let left = 1; left > 0; left--) {
    const code = reader.uint8();
    if (code === Code.described) left += 2;
    else if (code < Code.null) throw unexpected(code, 'a value');
    else reader.skip(code < Code.binary8 ? WIDTHS[code >> 4] : readSize(reader, code));
  }
}

/** Narrows the reader to a compound's items and returns their count. The caller restores `reader.end`. */
function enter(reader: ByteReader, code: number): number {
  const start = reader.skip(readSize(reader, code));
  const count = readSize(reader.over(reader.buffer, start, reader.offset), code);
  if (count > reader.remaining + (code >= Code.array8 ? maxEmptyElements(reader) : 0)) {
    throw malformed(`${count} items cannot fit ${reader.remaining} bytes`);
  }
  if ((code | WIDE) === Code.map && count % 2 !== 0) throw malformed('a map has a key without a value');
  return count;
}

/** Narrows the reader to the list that starts here, and returns its count. `leave` undoes that. */
export function enterList(reader: ByteReader): number {
  return enterCompound(reader, Code.list, Code.list0, 'a list');
}

/** As `enterList`. Counts keys and values, and takes null for an empty map. */
export function enterMap(reader: ByteReader): number {
  return enterCompound(reader, Code.map, Code.null, 'a map');
}

function enterCompound(reader: ByteReader, wide: number, empty: number, name: string): number {
  const code = reader.uint8();
  if ((code | WIDE) === wide) return enter(reader, code);
  if (code !== empty) throw unexpected(code, name);
  reader.end = reader.offset;
  return 0;
}

/** Passes over the items that were not read. `outerEnd` is what `reader.end` was before entering. */
export function leave(reader: ByteReader, outerEnd: number): void {
  reader.offset = reader.end;
  reader.end = outerEnd;
}

// These read a field of a composite. Null, or the end of its list, gives `undefined`.

export function nextCode(reader: ByteReader): number {
  return reader.offset < reader.end ? reader.buffer[reader.offset++] : Code.null;
}

export function skipField(reader: ByteReader): void {
  if (reader.offset < reader.end) skipValue(reader);
}

export function readUintField(reader: ByteReader): number | undefined {
  const code = nextCode(reader);
  if (code === Code.uint) return reader.uint32();
  if (code === Code.smallUint || code === Code.ubyte) return reader.uint8();
  if (code === Code.uint0) return 0;
  if (code === Code.null) return undefined;
  throw unexpected(code, 'an unsigned integer');
}

export function readBooleanField(reader: ByteReader): boolean | undefined {
  const code = nextCode(reader);
  if (code === Code.true || code === Code.false) return code === Code.true;
  if (code === Code.null) return undefined;
  if (code === Code.boolean) return reader.uint8() !== 0;
  throw unexpected(code, 'a boolean');
}

/** `nesting` is how many levels of compound and described values are allowed, this one included. */
export function readValue(reader: ByteReader, nesting: number): Value {
  return readEncoded(reader, reader.uint8(), nesting);
}

/** The value behind a format code that has been read. */
export function readEncoded(reader: ByteReader, code: number, nesting: number): Value {
  if (code === Code.described || code >= Code.list8) return readNested(reader, code, nesting);
  switch (code) {
    case Code.null:
      return null;
    case Code.true:
    case Code.false:
      return code === Code.true;
    case Code.boolean:
      return reader.uint8() !== 0;
    case Code.string8:
    case Code.string:
      return reader.utf8(readSize(reader, code));
    case Code.symbol8:
    case Code.symbol:
      return scalar('symbol', reader.repeatedUtf8(readSize(reader, code)));
    case Code.binary8:
    case Code.binary:
      return reader.bytes(readSize(reader, code));
    case Code.list0:
      return [];
    case Code.smallInt:
      return (reader.uint8() << 24) >> 24;
    case Code.int:
      return reader.int32();
    case Code.byte:
    case Code.smallLong:
      return scalar(code === Code.byte ? 'byte' : 'long', (reader.uint8() << 24) >> 24);
    case Code.short:
      return scalar('short', (reader.uint16() << 16) >> 16);
    case Code.long:
    case Code.timestamp:
      return scalar(code === Code.long ? 'long' : 'timestamp', reader.int64());
    case Code.ubyte:
      return scalar('ubyte', reader.uint8());
    case Code.ushort:
      return scalar('ushort', reader.uint16());
    case Code.uint0:
    case Code.smallUint:
      return scalar('uint', code === Code.uint0 ? 0 : reader.uint8());
    case Code.uint:
    case Code.char:
      return scalar(code === Code.uint ? 'uint' : 'char', reader.uint32());
    case Code.ulong0:
    case Code.smallUlong:
      return scalar('ulong', code === Code.ulong0 ? 0 : reader.uint8());
    case Code.ulong: {
      const value = reader.uint64();
      return scalar('ulong', Number.isSafeInteger(value) ? value : reader.buffer.readBigUInt64BE(reader.offset - 8));
    }
    case Code.float:
      return scalar('float', reader.float());
    case Code.double:
      return scalar('double', reader.double());
    case Code.decimal32:
      return scalar('decimal32', reader.bytes(4));
    case Code.decimal64:
      return scalar('decimal64', reader.bytes(8));
    case Code.decimal128:
    case Code.uuid:
      return scalar(code === Code.uuid ? 'uuid' : 'decimal128', reader.bytes(16));
    default:
      throw unexpected(code, 'a value');
  }
}

function readNested(reader: ByteReader, code: number, nesting: number): Value {
  if (nesting < 1) throw malformed('values are nested deeper than limits.maxNesting');
  if (code === Code.described) return described(readValue(reader, nesting - 1), readValue(reader, nesting - 1));
  const type = TYPE_NAMES.get(code);
  if (type === undefined) throw unexpected(code, 'a value');

  const { end } = reader;
  const count = enter(reader, code);
  let compound: Value;
  if (type === 'array') {
    compound = readElements(reader, count, nesting - 1);
  } else if (type === 'list') {
    compound = [];
    while (compound.length < count) compound.push(readValue(reader, nesting - 1));
  } else {
    compound = new Map();
    for (let left = count; left > 0; left -= 2) {
      compound.set(readValue(reader, nesting - 1), readValue(reader, nesting - 1));
    }
  }
  if (reader.remaining > 0) throw malformed(`a ${type}'s items end ${reader.remaining} bytes before it does`);
  reader.end = end;
  return compound;
}

function readElements(reader: ByteReader, count: number, nesting: number): Uniform {
  const descriptors: Value[] = [];
  // Some encoders give an empty array no constructor.
  let code = count === 0 ? nextCode(reader) : reader.uint8();
  for (; code === Code.described; code = reader.uint8()) descriptors.push(readValue(reader, nesting));
  const of = TYPE_NAMES.get(code);
  if (of === undefined) throw unexpected(code, "an array's constructor");
  const value: Value[] = [];
  while (value.length < count) value.push(readEncoded(reader, code, nesting));
  return { type: 'array', of, descriptors, value };
}

/** Writes values, each in its shortest encoding. Callers check ranges. */
import { isMap, isUint8Array } from 'node:util/types';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { Code, type Described, type Scalar, type TypeName, type Uniform, type Value, WIDE } from './types.js';

export function writeBoolean(writer: ByteWriter, value: boolean): void {
  writer.uint8(value ? Code.true : Code.false);
}

export function writeUint(writer: ByteWriter, value: number): void {
  if (value === 0) return writer.uint8(Code.uint0);
  if (value <= 0xff) return writer.uint16((Code.smallUint << 8) | value);
  writer.uint8(Code.uint);
  writer.uint32(value);
}

function writeInt(writer: ByteWriter, value: number): void {
  if (value >= -0x80 && value <= 0x7f) return writer.uint16((Code.smallInt << 8) | (value & 0xff));
  writer.uint8(Code.int);
  writer.uint32(value);
}

/** The start of one of the specification's own described types. */
export function writeDescriptor(writer: ByteWriter, code: number): void {
  writer.uint16(Code.smallUlong);
  writer.uint8(code);
}

/** The constructor and size of a binary, a string or a symbol. `code` is that of its short form. */
export function writeSize(writer: ByteWriter, code: number, size: number): void {
  if (size <= 0xff) return writer.uint16((code << 8) | size);
  writer.uint8(code | WIDE);
  writer.uint32(size);
}

/** A binary, a string or a symbol. Returns its size in bytes. */
export function writeVariable(writer: ByteWriter, code: number, value: string | Uint8Array): number {
  if (typeof value !== 'string') {
    writeSize(writer, code, value.length);
    writer.bytes(value);
    return value.length;
  }
  // A UTF-16 unit takes at most three bytes, so a text this short fits the short form without being measured.
  if (value.length > 85) {
    const size = Buffer.byteLength(value);
    writeSize(writer, code, size);
    return writer.measuredUtf8(value, size);
  }
  const at = writer.skip(2);
  const size = writer.utf8(value);
  writer.uint16At(at, (code << 8) | size);
  return size;
}

/** Starts a list, a map or an array in its short form. The result goes to `endCompound`. */
export function beginCompound(writer: ByteWriter): number {
  return writer.skip(3);
}

/** `code` is that of the short form. Content that has outgrown it is moved up. */
export function endCompound(writer: ByteWriter, at: number, code: number, count: number): void {
  const size = writer.length - at - 3;
  if (count === 0 && code === Code.list8) {
    writer.length = at;
    writer.uint8(Code.list0);
  } else if (size < 0xff && count <= 0xff) {
    writer.buffer[at] = code;
    writer.uint16At(at + 1, ((size + 1) << 8) | count);
  } else {
    writer.skip(6);
    writer.buffer.copyWithin(at + 9, at + 3, at + 3 + size);
    writer.buffer[at] = code | WIDE;
    writer.uint32At(at + 1, size + 4);
    writer.uint32At(at + 5, count);
  }
}

export function writeValue(writer: ByteWriter, value: Value): void {
  if (value === null) writer.uint8(Code.null);
  else if (typeof value === 'boolean') writeBoolean(writer, value);
  else if (typeof value === 'number') writeInt(writer, value);
  else if (typeof value === 'string') writeVariable(writer, Code.string8, value);
  else if (isUint8Array(value)) writeVariable(writer, Code.binary8, value);
  else if (Array.isArray(value)) writeCompound(writer, Code.list8, value);
  else if (isMap(value)) writeCompound(writer, Code.map8, value);
  else writeTagged(writer, value);
}

function writeTagged(writer: ByteWriter, tagged: Scalar | Described | Uniform): void {
  const { type, value } = tagged;
  if (type === 'array') return writeCompound(writer, Code.array8, tagged);
  if (type === 'uint') return writeUint(writer, value);
  if (type === 'symbol') return void writeVariable(writer, Code.symbol8, value);
  if (type === 'ulong' && value <= 0xff) {
    return value > 0 ? writer.uint16((Code.smallUlong << 8) | Number(value)) : writer.uint8(Code.ulong0);
  }
  if (type === 'long' && value >= -0x80 && value <= 0x7f) {
    return writer.uint16((Code.smallLong << 8) | (Number(value) & 0xff));
  }
  writer.uint8(Code[type]);
  if (type !== 'described') return writeScalar(writer, tagged);
  writeValue(writer, tagged.descriptor);
  writeValue(writer, value);
}

type Compound = Value[] | Map<Value, Value> | Uniform;

function writeCompound(writer: ByteWriter, code: number, compound: Compound): void {
  const at = beginCompound(writer);
  endCompound(writer, at, code, writeItems(writer, compound));
}

/** Returns their count. */
function writeItems(writer: ByteWriter, compound: Compound): number {
  if (Array.isArray(compound) || isMap(compound)) {
    const items = Array.isArray(compound) ? compound : [...compound].flat(1);
    for (const item of items) writeValue(writer, item);
    return items.length;
  }
  for (const descriptor of compound.descriptors) {
    writer.uint8(Code.described);
    writeValue(writer, descriptor);
  }
  writer.uint8(Code[compound.of]);
  for (const item of compound.value) writeElement(writer, compound.of, item);
  return compound.value.length;
}

/** An array's element: its type's widest encoding, without the constructor. */
function writeElement(writer: ByteWriter, type: TypeName, value: Value): void {
  if (type === 'null') return;
  if (type === 'boolean') return writer.uint8(Number(value));
  if (type === 'int') return writer.uint32(value as number);
  if (Code[type] < Code.binary8) return writeScalar(writer, value as Scalar);

  const at = writer.skip(4);
  if (type === 'binary') writer.bytes(value as Uint8Array);
  else if (type === 'string') writer.utf8(value as string);
  else if (type === 'symbol') writer.utf8((value as Scalar<'symbol'>).value);
  else writer.uint32At(writer.skip(4), writeItems(writer, value as Compound));
  writer.uint32At(at, writer.length - at - 4);
}

/** One of fixed width, without the constructor. */
function writeScalar(writer: ByteWriter, { type, value }: Scalar): void {
  switch (type) {
    case 'ubyte':
    case 'byte':
      return writer.uint8(value);
    case 'ushort':
    case 'short':
      return writer.uint16(value);
    case 'uint':
    case 'char':
      return writer.uint32(value);
    case 'ulong':
    case 'long':
    case 'timestamp':
      return writer.int64(value);
    case 'float':
      return writer.float(value);
    case 'double':
      return writer.double(value);
    default:
      return writer.bytes(value as Uint8Array);
  }
}

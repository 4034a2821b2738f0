/** Encodes and decodes any method by walking its row of the table. */
import { DEFAULT_LIMITS } from '../../core/message.js';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { checkInteger, Unencodable, within } from '../../wire/unencodable.js';
import { readName, readTable } from './field-reader.js';
import { writeLongString, writeShortString, writeTable } from './field-writer.js';
import { beginFrame, endFrame, METHOD_FRAME } from './frames.js';
import {
  type Args,
  type Domains,
  type Fields,
  type Method,
  methodId,
  type MethodName,
  METHODS,
} from './method-table.js';

/** A user's `limits.maxNesting` is about messages: a low one must not make the broker's own tables unreadable. */
const NESTING = DEFAULT_LIMITS.maxNesting;

interface Codec<T> {
  write(writer: ByteWriter, value: unknown): void;
  read(reader: ByteReader): T;
}

/** A field that is left out is written as its domain's zero. */
const CODECS: { [D in Exclude<keyof Domains, 'bit'>]: Codec<Domains[D]> } = {
  octet: { write: (to, value = 0) => to.uint8(checkInteger(value, 0, 0xff)), read: (from) => from.uint8() },
  short: { write: (to, value = 0) => to.uint16(checkInteger(value, 0, 0xffff)), read: (from) => from.uint16() },
  long: { write: (to, value = 0) => to.uint32(checkInteger(value, 0, 0xffffffff)), read: (from) => from.uint32() },
  longlong: { write: (to, value = 0) => to.int64(checkInteger(value, 0, 2 ** 53)), read: (from) => from.uint64() },
  shortstr: { write: (to, value = '') => writeShortString(to, value), read: readName },
  longstr: { write: (to, value = '') => writeLongString(to, value), read: (from) => from.bytes(from.uint32()) },
  table: { write: (to, value = {}) => writeTable(to, value, NESTING), read: (from) => readTable(from, NESTING) },
};

const NAMES = new Map((Object.keys(METHODS) as MethodName[]).map((name) => [methodId(name), name]));

function fieldsOf(name: MethodName): [string, keyof Domains][] {
  return Object.entries<keyof Domains>(METHODS[name][2] satisfies Fields);
}

/** A whole frame. Throws `Unencodable`. */
export function encodeMethod<N extends MethodName>(
  channel: number,
  name: N,
  args: Partial<Args<N>>,
  frameMax = Infinity,
): Buffer {
  const writer = new ByteWriter();
  const start = beginFrame(writer, METHOD_FRAME, channel);
  writer.uint32(methodId(name));
  // Section 4.2.5.2: neighbouring bits share an octet, from the low bit up. No method has more than eight in a row.
  let bit = 0;
  for (const [field, domain] of fieldsOf(name)) {
    const value = (args as Record<string, unknown>)[field];
    if (domain === 'bit') {
      if (bit === 0) writer.uint8(0);
      if (value) writer.buffer[writer.length - 1] |= 1 << bit;
      bit++;
      continue;
    }
    bit = 0;
    try {
      CODECS[domain].write(writer, value);
    } catch (error) {
      throw within(field, error);
    }
  }
  const size = endFrame(writer, start);
  if (size > frameMax) throw new Unencodable(`take ${size} bytes, and a frame holds ${frameMax}`, 'its arguments');
  return writer.written();
}

/** Reads the fields that follow the `id` in a method frame. */
export function decodeMethod(id: number, reader: ByteReader): Method {
  const name = NAMES.get(id);
  if (name === undefined) throw malformed(`method ${id & 0xffff} of class ${id >>> 16} is unknown`);
  const method: Record<string, unknown> = { name };
  let bit = 0;
  let bits = 0;
  for (const [field, domain] of fieldsOf(name)) {
    if (domain === 'bit') {
      if (bit === 0) bits = reader.uint8();
      method[field] = (bits & (1 << bit++)) !== 0;
    } else {
      bit = 0;
      method[field] = CODECS[domain].read(reader);
    }
  }
  return method as Method;
}

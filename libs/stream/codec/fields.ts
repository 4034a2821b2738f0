/** The protocol's types, each as a pair of a writer and a reader, and the ways to combine them. */
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { Unencodable, within } from '../../wire/unencodable.js';

export interface Field<T> {
  write(writer: ByteWriter, value: T): void;
  read(reader: ByteReader): T;
}

export type ValueOf<F> = F extends Field<infer T> ? T : never;

const MAX_STRING_BYTES = 0x7fff;

export const uint8: Field<number> = { write: (to, value) => to.uint8(value), read: (from) => from.uint8() };
export const uint16: Field<number> = { write: (to, value) => to.uint16(value), read: (from) => from.uint16() };
export const uint32: Field<number> = { write: (to, value) => to.uint32(value), read: (from) => from.uint32() };

export const uint64: Field<bigint> = {
  write: (writer, value) => writer.int64(value),
  read: (reader) => reader.buffer.readBigUInt64BE(reader.skip(8)),
};

/** A length of -1 is null, which is read as the empty string. */
export const string: Field<string> = {
  write(writer, value) {
    const at = writer.skip(2);
    const size = writer.utf8(value);
    if (size > MAX_STRING_BYTES) throw new Unencodable(`is ${size} bytes long, and at most ${MAX_STRING_BYTES} fit`);
    writer.uint16At(at, size);
  },
  read(reader) {
    const size = reader.uint16();
    return size === 0xffff ? '' : reader.utf8(size);
  },
};

export const bytes: Field<Uint8Array> = {
  write(writer, value) {
    writer.uint32(value.length);
    writer.bytes(value);
  },
  read: (reader) => reader.bytes(Math.max(reader.int32(), 0)),
};

export function list<T>(item: Field<T>): Field<readonly T[]> {
  return {
    write(writer, values) {
      writer.uint32(values.length);
      for (const value of values) item.write(writer, value);
    },
    read(reader) {
      const count = reader.uint32();
      if (count > reader.remaining)
        throw malformed(`a list of ${count} items starts where ${reader.remaining} bytes remain`);
      return Array.from({ length: count }, () => item.read(reader));
    },
  };
}

/** The members follow one another in the order given. */
export function struct<T extends object>(members: { [K in keyof T]: Field<T[K]> }): Field<T> {
  const names = Object.keys(members) as (keyof T & string)[];
  return {
    write(writer, value) {
      for (const name of names) {
        try {
          members[name].write(writer, value[name]);
        } catch (error) {
          throw within(name, error);
        }
      }
    },
    read: (reader) => Object.fromEntries(names.map((name) => [name, members[name].read(reader)])) as T,
  };
}

export type Properties = Readonly<Record<string, string>>;

const pairs = list(struct({ key: string, value: string }));

export const properties: Field<Properties> = {
  write: (writer, table) =>
    pairs.write(
      writer,
      Object.entries(table).map(([key, value]) => ({ key, value })),
    ),
  read: (reader) => Object.fromEntries(pairs.read(reader).map(({ key, value }) => [key, value])),
};

/** A `bigint` is an offset. `'none'` is only for answering a ConsumerUpdate. */
export type OffsetSpec = 'none' | 'first' | 'last' | 'next' | bigint | Date;

const NAMED_OFFSETS = ['none', 'first', 'last', 'next'] as const;
const BY_OFFSET = 4;
const BY_TIME = 5;

export const offsetSpec: Field<OffsetSpec> = {
  write(writer, spec) {
    if (typeof spec === 'string') return writer.uint16(NAMED_OFFSETS.indexOf(spec));
    writer.uint16(typeof spec === 'bigint' ? BY_OFFSET : BY_TIME);
    writer.int64(typeof spec === 'bigint' ? spec : spec.getTime());
  },
  read(reader) {
    const type = reader.uint16();
    if (type > BY_TIME) throw malformed(`no offset has the type ${type}`);
    if (type === BY_OFFSET) return uint64.read(reader);
    return type === BY_TIME ? new Date(Number(reader.int64())) : NAMED_OFFSETS[type];
  },
};

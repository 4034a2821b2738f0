/** Values of every type, as fixed samples and as arbitraries. */
import fc from 'fast-check';
import { described, scalar, type TypeName, type Uniform, type Value } from '../../libs/amqp10/codec/types.js';
import { readValue } from '../../libs/amqp10/codec/value-reader.js';
import { writeValue } from '../../libs/amqp10/codec/value-writer.js';
import { ByteReader } from '../../libs/wire/byte-reader.js';
import { ByteWriter } from '../../libs/wire/byte-writer.js';

export function bytesOf(write: (writer: ByteWriter) => unknown): Buffer {
  const writer = new ByteWriter();
  write(writer);
  return writer.written();
}

export const encode = (value: Value) => bytesOf((writer) => writeValue(writer, value));

export function decode(bytes: Buffer, nesting = 64): Value {
  const reader = new ByteReader(bytes);
  const value = readValue(reader, nesting);
  if (reader.remaining > 0) throw new Error(`${reader.remaining} bytes were left over`);
  return value;
}

export const hex = (digits: string) => Buffer.from(digits.replaceAll(' ', ''), 'hex');
export const symbol = (name: string) => scalar('symbol', name);
export const arrayOf = (of: TypeName, value: Value[], ...descriptors: Value[]): Uniform => ({
  type: 'array',
  of,
  descriptors,
  value,
});

const UUID = hex('00112233 4455 6677 8899 aabbccddeeff');

/** The type's name in the specification, a value, and how Python prints what Proton makes of it. */
export const SAMPLES: [type: string, value: Value, printed?: string][] = [
  ['null', null, 'None'],
  ['boolean', true, 'True'],
  ['boolean', false, 'False'],
  ['ubyte', scalar('ubyte', 200), 'ubyte(200)'],
  ['ushort', scalar('ushort', 60_000), 'ushort(60000)'],
  ...[0, 200, 4e9].map((n): [string, Value, string] => ['uint', scalar('uint', n), `uint(${n})`]),
  ...[0, 200, 2 ** 40, 2n ** 64n - 1n].map((n): [string, Value, string] => [
    'ulong',
    scalar('ulong', n),
    `ulong(${n})`,
  ]),
  ['byte', scalar('byte', -100), 'byte(-100)'],
  ['short', scalar('short', -30_000), 'short(-30000)'],
  ...[-100, -2e9].map((n): [string, Value, string] => ['int', n, `int32(${n})`]),
  ...[-100, -(2 ** 40), -(2n ** 63n)].map((n): [string, Value, string] => ['long', scalar('long', n), `${n}`]),
  ['float', scalar('float', 1.5), 'float32(1.5)'],
  ['double', scalar('double', 0.1), '0.1'],
  ['decimal32', scalar('decimal32', hex('00000007')), 'decimal32(7)'],
  ['decimal64', scalar('decimal64', hex('0000000000000007')), 'decimal64(7)'],
  ['decimal128', scalar('decimal128', UUID)],
  ['char', scalar('char', 0x1f69a), "char('🚚')"],
  ['timestamp', scalar('timestamp', 1_700_000_000_123), 'timestamp(1700000000123)'],
  ['uuid', scalar('uuid', UUID), "UUID('00112233-4455-6677-8899-aabbccddeeff')"],
  ['binary', Buffer.of(0, 255), "b'\\x00\\xff'"],
  ['binary', Buffer.alloc(300, 1)],
  ['string', 'grüße', "'grüße'"],
  ['string', 'é'.repeat(300), `'${'é'.repeat(300)}'`],
  ['symbol', symbol('amqp:x'), "symbol('amqp:x')"],
  ['symbol', symbol('s'.repeat(300))],
  ['list', [], '[]'],
  ['list', ['a', [true]], "['a', [True]]"],
  ['list', Array<Value>(300).fill('x')],
  ['map', new Map<Value, Value>([[symbol('k'), 'v']]), "{symbol('k'): 'v'}"],
  ['map', new Map<Value, Value>([['long', 'x'.repeat(300)]])],
  ['array', arrayOf('int', [1, -70_000])],
  ['array', arrayOf('symbol', [symbol('a'), symbol('b')])],
  ['array', arrayOf('string', Array<Value>(300).fill('x'))],
  ['array', arrayOf('list', [['a'], ['b', 1]], scalar('ulong', 300))],
  ['described', described(symbol('example:point'), [1, 2]), "Described(symbol('example:point'), [int32(1), int32(2)])"],
];

const narrowed = (value: bigint) => (Number.isSafeInteger(Number(value)) ? Number(value) : value);
const whole = (min: number, max: number) => fc.integer({ min, max });
const wide = (min: bigint, max: bigint) =>
  fc.oneof(fc.bigInt({ min, max }), fc.bigInt({ min: 0n, max: 300n })).map(narrowed);
const sized = (length: number) =>
  fc.uint8Array({ minLength: length, maxLength: length }).map((bytes) => Buffer.from(bytes));
const int64 = wide(-(2n ** 63n), 2n ** 63n - 1n);

export const anyText = fc.oneof(
  fc.string({ unit: 'grapheme' }),
  fc.string({ minLength: 80, maxLength: 300, size: 'max' }),
);
export const anyBytes = fc.uint8Array({ maxLength: 300, size: 'max' }).map((bytes) => Buffer.from(bytes));
export const anyUint = fc.oneof(whole(0, 300), whole(0, 2 ** 32 - 1));

const SCALARS = {
  ubyte: whole(0, 255),
  ushort: whole(0, 65_535),
  uint: anyUint,
  ulong: wide(0n, 2n ** 64n - 1n),
  byte: whole(-128, 127),
  short: whole(-32_768, 32_767),
  long: int64,
  float: fc.float(),
  double: fc.double(),
  decimal32: sized(4),
  decimal64: sized(8),
  decimal128: sized(16),
  char: whole(0, 0x10ffff),
  timestamp: int64,
  uuid: sized(16),
  symbol: fc.string({ maxLength: 300, size: 'max' }),
};

const LEAVES = Object.entries<fc.Arbitrary<any>>({
  null: fc.constant(null),
  boolean: fc.boolean(),
  int: fc.integer(),
  string: anyText,
  binary: anyBytes,
  ...Object.fromEntries(
    Object.entries<fc.Arbitrary<any>>(SCALARS).map(([type, values]) => [
      type,
      values.map((value) => ({ type, value })),
    ]),
  ),
});

function valueTo(depth: number): fc.Arbitrary<Value> {
  if (depth === 0) return fc.oneof(...LEAVES.map(([, leaf]) => leaf));
  const inner = valueTo(depth - 1);
  const few = <T>(item: fc.Arbitrary<T>, maxLength = 4) => fc.array(item, { maxLength });
  const uniform = (types: [string, fc.Arbitrary<any>][]) =>
    fc.oneof(
      ...types.map(([of, item]) =>
        fc
          .tuple(few(item), few(valueTo(0), 2))
          .map(([items, descriptors]) => arrayOf(of as TypeName, items, ...descriptors)),
      ),
    );
  const map = few(fc.tuple(anyText, inner)).map((entries) => new Map(entries));
  return fc.oneof(
    valueTo(0),
    few(inner),
    map,
    fc.tuple(valueTo(0), inner).map(([descriptor, value]) => described(descriptor, value)),
    uniform(LEAVES),
    uniform([
      ['list', few(inner)],
      ['map', map],
      ['array', uniform(LEAVES)],
    ]),
  );
}

export const anyValue = valueTo(3);

/** `bytes` with a few of them changed, which makes sizes, counts and format codes lie. */
export function damaged(bytes: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer> {
  const changes = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.constantFrom(0, 255))), {
    minLength: 1,
    maxLength: 3,
  });
  return fc.tuple(bytes, changes).map(([original, edits]) => {
    const copy = Buffer.from(original);
    for (const [at, byte] of edits) copy[at % copy.length] = byte;
    return copy;
  });
}

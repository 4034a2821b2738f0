import fc from 'fast-check';
import { anyValue, arrayOf, damaged, decode, encode, hex, symbol } from '../../../test/amqp10/values.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { scalar, type Value } from './types.js';
import { readValue, skipValue } from './value-reader.js';

const PROTOCOL_ERROR = expect.objectContaining({ code: 'PROTOCOL_ERROR' });

describe('a value', () => {
  it('is read back with its type, and skipped to its very end', () => {
    fc.assert(
      fc.property(anyValue, (value) => {
        const bytes = encode(value);
        const reader = new ByteReader(Buffer.concat([bytes, hex('ff')]));
        skipValue(reader);

        expect(decode(bytes)).toEqual(value);
        expect(reader.remaining).toBe(1);
      }),
      { numRuns: 500 },
    );
  });

  it.each<[string, Value]>([
    ['56 01', true],
    ['56 00', false],
    ['70 00000000', scalar('uint', 0)],
    ['80 0000000000000001', scalar('ulong', 1)],
    ['71 ffffffff', -1],
    ['81 ffffffffffffffff', scalar('long', -1)],
    ['b1 00000001 61', 'a'],
    ['d0 00000004 00000000', []],
    ['c0 01 00', []],
    ['e0 04 02 52 01 02', arrayOf('uint', [scalar('uint', 1), scalar('uint', 2)])],
    ['e0 02 03 41', arrayOf('boolean', [true, true, true])],
    ['e0 04 01 a3 01 61', arrayOf('symbol', [symbol('a')])],
    ['e0 01 00', arrayOf('null', [])],
  ])('is read from %s, which we never write', (digits, value) => {
    expect(decode(hex(digits))).toEqual(value);
  });

  it('is a number up to 2^53 and a bigint past it, whatever its 64-bit type', () => {
    for (const type of ['long', 'ulong'] as const) {
      expect(decode(encode(scalar(type, 2n ** 53n - 1n)))).toEqual(scalar(type, 2 ** 53 - 1));
      expect(decode(encode(scalar(type, 2n ** 53n + 1n)))).toEqual(scalar(type, 2n ** 53n + 1n));
    }
  });

  it('is refused when cut off anywhere', () => {
    fc.assert(
      fc.property(anyValue.map(encode), fc.nat(), (bytes, cut) => {
        expect(() => decode(bytes.subarray(0, cut % bytes.length))).toThrow(PROTOCOL_ERROR);
      }),
    );
  });

  it('is read or refused, and nothing worse, when any of its bytes lie', () => {
    fc.assert(
      fc.property(damaged(anyValue.map(encode)), (bytes) => {
        try {
          readValue(new ByteReader(bytes), 64);
        } catch (error) {
          expect(error).toEqual(PROTOCOL_ERROR);
        }
      }),
      { numRuns: 1000 },
    );
  });

  it.each([
    ['a size past the end', 'b0 ffffffff 00'],
    ['more items than bytes', 'd0 00000005 ffffffff 40'],
    ['billions of elements that take no bytes', 'f0 00000005 ffffffff 40'],
    ['an item that leaves its list', 'c0 06 02 c0 02 01 a1 00'],
    ['bytes behind the last item', 'c0 03 01 40 40'],
    ['a key without a value', 'c1 02 01 40'],
    ['an unknown format code', '57 00'],
  ])('is refused with %s', (_what, digits) => {
    expect(() => decode(hex(digits))).toThrow(PROTOCOL_ERROR);
  });

  it('is refused when many small arrays claim millions of elements that take no bytes', () => {
    const arraysOfEmptyLists = (count: number) => {
      const head = hex('f0 00000000 00000000 e0');
      head.writeUInt32BE(5 + 3 * count, 1);
      head.writeUInt32BE(count, 5);
      return Buffer.concat([head, Buffer.alloc(3 * count, hex('02 ff 45'))]);
    };

    expect(decode(arraysOfEmptyLists(2))).toMatchObject({ value: Array(2).fill({ value: Array(255).fill([]) }) });
    expect(() => decode(arraysOfEmptyLists(10_000))).toThrow(PROTOCOL_ERROR);
  });

  it('may nest up to the limit, and no chain of descriptors overflows the stack', () => {
    const nested = (depth: number): Value => (depth === 0 ? 1 : [nested(depth - 1)]);

    expect(decode(encode(nested(5)), 5)).toEqual(nested(5));
    expect(() => decode(encode(nested(6)), 5)).toThrow('maxNesting');
    expect(() => decode(Buffer.alloc(1_000_000))).toThrow('maxNesting');
    expect(() => skipValue(new ByteReader(Buffer.alloc(1_000_000)))).toThrow(PROTOCOL_ERROR);
  });
});

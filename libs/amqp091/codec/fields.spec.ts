import fc from 'fast-check';
import { anyTable, plainTable, seeded } from '../../../test/client/arbitraries.js';
import { field, hex, sized, written } from '../../../test/client/frames.js';
import { typed } from '../../core/field-value.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { readTable } from './field-reader.js';
import { writeTable } from './field-writer.js';
import { refusal } from '../../wire/unencodable.js';

const encode = (table: unknown, nesting = 64) => written((writer) => writeTable(writer, table, nesting));
const decode = (bytes: Buffer, exact = false, nesting = 64) => readTable(new ByteReader(bytes), nesting, exact);
const single = (letter: string, value: string) => sized(field('k', letter, hex(value)));

function refusalOf(table: unknown): string {
  try {
    encode(table);
  } catch (error) {
    return refusal('INVALID_MESSAGE', 'No', error).message;
  }
  throw new Error('The table was accepted');
}

describe('field tables', () => {
  it('come back as they went', () => {
    fc.assert(
      fc.property(plainTable, (table) => expect(decode(encode(table))).toEqual(table)),
      seeded(),
    );
  });

  it('are written back byte for byte after an exact read', () => {
    fc.assert(
      fc.property(anyTable, (table) => {
        const bytes = encode(table);
        expect(encode(decode(bytes, true)).toString('hex')).toBe(bytes.toString('hex'));
      }),
      seeded(1000),
    );
  });

  it.each([
    [12, 'I', '0000000c'],
    [128, 'I', '00000080'],
    [2 ** 31 - 1, 'I', '7fffffff'],
    [-(2 ** 31), 'I', '80000000'],
    [2 ** 31, 'l', '00000000 80000000'],
    [-(2 ** 31) - 1, 'l', 'ffffffff 7fffffff'],
    [2_419_200_000, 'l', '00000000 90321000'],
    [-(2 ** 63), 'l', '80000000 00000000'],
    [2 ** 63, 'd', '43e00000 00000000'],
    [0.5, 'd', '3fe00000 00000000'],
    [12n, 'l', '00000000 0000000c'],
    [2n ** 63n - 1n, 'l', '7fffffff ffffffff'],
  ])('write the number %s as type %s', (value, letter, bytes) => {
    expect(encode({ k: value })).toEqual(single(letter, bytes));
  });

  it.each([
    ['b', '80', -128],
    ['B', '80', 128],
    ['s', '0080', 128],
    ['s', 'ffff', -1],
    ['U', 'ffff', -1],
    ['u', 'ffff', 65_535],
    ['i', 'ffffffff', 2 ** 32 - 1],
    ['L', 'ffffffff fffffffe', -2],
    ['l', '00200000 00000001', 2n ** 53n + 1n],
    ['f', '3fc00000', 1.5],
    ['t', '02', true],
    ['S', '00000002 c328', hex('c328')],
    ['S', '00000003 efbfbd', '\ufffd'],
    ['T', 'ffffffff ffffffff', typed('timestamp', 2n ** 64n - 1n)],
  ])("read another client's type %s holding %s, and the field behind it", (letter, bytes, value) => {
    const table = sized(Buffer.concat([field('k', letter, hex(bytes)), field('next', 't', hex('01'))]));
    expect(decode(table)).toEqual({ k: value, next: true });
  });

  it('treat __proto__ and its like as plain data', () => {
    const text = '{"__proto__":{"admin":true},"constructor":1,"toString":"x"}';
    const table = decode(encode(JSON.parse(text)));
    expect(JSON.stringify(table)).toBe(text);
    expect(table.admin).toBeUndefined();
    expect(Object.getPrototypeOf(table)).toBe(Object.prototype);
  });

  it('are written alike the second time, also with more names than are remembered', () => {
    const tables = Array.from({ length: 1_500 }, (_, n) => ({ common: 1, [`näme ${n}`]: n }));
    for (const table of [...tables, ...tables]) expect(decode(encode(table))).toEqual(table);
  });

  it('leave out undefined', () => {
    expect(encode({ k: undefined })).toEqual(hex('00000000'));
  });

  it('nest exactly as deep as allowed, both ways', () => {
    const table = { a: [{ b: 1 }] };
    expect(decode(encode(table, 3), false, 3)).toEqual(table);
    expect(() => encode(table, 2)).toThrow('limits.maxNesting');
    expect(() => decode(encode(table), false, 2)).toThrow('limits.maxNesting');
  });

  it.each([
    [NaN, 'must be a finite number'],
    [-Infinity, 'must be a finite number'],
    [typed('float', 1e39), 'must be a finite number'],
    [2n ** 63n, 'must be a whole number that fits 64 bits'],
    [typed('int64', 1.5), 'must be a whole number that fits 64 bits'],
    [typed('int8', 128), 'must be a whole number from -128 to 127'],
    [typed('uint16', -1), 'must be a whole number from 0 to 65535'],
    [typed('int24' as 'int8', 1), 'has the unknown type int24'],
    [new Date(NaN), 'must be a valid date'],
    [new Date(-1), 'must be a valid date'],
    [typed('timestamp', 2n ** 64n), 'must be a valid date'],
    [new Map(), 'has the type Map'],
    [() => 1, 'has the type Function'],
    [undefined, 'has the type Undefined'],
  ])('refuse %p, and say where it is', (value, problem) => {
    expect(refusalOf({ outer: { list: [1, value] } })).toContain(`No: outer.list[1] ${problem}`);
  });

  it('refuse a name of more than 255 bytes, in a short message', () => {
    expect(refusalOf({ ['é'.repeat(128)]: 1 })).toMatch(/^No: é{80}… is 256 bytes long/);
  });

  it('refuse a table that contains itself, or that doubles at every level', () => {
    const cyclic: Record<string, unknown> = {};
    cyclic.self = cyclic;
    expect(refusalOf(cyclic)).toContain('contains itself');

    let doubling: unknown = 'x'.repeat(10_000);
    for (let level = 0; level < 60; level++) doubling = [doubling, doubling];
    expect(refusalOf({ doubling })).toContain('far too large');
  });

  it.each([
    ['an unknown type', single('?', '')],
    ['a value that runs out of its table', Buffer.concat([single('I', '00'), hex('000000')])],
    ['a size of 4 GiB', single('x', 'ffffffff')],
    ['a name that is not UTF-8', sized(field('\xff', 'V', hex('')))],
  ])('are unreadable with %s', (_fault, bytes) => {
    expect(() => decode(bytes)).toThrow(expect.objectContaining({ code: 'PROTOCOL_ERROR' }));
  });
});

import fc from 'fast-check';
import { bytes, seeded } from '../../test/client/arbitraries.js';
import { written } from '../../test/client/frames.js';
import { ByteReader } from './byte-reader.js';
import { allocate } from './bytes.js';
import { internText } from './text-cache.js';

describe('ByteWriter and ByteReader', () => {
  it('agree with Node on 64-bit integers, and give a bigint only past 2^53', () => {
    const edges = [2n ** 53n, 2n ** 53n - 1n, 2n ** 32n, 2n ** 31n, 1n].flatMap((edge) => [edge, -edge]);
    fc.assert(
      fc.property(fc.oneof(fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n }), fc.constantFrom(...edges)), (big) => {
        const value = Number.isSafeInteger(Number(big)) ? Number(big) : big;
        const encoded = written((writer) => writer.int64(value));
        expect(encoded.readBigInt64BE()).toBe(big);
        expect(new ByteReader(encoded).int64()).toBe(value);
      }),
      seeded(),
    );
  });

  it('write any text as Node does, lone surrogates too, while the buffer grows', () => {
    const unit = fc.oneof(fc.constantFrom('a', 'é', '\u0100', '\ud800', '😀'), fc.constant('b'));
    const text = fc.oneof(fc.string({ unit, maxLength: 300, size: 'max' }), fc.string({ maxLength: 300, size: 'max' }));
    fc.assert(
      fc.property(fc.array(text), (texts) => {
        const encoded = written((writer) =>
          texts.forEach((one) => expect(writer.utf8(one)).toBe(Buffer.byteLength(one))),
        );
        expect(encoded.equals(Buffer.concat(texts.map((one) => Buffer.from(one))))).toBe(true);
      }),
      seeded(),
    );
  });

  it.each(['uint16', 'uint32', 'uint64', 'int64', 'float', 'double'] as const)(
    'never read a %s past the range',
    (read) => {
      const reader = new ByteReader().over(Buffer.alloc(32), 4, 5);
      expect(() => reader[read]()).toThrow(expect.objectContaining({ code: 'PROTOCOL_ERROR' }));
    },
  );
});

describe('internText', () => {
  it('gives what decoding gives, also for texts that share a slot', () => {
    const similar = fc
      .string({ unit: fc.constantFrom('Aa', 'BB', 'é'), maxLength: 3 })
      .map((text) => Buffer.from(text));
    fc.assert(
      fc.property(fc.array(fc.oneof(similar, bytes(120))), (inputs) => {
        for (const input of [...inputs, ...inputs]) {
          const padded = Buffer.concat([Buffer.from('<'), input, Buffer.from('>')]);
          expect(internText(padded, 1, padded.length - 1)).toBe(input.toString());
        }
      }),
      seeded(),
    );
  });

  it('tells apart more texts than it has slots, which differ only in one byte or in their size', () => {
    const inputs = Array.from({ length: 40 }, (_, size) =>
      Array.from({ length: size * 4 }, (_, index) => Buffer.alloc(size).fill(index % 4, index >> 2, (index >> 2) + 1)),
    ).flat();
    const decoded = [...inputs, ...inputs].map((input) => internText(input, 0, input.length));
    expect(decoded).toEqual([...inputs, ...inputs].map(String));
  });
});

describe('allocate', () => {
  it('gives aligned pieces that never overlap, each keeping at most 8 KiB or itself alive', () => {
    const sizes = Array.from({ length: 250 }, (_, index) => (index * 997) % 9000);
    const pieces = sizes.map((size, index) => allocate(size).fill(index));
    pieces.forEach((piece, index) => {
      expect(piece.equals(Buffer.alloc(sizes[index], index))).toBe(true);
      expect(piece.byteOffset % 8).toBe(0);
      expect(piece.buffer.byteLength).toBeLessThanOrEqual(Math.max(8192, piece.length));
    });
  });
});

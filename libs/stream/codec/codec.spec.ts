import * as zlib from 'node:zlib';
import fc from 'fast-check';
import { chunk, type Entry, frame, recordsOf, u32 } from '../../../test/stream/frames.js';
import { AmqpError } from '../../core/errors.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { Chunk } from './chunk.js';
import { CALLS, encodeRequest, EVENTS, NOTICES } from './commands.js';
import { BUILT_IN_CODECS } from './compression.js';
import { crc32, portableCrc32 } from './crc32.js';
import type { Field } from './fields.js';
import { FrameParser } from './frame-parser.js';
import { murmur3 } from './partitioning.js';

const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array));
const text = fc.string({ unit: 'grapheme', maxLength: 12 });
const [u8, u16, u32s] = [0xff, 0xffff, 0xffffffff].map((max) => fc.integer({ min: 0, max }));
const u64 = fc.bigInt(0n, 2n ** 64n - 1n);
const table = fc.dictionary(text, text, { maxKeys: 3 });
const list = <T>(item: fc.Arbitrary<T>) => fc.array(item, { maxLength: 3 });
const from = fc.oneof(fc.constantFrom('none', 'first', 'last', 'next'), u64, fc.date({ noInvalidDate: true }));

/** Mutates in place. */
const mutations = fc.array(fc.tuple(fc.nat(), fc.oneof(u8, fc.constantFrom(0, 0x7f, 0x80, 0xff))), {
  minLength: 1,
  maxLength: 3,
});
function mutate(buffer: Buffer, changes: [number, number][]): Buffer {
  for (const [at, value] of changes) buffer[at % buffer.length] = value;
  return buffer;
}

function succeedsOrThrowsTyped(action: () => unknown): void {
  try {
    action();
  } catch (error) {
    if (!(error instanceof AmqpError)) throw error;
    expect(['PROTOCOL_ERROR', 'UNSUPPORTED']).toContain(error.code);
  }
}

describe('the commands', () => {
  const record = fc.record;
  const samples: [string, Field<any>, fc.Arbitrary<unknown>][] = [
    ['subscribe', CALLS.subscribe.request, record({ id: u8, stream: text, from, credit: u16, properties: table })],
    ['saslAuthenticate', CALLS.saslAuthenticate.request, record({ mechanism: text, response: bytes })],
    [
      'createSuperStream',
      CALLS.createSuperStream.request,
      record({ stream: text, partitions: list(text), keys: list(text), properties: table }),
    ],
    [
      'metadata',
      CALLS.metadata.answer,
      record({
        brokers: list(record({ reference: u16, host: text, port: u32s })),
        streams: list(record({ name: text, code: u16, leader: u16, replicas: list(u16) })),
      }),
    ],
    ['open', CALLS.open.answer, table],
    ['storeOffset', NOTICES.storeOffset.body, record({ consumer: text, stream: text, offset: u64 })],
    ['close', EVENTS.close, record({ correlation: u32s, code: u16, reason: text })],
  ];

  describe.each(samples)('%s', (_name, field, values) => {
    const encode = (value: unknown) => {
      const writer = new ByteWriter();
      field.write(writer, value);
      return writer.written();
    };

    it('is read back as it was written, to the last byte', () => {
      fc.assert(
        fc.property(values, (value) => {
          const reader = new ByteReader(encode(value));
          expect([field.read(reader), reader.remaining]).toEqual([value, 0]);
        }),
      );
    });

    it('fails with PROTOCOL_ERROR when it is cut short', () => {
      fc.assert(
        fc.property(values, fc.nat(), (value, cut) => {
          const encoded = encode(value);
          const reader = new ByteReader(encoded.subarray(0, cut % encoded.length));
          expect(() => field.read(reader)).toThrow(expect.objectContaining({ code: 'PROTOCOL_ERROR' }));
        }),
      );
    });

    it('throws nothing but typed errors when it is mutated', () => {
      fc.assert(
        fc.property(values, mutations, (value, changes) =>
          succeedsOrThrowsTyped(() => field.read(new ByteReader(mutate(encode(value), changes)))),
        ),
      );
    });
  });

  it('are laid out as the reference says', () => {
    const request = { id: 3, stream: 's', from: 5n, credit: 2, properties: { a: 'b' } };

    expect(encodeRequest('subscribe', 9, request).toString('hex')).toBe(
      '00000022 0007 0001 00000009 03 000173 0004 0000000000000005 0002 00000001 000161 000162'.replaceAll(' ', ''),
    );
  });
});

describe('the frame parser', () => {
  /** Every read lands in one buffer, at a non-zero offset of its memory, and is wiped afterwards. */
  function parse(reads: Buffer[], maxFrameBytes = 2 ** 30): Buffer[] {
    const frames: Buffer[] = [];
    const parser = new FrameParser((buffer, start, end, owned) => {
      frames.push(owned ? buffer.subarray(start, end) : Buffer.from(buffer.subarray(start, end)));
    }, maxFrameBytes);
    const shared = Buffer.alloc(3 + Math.max(...reads.map(({ length }) => length))).subarray(3);
    for (const read of reads) {
      parser.push(shared, read.copy(shared));
      shared.fill(0xff);
    }
    return frames;
  }

  it('gives the same frames at every split, and byte by byte', () => {
    fc.assert(
      fc.property(fc.array(bytes, { minLength: 1, maxLength: 3 }), (contents) => {
        const frames = contents.map((content) => frame(8, content));
        const all = Buffer.concat(frames);
        const splits = [...all.keys()].map((at) => [all.subarray(0, at), all.subarray(at)]);
        const hex = (parsed: Buffer[]) => parsed.map((one) => one.toString('hex')).join();
        for (const reads of [...splits, [...all].map((byte) => Buffer.of(byte))]) {
          expect(hex(parse(reads))).toBe(hex(frames.map((one) => one.subarray(4))));
        }
      }),
      { numRuns: 30 },
    );
  });

  it('gathers a frame that is larger than it believes at first', () => {
    const large = frame(8, Buffer.alloc(9 * 1024 * 1024, 'abc'));

    const [parsed] = parse([large.subarray(0, 100), large.subarray(100)]);

    expect(parsed.equals(large.subarray(4))).toBe(true);
  });

  it.each([0, 3, 1001, 0xffffffff])('refuses a frame that claims %d bytes', (size) => {
    expect(() => parse([u32(size)], 1000)).toThrow(expect.objectContaining({ code: 'PROTOCOL_ERROR' }));
  });

  it('does not reserve what a frame only claims', () => {
    const parser = new FrameParser(() => undefined, 2 ** 30);
    const before = process.memoryUsage().arrayBuffers;

    parser.push(Buffer.concat([u32(2 ** 30), Buffer.alloc(8)]), 12);

    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(2 ** 24);
  });
});

describe('a chunk', () => {
  const subEntry = fc.record({ records: list(bytes), compression: fc.constantFrom(0, 1) });
  const entries: fc.Arbitrary<Entry[]> = fc.array(fc.oneof(bytes, subEntry), { minLength: 1, maxLength: 5 });

  function unpack(encoded: Buffer, codecs = BUILT_IN_CODECS) {
    const cursor = new Chunk(encoded, { codecs, maxUnpackedBytes: 10_000 });
    const records: [number, Buffer][] = [];
    while (cursor.left > 0) records.push([cursor.offset, cursor.next()]);
    return records;
  }

  it('gives each record its own offset, inside sub-entries too', () => {
    fc.assert(
      fc.property(fc.integer({ min: 0, max: 2 ** 50 }), entries, (offset, given) => {
        expect(unpack(chunk(offset, given))).toEqual(recordsOf(given).map((record, index) => [offset + index, record]));
      }),
    );
  });

  it('fails its CRC check when any bit of its data is flipped', () => {
    fc.assert(
      fc.property(entries, fc.nat(), fc.nat(7), (given, at, bit) => {
        const encoded = chunk(0, given);
        encoded[48 + (at % (encoded.length - 48))] ^= 1 << bit;
        expect(() => unpack(encoded)).toThrow(/CRC/);
      }),
    );
  });

  it('throws nothing but typed errors when its header is mutated, or its data lies under a good CRC', () => {
    fc.assert(
      fc.property(entries, mutations, (given, changes) => {
        succeedsOrThrowsTyped(() => unpack(mutate(chunk(0, given), changes)));
        succeedsOrThrowsTyped(() => unpack(chunk(0, given, (data) => mutate(data, changes))));
      }),
      { numRuns: 500 },
    );
  });

  it.each([
    ['says so', undefined, /above limits.maxInboundBodyBytes/],
    ['claims to be small', 100, /can't be unpacked with gzip/],
  ])('refuses a sub-entry that unpacks past the limit and %s', (_how, claimedBytes, problem) => {
    const bomb = chunk(0, [{ records: [Buffer.alloc(1_000_000)], compression: 1, claimedBytes }]);

    expect(() => unpack(bomb)).toThrow(problem);
  });

  it('names the codec that it lacks, and uses one that it is given', () => {
    const encoded = chunk(7, [{ records: [Buffer.from('a')], compression: 4 }]);

    expect(() => unpack(encoded)).toThrow(
      expect.objectContaining({ code: 'UNSUPPORTED', message: expect.stringContaining('codecs.zstd') }),
    );
    expect(unpack(encoded, { zstd: BUILT_IN_CODECS.none })).toEqual([[7, Buffer.from('a')]]);
  });

  it('has no records when it only tracks offsets', () => {
    const tracking = chunk(0, [Buffer.from('offsets')]);
    tracking[1] = 1;

    expect(unpack(tracking)).toEqual([]);
  });
});

describe('the checksums', () => {
  it("give CRC-32's check value, and agree with zlib", () => {
    expect([crc32, portableCrc32].map((sum) => sum(Buffer.from('123456789')))).toEqual([0xcbf43926, 0xcbf43926]);
    // A gzip member ends with the CRC and the size of its data.
    const zlibs = (data: Buffer) => zlib.gzipSync(data).subarray(-8).readUInt32LE();
    fc.assert(fc.property(bytes, (data) => portableCrc32(data) === zlibs(data)));
  });

  it.each([
    ['', 1, 0x514e28b7],
    ['Hello, world!', 0x9747b28c, 0x24884cba],
  ])("give MurmurHash3's known value for '%s'", (input, seed, hash) => {
    expect(murmur3(Buffer.from(input), input.length, seed)).toBe(hash);
  });
});

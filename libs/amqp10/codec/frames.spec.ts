import fc from 'fast-check';
import {
  anyBytes,
  anyText,
  anyUint,
  anyValue,
  bytesOf,
  damaged,
  encode,
  hex,
  symbol,
} from '../../../test/amqp10/values.js';
import { ByteReader } from '../../wire/byte-reader.js';
import { type Composite, COMPOSITES, type Kind, STATES } from './composite-table.js';
import { readComposite, readDescriptor } from './composites.js';
import { FrameParser } from './frame-parser.js';
import * as frames from './frames.js';
import { described } from './types.js';

const anyChannel = fc.nat(65_535);

function anyField(type: string): fc.Arbitrary<unknown> {
  if (type === 'state') return fc.oneof(...STATES.map(anyComposite));
  if (type in COMPOSITES) return anyComposite(type as Kind);
  return (
    {
      boolean: fc.boolean(),
      ubyte: fc.nat(255),
      ushort: anyChannel,
      string: anyText,
      symbol: fc.string(),
      symbols: fc.array(fc.string()),
      binary: anyBytes,
      fields: fc.dictionary(fc.string(), anyValue, { maxKeys: 2, noNullPrototype: true }),
      any: anyValue.filter((value) => value !== null),
    }[type] ?? anyUint
  );
}

function anyComposite(kind: Kind): fc.Arbitrary<any> {
  const fields = Object.entries<string>(COMPOSITES[kind][1]);
  const model = Object.fromEntries(fields.map(([name, type]) => [name, anyField(type.replace('!', ''))]));
  const requiredKeys = fields.filter(([, type]) => type.endsWith('!')).map(([name]) => name);
  return fc.record(model, { requiredKeys }).map((values) => ({ kind, ...values }));
}

const frameOf = (channel: number, body: Composite) => bytesOf((writer) => frames.writeFrame(writer, channel, body));

function bodyOf(frame: Buffer): { reader: ByteReader; code: number } {
  const reader = new ByteReader(frame.subarray(frames.FRAME_HEAD_BYTES));
  return { reader, code: readDescriptor(reader) };
}

describe('a composite', () => {
  it.each(Object.keys(COMPOSITES) as Kind[])('%s is read back as it was written', (kind) => {
    fc.assert(
      fc.property(anyComposite(kind), (composite) => {
        const { reader, code } = bodyOf(frameOf(0, composite));
        expect(readComposite(reader, code)).toEqual(composite);
      }),
      { numRuns: 20 },
    );
  });

  it('may have a name for its descriptor, a bare value for several, and fields from a later version', () => {
    const reader = new ByteReader(encode(described(symbol('amqp:sasl-mechanisms:list'), [symbol('PLAIN'), 'later'])));

    expect(readComposite(reader, readDescriptor(reader))).toEqual({ kind: 'sasl-mechanisms', mechanisms: ['PLAIN'] });
  });

  it.each([[[]], [['a text']]])('is refused when a mandatory field is %j', (fields) => {
    expect(() => readComposite(new ByteReader(encode(fields)), COMPOSITES.detach[0])).toThrow('detach.handle');
  });
});

describe('the direct paths', () => {
  it('write a transfer as the table does, within the room that is kept for it', () => {
    fc.assert(
      fc.property(
        anyChannel,
        anyUint,
        anyUint,
        fc.boolean(),
        fc.boolean(),
        (channel, handle, deliveryId, settled, more) => {
          const deliveryTag = bytesOf((writer) => writer.uint32(deliveryId));

          const direct = bytesOf((writer) =>
            frames.endFrame(writer, frames.beginTransfer(writer, channel, handle, deliveryId, settled, more)),
          );

          expect(direct).toEqual(
            frameOf(channel, { kind: 'transfer', handle, deliveryId, deliveryTag, messageFormat: 0, settled, more }),
          );
          expect(direct.length).toBeLessThanOrEqual(frames.TRANSFER_BYTES);
        },
      ),
    );
  });

  it('write a disposition as the table does', () => {
    fc.assert(
      fc.property(
        anyChannel,
        anyUint,
        anyUint,
        fc.constantFrom('accepted', 'released', 'rejected'),
        (channel, first, last, kind) => {
          expect(bytesOf((writer) => frames.writeDisposition(writer, channel, first, last, kind))).toEqual(
            frameOf(channel, { kind: 'disposition', role: true, first, last, settled: true, state: { kind } }),
          );
        },
      ),
    );
  });

  it('read what the table writes', () => {
    fc.assert(
      fc.property(anyComposite('transfer'), anyComposite('disposition'), (transfer, disposition) => {
        const { handle, deliveryId, settled = false, more = false, aborted = false } = transfer;
        const { role, first, last = first, state } = disposition;
        const { reader } = bodyOf(Buffer.concat([frameOf(0, transfer), hex('0102')]));

        expect({ ...new frames.Transfer().read(reader) }).toEqual({
          handle,
          deliveryId,
          settled,
          more,
          aborted,
          tagAt: expect.any(Number),
        });
        expect(reader.remaining).toBe(2);
        expect({ ...new frames.Disposition().read(bodyOf(frameOf(0, disposition)).reader) }).toEqual({
          role,
          first,
          last,
          state,
          settled: disposition.settled ?? false,
        });
      }),
    );
  });
});

describe('the frame parser', () => {
  const STREAM = Buffer.concat([
    frames.AMQP_HEADER,
    frameOf(1, { kind: 'open', containerId: 'x'.repeat(300) }),
    frames.EMPTY_FRAME,
    hex('0000000e 03 00 0002 aaaaaaaa 0102'),
    frameOf(65_535, { kind: 'end' }),
  ]);

  /** Each read lies at an offset in a buffer that is overwritten afterwards. */
  function parse(...reads: Buffer[]): string[] {
    const seen: string[] = [];
    const parser = new FrameParser(
      {
        onProtocolHeader: (header) => seen.push(header.toString('hex')),
        onFrame: (channel, body) => seen.push(`${channel} ${body.bytes(body.remaining).toString('hex')}`),
      },
      1024,
    );
    for (const read of reads) {
      const buffer = Buffer.concat([hex('ffffff'), read, hex('ff')]);
      parser.push(buffer, 3, 3 + read.length);
      buffer.fill(0xaa);
    }
    return seen;
  }

  it('gives the same frames at every split, and byte by byte', () => {
    const whole = parse(STREAM);

    expect([whole.length, whole[0], whole[2], whole[3]]).toEqual([4, '414d515000010000', '2 0102', '65535 00531745']);
    for (let at = 0; at <= STREAM.length; at++)
      expect(parse(STREAM.subarray(0, at), STREAM.subarray(at))).toEqual(whole);
    expect(parse(...Array.from(STREAM, (byte) => Buffer.of(byte)))).toEqual(whole);
  });

  it.each([
    ['a size over the limit', 'ffffffff 02 00 0000'],
    ['a size below its own head', '00000004 02 00 0000'],
    ['a body that starts within the head', '00000008 01 00 0000'],
    ['an unknown type', '00000008 02 07 0000'],
  ])('refuses %s as soon as the head is there', (_what, digits) => {
    expect(() => parse(frames.AMQP_HEADER, hex(digits))).toThrow(expect.objectContaining({ code: 'PROTOCOL_ERROR' }));
  });

  it('throws nothing but PROTOCOL_ERROR on damaged input', () => {
    fc.assert(
      fc.property(damaged(fc.constant(STREAM)), (bytes) => {
        try {
          parse(bytes);
        } catch (error) {
          expect(error).toMatchObject({ code: 'PROTOCOL_ERROR' });
        }
      }),
    );
  });
});

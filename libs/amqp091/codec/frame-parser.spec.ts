import fc from 'fast-check';
import { seeded } from '../../../test/client/arbitraries.js';
import { content, frame, header, hex, method, recordingParser } from '../../../test/client/frames.js';
import { HEARTBEAT } from './frames.js';

const MAX_HEADER_BYTES = 100;

const stream = Buffer.concat([
  method(1, 'basic.deliver', { consumerTag: 'c', deliveryTag: 1, routingKey: 'key' }),
  content(1, Buffer.alloc(300, 0xce), hex('8000 0161')),
  HEARTBEAT,
  header(258, 5, Buffer.alloc(MAX_HEADER_BYTES, 1)),
  frame(3, 258, hex('')),
  method(0, 'connection.unblocked'),
]);

const expected = [
  expect.objectContaining({ channel: 1, name: 'basic.deliver', deliveryTag: 1, routingKey: 'key' }),
  { channel: 1, name: 'header', oversized: false, bytes: hex('003c0000 00000000 0000012c 8000 0161') },
  { channel: 1, name: 'body', bytes: Buffer.alloc(300, 0xce) },
  { channel: 258, name: 'header', oversized: true, bytes: hex('003c0000 00000000 00000005') },
  { channel: 258, name: 'body', bytes: hex('') },
  { channel: 0, name: 'connection.unblocked' },
];

/** Every read lands inside one reused buffer, which itself starts inside a larger allocation. */
function parse(bytes: Buffer, cuts: number[] = []): unknown[] {
  const { parser, frames } = recordingParser(MAX_HEADER_BYTES);
  const reused = Buffer.alloc(bytes.length + 20).subarray(5);
  let from = 0;
  for (const to of [...cuts, bytes.length]) {
    bytes.copy(reused.fill(0xce), 3, from, to);
    parser.push(reused, 3, 3 + to - from);
    from = to;
  }
  return frames;
}

describe('FrameParser', () => {
  it('gives the same frames at every split', () => {
    for (let cut = 0; cut <= stream.length; cut++) expect(parse(stream, [cut])).toEqual(expected);
  });

  it('gives the same frames byte by byte', () => {
    expect(parse(stream, [...stream.keys()])).toEqual(expected);
  });

  it('gives the same frames at any several splits', () => {
    fc.assert(
      fc.property(fc.array(fc.nat(stream.length), { maxLength: 40, size: 'max' }), (cuts) => {
        expect(
          parse(
            stream,
            cuts.sort((a, b) => a - b),
          ),
        ).toEqual(expected);
      }),
      seeded(),
    );
  });

  it('sets no memory aside for the size that a header or body frame claims', () => {
    const before = process.memoryUsage().arrayBuffers;
    const parsers = ['02', '03'].map((type) => {
      const { parser } = recordingParser(MAX_HEADER_BYTES);
      parser.push(hex(`${type} 0001 7fffffff 0000`), 0, 9);
      return parser;
    });
    expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(2 ** 20 * parsers.length);
  });

  it.each([
    ['a wrong end marker', hex('08 0000 00000000 00'), 'does not end where'],
    ['an unknown type', hex('09 0000 00000000 ce'), '0x9 starts no AMQP 0-9-1 frame'],
    ['a huge method', hex('01 0000 7fffffff 00'), 'claims to hold'],
    ['a heartbeat with a payload', hex('08 0000 00000001 00 ce'), 'claims to hold'],
    ['a TLS alert', hex('15 0303 0002 020a'), 'use amqps://'],
    ['an HTTP response', Buffer.from('HTTP/1.1 400'), 'management port'],
    ["another version's header", Buffer.from('AMQP\x03\x01\0\0'), 'another version'],
  ])('refuses %s, whole or split', (_fault, bytes, problem) => {
    const error = expect.objectContaining({ code: 'PROTOCOL_ERROR', message: expect.stringContaining(problem) });
    expect(() => parse(bytes)).toThrow(error);
    expect(() => parse(bytes, [3])).toThrow(error);
  });
});

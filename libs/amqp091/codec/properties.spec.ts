import fc from 'fast-check';
import {
  anyTable,
  bytes,
  mutationsOf,
  plainProperties,
  propertiesOf,
  seeded,
} from '../../../test/client/arbitraries.js';
import { field, header, hex, sized, written } from '../../../test/client/frames.js';
import { UNREADABLE_HEADERS } from '../../core/message.js';
import { readExactProperties, readProperties, type WritableProperties, writeContentHeader } from './properties.js';

/** The flags and the properties alone. */
function encode(properties: WritableProperties): Buffer {
  return written((writer) => writeContentHeader(writer, 1, 0, properties, 64)).subarray(19, -1);
}

describe('properties', () => {
  it('are framed as the specification says', () => {
    const frame = written((writer) => writeContentHeader(writer, 7, 2 ** 32 + 1, { persistent: true, appId: 'a' }, 64));
    expect(frame).toEqual(header(7, 2 ** 32 + 1, hex('1008 02 0161')));
  });

  it('come back as they went', () => {
    fc.assert(
      fc.property(plainProperties, (properties) => {
        expect(readProperties(encode(properties), 64)).toEqual({ properties, defect: undefined });
      }),
      seeded(),
    );
  });

  it('are written back byte for byte after an exact read, binary ids and far timestamps too', () => {
    fc.assert(
      fc.property(propertiesOf(bytes(), anyTable, fc.bigInt({ min: 0n, max: 2n ** 64n - 1n })), (properties) => {
        const original = encode(properties);
        expect(encode(readExactProperties(original, 64)).toString('hex')).toBe(original.toString('hex'));
      }),
      seeded(),
    );
  });

  it('have no timestamp where a Date cannot hold it', () => {
    expect(readProperties(encode({ timestamp: 2n ** 60n, type: 't' }), 64).properties).toEqual({ type: 't' });
  });

  it('keep all but the headers when those are unreadable, and the headers as bytes for a copy', () => {
    const unreadable = field('k', '?', hex('0102'));
    const original = Buffer.concat([hex('a080 0161'), sized(unreadable), hex('0162')]);

    expect(readProperties(original, 64)).toEqual({
      properties: { contentType: 'a', messageId: 'b' },
      defect: expect.objectContaining({ code: 'INVALID_MESSAGE', message: expect.stringContaining('type 0x3f') }),
    });
    expect(readExactProperties(original, 64)).toEqual({
      contentType: 'a',
      headers: { [UNREADABLE_HEADERS]: unreadable },
      messageId: 'b',
    });
  });

  it('survive nesting that would overflow the stack', () => {
    let nested = sized(hex(''));
    for (let level = 0; level < 10_000; level++) nested = sized(field('', 'F', nested));
    expect(readProperties(Buffer.concat([hex('2000'), nested]), 64).defect?.message).toContain('maxNesting');
  });

  it('never throw on mutated input, and both readings agree on whether the headers are readable', () => {
    const headers = { text: 'a', list: [1, { at: new Date(0) }], bytes: Buffer.from('b') };
    let defects = 0;
    fc.assert(
      fc.property(mutationsOf(encode({ contentType: 'a', headers, messageId: 'id', timestamp: 1n })), (mutated) => {
        const { defect } = readProperties(mutated, 64);
        expect(readExactProperties(mutated, 64).headers?.[UNREADABLE_HEADERS] !== undefined).toBe(defect !== undefined);
        if (defect === undefined) return;
        defects++;
        expect(defect.message).toMatch(/unreadable: (a value of|a field|tables and)/);
      }),
      seeded(1000),
    );
    expect(defects).toBeGreaterThan(0);
  });
});

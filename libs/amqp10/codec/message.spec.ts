import fc from 'fast-check';
import {
  anyBytes,
  anyText,
  anyUint,
  anyValue,
  arrayOf,
  bytesOf,
  damaged,
  encode,
  hex,
  symbol,
} from '../../../test/amqp10/values.js';
import { typed } from '../../core/field-value.js';
import { DEFAULT_LIMITS, type OutboundProperties, UNREADABLE_HEADERS } from '../../core/message.js';
import { type Composite, Section } from './composite-table.js';
import { writeComposite } from './composites.js';
import { EncodedMessage, exceededLimit, MessageWriter, RABBITMQ, type Route, STANDARD } from './message.js';
import { described, scalar, type Value } from './types.js';

const section = (code: number, value: Value) => encode(described(scalar('ulong', code), value));
const composite = (fields: Composite) => bytesOf((writer) => writeComposite(writer, fields));

function write(properties: OutboundProperties, body: Uint8Array | string = '', conventions = RABBITMQ, route?: Route) {
  return bytesOf((writer) => new MessageWriter(conventions, DEFAULT_LIMITS).write(writer, body, properties, route));
}

function read(sections: Buffer | Buffer[], conventions = RABBITMQ, limits = {}) {
  return new EncodedMessage(Buffer.concat([sections].flat()), {
    queue: 'q',
    conventions,
    limits: { ...DEFAULT_LIMITS, ...limits },
  });
}

const label = fc.string({ maxLength: 60, unit: 'grapheme-composite' });
const date = fc.date({ noInvalidDate: true });
const anyName = fc
  .oneof(fc.stringMatching(/^(x-)?[a-z]{3,8}$/), fc.constantFrom('__proto__', 'constructor'))
  .filter((name) => name !== 'x-exchange');
const { anyHeader } = fc.letrec((tie) => ({
  anyHeader: fc.oneof(
    { maxDepth: 3 },
    fc.oneof(anyText, anyBytes, date, fc.boolean(), fc.constant(null), fc.maxSafeInteger()),
    fc.double({ noNaN: true, min: -1e15, max: 1e15 }).map((value) => value + 0),
    fc.bigInt({ min: 2n ** 53n, max: 2n ** 64n - 1n }),
    fc
      .record({ scale: fc.nat(255), value: anyUint }, { noNullPrototype: true })
      .map((value) => typed('decimal', value)),
    fc.array(tie('anyHeader'), { maxLength: 3 }),
    fc.dictionary(anyName, tie('anyHeader'), { maxKeys: 3, noNullPrototype: true }),
  ),
}));
const PLAIN_PROPERTIES = {
  deliveryMode: fc.constantFrom(1, 2),
  priority: fc.nat(255),
  expiration: anyUint.map(String),
  messageId: anyText,
  userId: label,
  replyTo: label,
  correlationId: anyText,
  contentType: label,
  contentEncoding: label,
  timestamp: date,
  appId: anyText,
};
const anyProperties: fc.Arbitrary<any> = fc.record(
  {
    ...PLAIN_PROPERTIES,
    type: label,
    headers: fc.dictionary(anyName, anyHeader, { minKeys: 1, noNullPrototype: true }),
  },
  { requiredKeys: ['deliveryMode'], noNullPrototype: true },
);

describe('a message', () => {
  it('is read back with its body and properties, and its exact properties give the same bytes', () => {
    fc.assert(
      fc.property(anyProperties, anyBytes, (properties, body) => {
        const bytes = write(properties, body);
        const message = read(bytes);

        expect([message.defect, message.body]).toEqual([undefined, body]);
        expect(JSON.stringify(Object.keys(message.properties).sort())).toBe(
          JSON.stringify(Object.keys(properties).sort()),
        );
        expect(Object.entries(message.properties.headers ?? {}).sort()).toEqual(
          Object.entries(properties.headers ?? {}).sort(),
        );
        expect({ ...message.properties, headers: null }).toEqual({ ...properties, headers: null });
        expect(write(message.exactProperties(), body)).toEqual(bytes);
      }),
    );
  });

  it('is written as the table would write it', () => {
    const anyRoute = fc.record({ to: anyText, subject: anyText }, { requiredKeys: [] });
    fc.assert(
      fc.property(
        fc.record(PLAIN_PROPERTIES, { requiredKeys: [] }),
        anyRoute,
        anyText,
        anyText,
        (properties, route, header, body) => {
          const { deliveryMode, priority, expiration, userId, timestamp, appId, ...same } = properties;

          expect(write({ ...properties, headers: { plain: header, 'x-opt-note': 1 } }, body, STANDARD, route)).toEqual(
            Buffer.concat([
              composite({
                kind: 'header',
                durable: deliveryMode === 2,
                priority,
                ttl: expiration === undefined ? undefined : +expiration,
              }),
              section(Section.messageAnnotations, new Map([[symbol('x-opt-note'), 1]])),
              composite({
                kind: 'properties',
                ...same,
                ...route,
                userId: userId === undefined ? undefined : Buffer.from(userId),
                creationTime: timestamp?.getTime(),
                groupId: appId,
              }),
              section(Section.applicationProperties, new Map([['plain', header]])),
              section(Section.data, Buffer.from(body)),
            ]),
          );
        },
      ),
    );
  });

  it('keeps the wire types of its headers', () => {
    const widths = ['int8', 'uint8', 'int16', 'uint16', 'uint32', 'int64', 'float', 'double'] as const;
    const headers = { ...Object.fromEntries(widths.map((type) => [type, typed(type, 1)])), nan: typed('double', NaN) };

    expect(read(write({ headers })).exactProperties().headers).toEqual(headers);
  });

  it('takes any value as a header, and can always be sent again', () => {
    fc.assert(
      fc.property(anyValue, (value) => {
        const message = read(section(Section.messageAnnotations, new Map([[symbol('x-any'), value]])));

        expect(message.defect).toBeUndefined();
        expect(Object.keys(read(write(message.exactProperties())).properties.headers!)).toEqual(['x-any']);
      }),
    );
  });

  it.each<[string, Buffer[], string, string?]>([
    [
      'several data sections',
      [section(Section.data, Buffer.from('te')), section(Section.data, Buffer.from('st'))],
      'test',
    ],
    ['a text value', [section(Section.value, 'test')], 'test'],
    ['a binary value', [section(Section.value, Buffer.from('test'))], 'test'],
    ['a null value', [section(Section.value, null)], ''],
    ['no body', [], ''],
    [
      'a map value',
      [
        section(
          Section.value,
          new Map<Value, Value>([
            ['id', scalar('long', 2n ** 60n)],
            ['raw', hex('ff')],
          ]),
        ),
      ],
      '{"id":"1152921504606846976","raw":"/w=="}',
      'application/json',
    ],
    [
      'sequences',
      [section(Section.sequence, [1, [2]]), section(Section.sequence, [arrayOf('int', [3])])],
      '[1,[2],[3]]',
      'application/json',
    ],
  ])('is read with %s, between delivery annotations and a footer', (_what, body, text, contentType = undefined) => {
    const aside = new Map([[symbol('x-aside'), 1]]);
    const message = read([section(Section.deliveryAnnotations, aside), ...body, section(Section.footer, aside)]);

    expect([message.body.toString(), message.properties, message.defect]).toEqual([text, { contentType }, undefined]);
  });

  it.each<[Value, string]>([
    [scalar('ulong', 2n ** 63n), '9223372036854775808'],
    [scalar('uuid', hex('00112233445566778899aabbccddeeff')), 'urn:uuid:00112233-4455-6677-8899-aabbccddeeff'],
    [Buffer.from('id'), 'id'],
  ])('gives an id of another type as text (%#)', (messageId, text) => {
    expect(read(composite({ kind: 'properties', messageId })).properties.messageId).toBe(text);
  });

  it('never throws when its bytes lie', () => {
    fc.assert(
      fc.property(damaged(anyProperties.map((properties) => write(properties, 'body'))), (bytes) => {
        const message = read(bytes);

        expect([undefined, 'INVALID_MESSAGE']).toContain(message.defect?.code);
        expect([message.body, message.routingKey, message.exactProperties()]).toEqual([
          expect.any(Buffer),
          expect.any(String),
          expect.any(Object),
        ]);
      }),
      { numRuns: 300 },
    );
  });

  it('keeps all its bytes as the body when its sections make no sense', () => {
    const message = read(hex('0053 75 a0 09 01'));

    expect([message.defect?.code, message.body]).toEqual(['INVALID_MESSAGE', hex('0053 75 a0 09 01')]);
  });

  it('has a defect when nested too deeply, and keeps all the rest', () => {
    const message = read(write({ messageId: 'id', headers: { deep: [['x']] } }, 'body'), RABBITMQ, { maxNesting: 2 });

    expect(message.defect?.message).toContain('maxNesting');
    expect([message.body.toString(), message.properties.messageId]).toEqual(['body', 'id']);
    expect(Object.keys(message.exactProperties().headers!)).toEqual([UNREADABLE_HEADERS]);
  });

  it('is measured against the limit of its headers and that of its body apart', () => {
    const bytes = write({ headers: { pad: 'x'.repeat(100) } }, 'x'.repeat(1000));
    const against = (maxHeaderBytes: number, maxInboundBodyBytes: number) =>
      exceededLimit(bytes, { ...DEFAULT_LIMITS, maxHeaderBytes, maxInboundBodyBytes });

    expect([against(200, 1000), against(100, 1000), against(200, 999)]).toEqual([
      undefined,
      'maxHeaderBytes',
      'maxInboundBodyBytes',
    ]);
  });

  it('is refused with the path of what cannot be written', () => {
    const loop: any = {};
    loop.self = loop;
    let vast: any = 'x';
    for (let level = 0; level < 40; level++) vast = [vast, vast];

    const refusal = (path: string, words: string) =>
      expect.objectContaining({ path: expect.stringContaining(path), message: expect.stringContaining(words) });
    expect(() => write({ headers: { a: [0, Symbol() as any] } })).toThrow(refusal('headers.a[1]', 'Symbol'));
    expect(() => write({ headers: { loop } })).toThrow(refusal('headers.loop.self', 'contains itself'));
    expect(() => write({ headers: { vast } })).toThrow(refusal('headers.vast', 'far too large'));
    expect(() => write({ headers: { list: [] } }, '', STANDARD)).toThrow(refusal('headers.list', 'x-opt-'));
  });
});

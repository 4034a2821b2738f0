import { brotliCompressSync, deflateRawSync, deflateSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { Bodies } from './bodies.js';

const bodies = new Bodies({}, 100_000);
const JSON_TYPE = 'application/json';
const TEXT = '{"name":"Zoë"}';
const invalid = (text: string) =>
  expect.objectContaining({ code: 'INVALID_MESSAGE', message: expect.stringContaining(text) });

describe('decoding', () => {
  it.each([
    [undefined, undefined, Buffer.from(TEXT)],
    ['', '', Buffer.from(TEXT)],
    ['Application/JSON ; charset="UTF-8"', undefined, Buffer.from(TEXT)],
    ['application/vnd.masstransit+json', undefined, Buffer.from(TEXT)],
    ['text/x-json', 'identity', Buffer.from(TEXT)],
    ['json', 'binary', Buffer.from(TEXT)],
    [JSON_TYPE, undefined, Buffer.from(`\ufeff${TEXT}\r\n`)],
    [JSON_TYPE, undefined, Buffer.from(`${TEXT}\0`)],
    [JSON_TYPE, 'utf_8', Buffer.from(TEXT)],
    [JSON_TYPE, 'utf-8-sig', Buffer.from(`\ufeff${TEXT}`)],
    [JSON_TYPE, 'us-ascii', Buffer.from(TEXT)],
    [JSON_TYPE, 'latin-1', Buffer.from(TEXT, 'latin1')],
    [JSON_TYPE, 'ISO8859_1', Buffer.from(TEXT, 'latin1')],
    [`${JSON_TYPE};charset=ISO-8859-1`, undefined, Buffer.from(TEXT, 'latin1')],
    [JSON_TYPE, 'utf-16-le', Buffer.from(TEXT, 'utf16le')],
    [JSON_TYPE, undefined, Buffer.from(`\ufeff${TEXT}`, 'utf16le')],
    [JSON_TYPE, 'UTF-16', Buffer.from(`\ufeff${TEXT}`, 'utf16le').swap16()],
    [JSON_TYPE, 'gzip, UTF-8', gzipSync(TEXT)],
    [undefined, 'GZIP', gzipSync(TEXT)],
    [JSON_TYPE, 'deflate', deflateSync(TEXT)],
    [JSON_TYPE, 'deflate', deflateRawSync(TEXT)],
    [JSON_TYPE, 'br', brotliCompressSync(TEXT)],
  ])('reads JSON labelled %j and %j (%#)', (contentType, contentEncoding, body) => {
    expect(bodies.decode(body, { contentType, contentEncoding })).toEqual({ name: 'Zoë' });
  });

  it('reads the characters that windows-1252 has beyond Latin-1', () => {
    expect(bodies.decode(Buffer.from([0x80, 0x92]), { contentType: 'text/plain; charset=windows-1252' })).toBe('€’');
  });

  it.each([
    [JSON_TYPE, undefined, Buffer.from(TEXT, 'latin1'), 'not valid UTF-8'],
    [JSON_TYPE, undefined, Buffer.alloc(0), JSON_TYPE],
    [JSON_TYPE, 'gzip', Buffer.from(TEXT), 'not valid gzip'],
    ['text/plain', 'utf-16le', Buffer.from([0x61, 0, 0x62]), 'text/plain'],
    ['text/plain; charset=klingon', undefined, Buffer.from('a'), 'klingon'],
  ])('refuses rather than garbles a body labelled %j and %j (%#)', (contentType, contentEncoding, body, text) => {
    expect(() => bodies.decode(body, { contentType, contentEncoding })).toThrow(invalid(text));
  });

  it('leaves unlabelled bytes alone that only look like JSON up to a zero', () => {
    expect(bodies.decode(Buffer.from([0x31, 0]), {})).toEqual(Buffer.from([0x31, 0]));
  });
});

describe('encoding', () => {
  it('round-trips any JSON value under any compression', () => {
    const encodings = fc.constantFrom(undefined, 'gzip', 'deflate');
    const property = fc.property(fc.jsonValue({ stringUnit: 'binary' }), encodings, (value, contentEncoding) => {
      const properties = { contentEncoding };
      const body = Buffer.from(bodies.encode(value, properties));
      expect(JSON.stringify(bodies.decode(body, properties))).toBe(JSON.stringify(value));
    });
    fc.assert(property, { seed: 1 });
  });

  it("sends only a view's own bytes", () => {
    expect(bodies.encode(new Uint8Array([1, 2, 3, 4]).subarray(1, 3), {})).toEqual(Buffer.from([2, 3]));
    expect(bodies.encode(new Uint8Array([1, 2]).buffer, {})).toEqual(Buffer.from([1, 2]));
  });

  it.each([
    [undefined, undefined, 'pass null'],
    [Promise.resolve(1), undefined, 'await it first'],
    [new Map([[1, 2]]), undefined, 'Map or Set'],
    [{ id: 1 }, 'application/x-protobuf', 'add this content type to codecs'],
    ['é', 'text/plain; charset=latin1', 'pass bytes'],
  ])('refuses %p as %p', (payload, contentType, text) => {
    expect(() => bodies.encode(payload, { contentType })).toThrow(invalid(text));
  });
});

it('refuses an asynchronous codec, and takes over its rejection', () => {
  const late: any = () => Promise.reject(new Error('late'));
  const coded = new Bodies({ 'a/b': { encode: late, decode: late } }, 100);
  expect(() => coded.encode(1, { contentType: 'a/b' })).toThrow(invalid('synchronous'));
  expect(() => coded.decode(Buffer.alloc(1), { contentType: 'a/b' })).toThrow(invalid('synchronous'));
});

import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { typed } from '../../core/field-value.js';
import { Bodies } from '../message/bodies.js';
import { readDeadLetter } from './dead-letter.js';
import { exportLineOf } from './export-line.js';
import { readExportLine } from './import-line.js';

const FIXTURE = join(__dirname, '../../../test/fixtures/export-v1/parked.jsonl');
const LINES = readFileSync(FIXTURE, 'utf8').trimEnd().split('\n');

function exported({ body, properties }): string {
  const message = { body, properties, exchange: '', routingKey: 'work.dead', exactProperties: () => properties };
  return exportLineOf(readDeadLetter(message as never, 'work', new Bodies({}, Infinity)));
}

describe('a line of an export file', () => {
  it('of version 1 is read with its wire types, and written as it was', () => {
    const messages = LINES.map((line) => readExportLine(line, 'Line'));

    expect(messages.map(exported)).toEqual(LINES);
    expect(messages[1].properties).toMatchObject({
      correlationId: Buffer.from([0xfe, 0xff]),
      headers: { small: typed('int64', 12n), whole: typed('double', 2), time: new Date('2026-03-01T09:30Z') },
    });
  });

  it('keeps any body, and holds nothing that could break the line', () => {
    const bodies = fc.oneof(fc.uint8Array(), fc.string({ unit: 'binary' }), fc.constant('\ufeff\r\n\0\u0085'));
    const keeps = (content) => {
      const body = Buffer.from(content);
      const line = exported({ body, properties: {} });
      expect(line).not.toMatch(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u);
      expect(readExportLine(line, 'Line').body).toEqual(body);
    };
    fc.assert(fc.property(bodies, keeps), { seed: 1 });
  });

  it('may have its times and typed numbers spelled otherwise', () => {
    const properties = { timestamp: '2026-03-01 15:00:00+0530', priority: '3' };

    const read = readExportLine(JSON.stringify({ ...JSON.parse(LINES[2]), properties }), 'Line');

    expect(read.properties).toMatchObject({ timestamp: new Date('2026-03-01T09:30Z'), priority: 3 });
  });

  it('loses what would harm it in the dead queue', () => {
    const line = {
      ...JSON.parse(LINES[2]),
      properties: { expiration: '1', userId: 'bob' },
      headers: { CC: ['other'] },
    };

    const { properties } = readExportLine(JSON.stringify(line), 'Line');

    expect(properties).toEqual({ headers: { 'amqp-kit-user-id': 'bob' } });
  });

  it.each([
    [{ version: 2 }, 'upgrade nestjs-amqp-kit'],
    [{ version: undefined }, `doesn't come from dead export`],
    [{ body: undefined }, 'either "body" or "bodyBase64"'],
    [{ bodyBase64: 'AA==' }, 'either "body" or "bodyBase64"'],
    [{ body: { s3cret: 1 } }, 'body must be a string'],
    [{ body: '\ud83d' }, 'body must be a string'],
    [{ body: undefined, bodyBase64: 's3cret!' }, 'bodyBase64 must be base64'],
    [{ routingkey: 'a' }, 'did you mean routingKey?'],
    [{ properties: { messageId: 7 } }, 'properties.messageId must be a string'],
    [{ properties: { timestamp: '2026-03-01T09:30:00' } }, 'a time with its zone'],
    [{ properties: { timestamp: '2026-02-30T09:30:00Z' } }, 'a time with its zone'],
    [{ headers: { a: { b: 's3cret' } } }, 'headers.a is an object with no type'],
    [{ headers: { a: 2 ** 60 } }, 'too large for JSON'],
    [{ headers: { a: { type: 'long', value: 1 } } }, 'headers.a.type must be one of'],
    [{ headers: { a: { type: 'int64', value: '9223372036854775808' } } }, '64-bit integer'],
    [{ headers: { a: JSON.parse('['.repeat(70) + ']'.repeat(70)) } }, 'nested too deeply'],
    ['{"body": s3cret}', 'it is not valid JSON'],
    ['{', 'must stand alone on one line'],
    ['# checked', 'only messages and blank lines'],
    ['[]', 'one message'],
  ])('is refused with %j', (change, problem) => {
    const line = typeof change === 'string' ? change : JSON.stringify({ ...JSON.parse(LINES[2]), ...change });
    const read = () => readExportLine(line, 'Line 9');

    expect(read).toThrow(problem);
    expect(read).toThrow(/^Line 9:(?![^]*s3cret)/);
  });
});

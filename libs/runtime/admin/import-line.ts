/** Reads one line of an export file, which someone may have edited. */
import { typed, type FieldTable, type FieldValue } from '../../core/field-value.js';
import { DEFAULT_LIMITS, type InboundMessage, type OutboundProperties } from '../../core/message.js';
import { convert, isRecord, object, oneOf, optional, parse, type Schema } from '../../core/schema.js';
import { renewedCopy } from '../message/copies.js';
import { HEADER } from '../message/stored-format.js';
import { MAX_NAME_BYTES } from '../options/topology-options.js';
import { EXPORT_VERSION } from './export-line.js';

/** A message for a dead queue. */
export interface ImportedMessage {
  /** The work queue that it was exported from. */
  readonly queue: string | undefined;
  readonly body: Buffer;
  readonly properties: OutboundProperties;
}

interface Line {
  readonly version: number;
  readonly queue?: string;
  readonly exchange: string;
  readonly routingKey: string;
  readonly body?: string;
  readonly bodyBase64?: Buffer;
  readonly properties?: Omit<OutboundProperties, 'headers'>;
  readonly headers?: FieldTable;
}

/** Errors never quote a value, since a message may hold secrets. */
const unquoted = (value: unknown) => {
  if (value === undefined || value === null) return value === null ? 'null' : 'missing';
  return typeof value === 'object' ? (Array.isArray(value) ? 'an array' : 'an object') : `this ${typeof value}`;
};
const field = <T>(expected: string, read: (value: unknown) => T | undefined) => convert(expected, read, unquoted);

/** Half of a surrogate pair would be sent as a replacement character. */
const isText = (value: unknown): value is string => typeof value === 'string' && !/\p{Cs}/u.test(value);
const text = field('a string of whole characters', (value) => (isText(value) ? value : undefined));
const shortText = field(`a string of at most ${MAX_NAME_BYTES} bytes`, (value) =>
  isText(value) && Buffer.byteLength(value) <= MAX_NAME_BYTES ? value : undefined,
);

/** Node skips what isn't base64, so the bytes are encoded again to see that nothing was. */
const base64 = field('base64', (value) => {
  if (typeof value !== 'string') return undefined;
  const bytes = Buffer.from(value, 'base64');
  return bytes.toString('base64').replace(/=+$/, '') === value.replace(/=+$/, '') ? bytes : undefined;
});

/** Where the type is known, a number in quotes can mean only one thing. */
function numberOf(value: unknown): number | undefined {
  if (typeof value === 'number') return value;
  return typeof value === 'string' && /^(-?(\d+(\.\d+)?|Infinity)|NaN)$/.test(value) ? Number(value) : undefined;
}

const whole = (min: number, max: number) =>
  field(`a whole number from ${min} to ${max}`, (value) => {
    const number = numberOf(value) ?? NaN;
    return Number.isInteger(number) && number >= min && number <= max ? number : undefined;
  });

function digitsOf(value: unknown, min: bigint, end: bigint): bigint | undefined {
  if (!Number.isSafeInteger(value) && !(typeof value === 'string' && /^-?\d{1,20}$/.test(value))) return undefined;
  const number = BigInt(value as string | number);
  return number >= min && number < end ? number : undefined;
}

const float = field('a number', numberOf);

const TIME = /^((?:\+\d\d)?\d{4}-\d\d-\d\d)[T ]([\d:.]+)(?:Z|([+-]\d\d):?(\d\d))$/;

/** A time with no zone could be anyone's, and `Date` would take the 30th of February for a day in March. */
const time = field('a time with its zone, such as 2026-01-31T09:30:00Z', (value): Date | bigint | undefined => {
  const [, day, clock, hours = '+00', minutes = '00'] = (typeof value === 'string' && TIME.exec(value)) || [];
  if (day === undefined) return digitsOf(value, 0n, 2n ** 64n);
  const date = new Date(`${day}T${clock}${hours}:${minutes}`);
  return date.getTime() >= 0 && new Date(`${day}T00:00Z`).toJSON()?.startsWith(day) ? date : undefined;
});

function then<T, U>(schema: Schema<T>, finish: (value: T) => U): Schema<U> {
  return (value, path, problems) => finish(schema(value, path, problems));
}

const SCALARS: Readonly<Record<string, Schema<FieldValue>>> = {
  int8: then(whole(-0x80, 0x7f), (value) => typed('int8', value)),
  uint8: then(whole(0, 0xff), (value) => typed('uint8', value)),
  int16: then(whole(-0x8000, 0x7fff), (value) => typed('int16', value)),
  uint16: then(whole(0, 0xffff), (value) => typed('uint16', value)),
  int32: whole(-0x80000000, 0x7fffffff),
  uint32: then(whole(0, 0xffffffff), (value) => typed('uint32', value)),
  int64: then(
    field('the digits of a 64-bit integer, in a string', (value) => digitsOf(value, -(2n ** 63n), 2n ** 63n)),
    (value) => typed('int64', value),
  ),
  float: then(float, (value) => typed('float', value)),
  double: then(float, (value) => typed('double', value)),
  decimal: then(object({ scale: whole(0, 0xff), value: whole(0, 0xffffffff) }), (value) => typed('decimal', value)),
  timestamp: then(time, (value) => (typeof value === 'bigint' ? typed('timestamp', value) : value)),
  bytes: base64,
  'string-bytes': then(base64, (value) => typed('string', value)),
};

const anything: Schema<unknown> = (value) => value;
const tagged = object({ type: oneOf('table', ...Object.keys(SCALARS)), value: anything });
const anyTable = field('an object', (value) => (isRecord(value) ? value : undefined));

function readTable(given: unknown, path: string, problems: string[], nesting: number): FieldTable {
  const entries = Object.entries(anyTable(given, path, problems) ?? {});
  return Object.fromEntries(
    entries.map(([name, value]) => [
      shortText(name, `a name in ${path}`, problems),
      readValue(value, `${path}.${name}`, problems, nesting - 1),
    ]),
  );
}

function readValue(given: unknown, path: string, problems: string[], nesting: number): FieldValue {
  const refuse = (problem: string) => (problems.push(`${path} ${problem}`), null);
  if (typeof given === 'boolean' || given === null) return given;
  if (typeof given === 'string') return text(given, path, problems);
  if (typeof given === 'number') {
    if (Math.abs(given) <= Number.MAX_SAFE_INTEGER) return given;
    return refuse('is too large for JSON to hold exactly; write { "type": "int64", "value": "…" }');
  }
  const isTable = !Array.isArray(given) && (given as { type?: unknown }).type === 'table';
  if (nesting < 1 && (isTable || Array.isArray(given))) return refuse('is nested too deeply');
  if (Array.isArray(given))
    return given.map((item, index) => readValue(item, `${path}[${index}]`, problems, nesting - 1));
  if (!Object.hasOwn(given as object, 'type'))
    return refuse('is an object with no type; write a nested table as { "type": "table", "value": { … } }');
  const { type, value } = tagged(given, path, problems);
  if (isTable) return readTable(value, path, problems, nesting);
  return type === undefined ? null : SCALARS[type](value, `${path}.value`, problems);
}

const rawText = object({ type: oneOf('string-bytes'), value: base64 });
const property = optional<string | Uint8Array>((value, path, problems) =>
  isRecord(value) ? rawText(value, path, problems).value : shortText(value, path, problems),
);

const line = object<Line>({
  version: whole(EXPORT_VERSION, EXPORT_VERSION),
  queue: optional(shortText),
  exchange: shortText,
  routingKey: shortText,
  body: optional(field(`a string, with JSON's quotes escaped`, (value) => (isText(value) ? value : undefined))),
  bodyBase64: optional(base64),
  properties: optional(
    object<Omit<OutboundProperties, 'headers'>>({
      contentType: property,
      contentEncoding: property,
      deliveryMode: optional(whole(0, 0xff)),
      priority: optional(whole(0, 0xff)),
      correlationId: property,
      replyTo: property,
      expiration: property,
      messageId: property,
      timestamp: optional(time),
      type: property,
      userId: property,
      appId: property,
      clusterId: property,
    }),
  ),
  headers: optional((value, path, problems) => readTable(value, path, problems, DEFAULT_LIMITS.maxNesting)),
});

const exported: Schema<Line | undefined> = (value, path, problems) => {
  const refuse = (problem: string) => void problems.push(problem);
  if (!isRecord(value)) return refuse(`it must be one message, as an object in { }, not ${unquoted(value)}`);
  if (value.version === undefined) return refuse(`it has no "version", so it doesn't come from dead export`);
  if (typeof value.version === 'number' && value.version > EXPORT_VERSION)
    return refuse(`its version is ${value.version}, and this release reads ${EXPORT_VERSION}; upgrade nestjs-amqp-kit`);
  if (((value.body ?? null) === null) === ((value.bodyBase64 ?? null) === null))
    refuse('it must have either "body" or "bodyBase64"');
  return line(value, path, problems);
};

/** Throws `CONFIG_INVALID`, with `place` in front of all that is wrong. */
export function readExportLine(json: string, place: string): ImportedMessage {
  const read = parse((_, path, problems) => readJson(json, path, problems), json, place) as Line;
  const { queue, exchange, routingKey, headers = {} } = read;
  // Without these headers, a message counts as sent straight to its queue.
  const needsOrigin = exchange !== '' || routingKey !== queue || HEADER.reason in headers || HEADER.attempt in headers;
  const origin = needsOrigin ? { [HEADER.exchange]: exchange, [HEADER.routingKey]: routingKey } : {};
  const exact = { ...read.properties, headers: { ...headers, ...origin } };
  const userId = exact.userId === undefined ? undefined : Buffer.from(exact.userId).toString();
  const [properties] = renewedCopy({ properties: { userId }, exactProperties: () => exact } as InboundMessage);
  return { queue, body: read.bodyBase64 ?? Buffer.from(read.body as string), properties };
}

function readJson(json: string, path: string, problems: string[]): Line | undefined {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    // The parser's own message may quote the line.
    const [, position] = / at position (\d+)/.exec((error as Error).message) ?? [];
    const where = position === undefined ? '' : ` at column ${Number(position) + 1}`;
    return void problems.push(`it is not valid JSON${where}${hintFor(json)}`);
  }
  return exported(value, path, problems);
}

function hintFor(json: string): string {
  if (/^(\[|\{$)/.test(json)) return '. Each message must stand alone on one line, as jq -c writes it';
  return json.startsWith('{') ? '' : '. The file may hold only messages and blank lines';
}

/** Reads and writes any composite by its row in the table. */
import { isMap, isUint8Array } from 'node:util/types';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { type Composite, COMPOSITES, type Fields, type FieldType, Section, STATES } from './composite-table.js';
import { Code, described, isTagged, scalar, textOf, type Value } from './types.js';
import { readValue } from './value-reader.js';
import { writeValue } from './value-writer.js';

/** Far more than a performative needs. `limits.maxNesting` is for messages alone. */
const NESTING = 32;

const ROWS = Object.entries(COMPOSITES).map(([kind, [code, layout]]) => ({
  kind,
  code,
  fields: Object.entries<string>(layout).map(([name, type]) => ({
    name,
    type: type.replace('!', '') as FieldType,
    mandatory: type.endsWith('!'),
  })),
}));
const BY_KIND = Object.fromEntries(ROWS.map((row) => [row.kind, row]));
const BY_CODE = new Map<number, (typeof ROWS)[number]>(ROWS.map((row) => [row.code, row]));

/** A descriptor may come as its name instead of its number, section 1.5. */
const CODES_BY_NAME = new Map<string | undefined, number>([
  ...ROWS.map(({ kind, code }) => [`amqp:${kind}:list`, code] as const),
  ['amqp:delivery-annotations:map', Section.deliveryAnnotations],
  ['amqp:message-annotations:map', Section.messageAnnotations],
  ['amqp:application-properties:map', Section.applicationProperties],
  ['amqp:data:binary', Section.data],
  ['amqp:amqp-sequence:list', Section.sequence],
  ['amqp:amqp-value:*', Section.value],
  ['amqp:footer:map', Section.footer],
]);

function codeOf(descriptor: Value): number {
  if (isTagged(descriptor) && descriptor.type === 'ulong') return Number(descriptor.value);
  return CODES_BY_NAME.get(textOf(descriptor)) ?? -1;
}

/** Reads the start of a described value, and returns its descriptor's number, or -1 for an unknown name. */
export function readDescriptor(reader: ByteReader): number {
  if (reader.uint8() !== Code.described) throw malformed('a value lacks its descriptor');
  if (reader.buffer[reader.offset] !== Code.smallUlong) return codeOf(readValue(reader, 0));
  return reader.uint16() & 0xff;
}

/** The composite whose descriptor has been read. */
export function readComposite(reader: ByteReader, code: number): Composite {
  return fromList(code, readValue(reader, NESTING));
}

export function writeComposite(writer: ByteWriter, composite: Composite): void {
  writeValue(writer, toValue(composite));
}

function toValue(composite: Composite): Value {
  const { code, fields } = BY_KIND[composite.kind];
  const items = fields.map(({ name, type }) => encodeField(type, (composite as Record<string, unknown>)[name]));
  while (items.at(-1) === null) items.pop();
  return described(scalar('ulong', code), items);
}

const symbol = (text: string) => scalar('symbol', text);

function encodeField(type: FieldType, value: unknown): Value {
  if (value === undefined) return null;
  switch (type) {
    case 'boolean':
    case 'string':
    case 'binary':
    case 'any':
      return value as Value;
    case 'symbols':
      return { type: 'array', of: 'symbol', descriptors: [], value: (value as string[]).map(symbol) };
    case 'fields':
      return new Map(Object.entries(value as Fields).map(([key, item]) => [symbol(key), item]));
    case 'error':
    case 'source':
    case 'target':
    case 'state':
      return toValue(value as Composite);
    default:
      return { type, value } as Value;
  }
}

function fromList(code: number, items: Value): Composite {
  const row = BY_CODE.get(code);
  if (row === undefined) throw malformed(`no composite has the descriptor ${code}`);
  if (!Array.isArray(items)) throw malformed(`${row.kind} is not a list`);
  const composite: Record<string, unknown> = { kind: row.kind };
  row.fields.forEach(({ name, type, mandatory }, index) => {
    const item = items[index] ?? null;
    if (item === null && !mandatory) return;
    composite[name] = decodeField(type, item);
    if (composite[name] === undefined) throw malformed(`${row.kind}.${name} is not of the type ${type}`);
  });
  return composite as Composite;
}

/** `undefined` if the value is of another type. */
function decodeField(type: FieldType, value: Value): unknown {
  switch (type) {
    case 'any':
      return value;
    case 'boolean':
      return typeof value === 'boolean' ? value : undefined;
    case 'string':
    case 'symbol':
      return textOf(value);
    case 'binary':
      return isUint8Array(value) ? value : undefined;
    case 'symbols': {
      // Section 1.4: a field that may hold several values may also hold a bare one.
      const texts = (isTagged(value) && value.type === 'array' ? value.value : [value]).map(textOf);
      return texts.includes(undefined) ? undefined : texts;
    }
    case 'fields':
      return isMap(value) ? Object.fromEntries([...value].map(([key, item]) => [textOf(key) ?? '', item])) : undefined;
    case 'error':
    case 'source':
    case 'target':
    case 'state': {
      if (!isTagged(value) || value.type !== 'described') return undefined;
      const composite = fromList(codeOf(value.descriptor), value.value);
      const kinds: readonly string[] = type === 'state' ? STATES : [type];
      return kinds.includes(composite.kind) ? composite : undefined;
    }
    default:
      return isTagged(value) && value.type === type ? value.value : undefined;
  }
}

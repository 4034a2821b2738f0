/** Reads a message's sections, section 3.2. */
import { isUtf8 } from 'node:buffer';
import { isUint8Array } from 'node:util/types';
import { AmqpError, messageOf } from '../../core/errors.js';
import { type Limits, type OutboundProperties, UNREADABLE_HEADERS } from '../../core/message.js';
import { ByteReader, malformed } from '../../wire/byte-reader.js';
import { NO_BYTES } from '../../wire/bytes.js';
import { Section } from './composite-table.js';
import { readDescriptor } from './composites.js';
import { APP_ID_ANNOTATION, CC_ANNOTATION, type Conventions, queueOf, UUID_PREFIX } from './conventions.js';
import { nameOf, setField, timeOf, toHeaderValue, toJson } from './header-values.js';
import { GROUP_HEADER, isJson, JMS_BOOKKEEPING } from './jms.js';
import { Code, isTagged, textOf, type Value, WIDE } from './types.js';
import * as read from './value-reader.js';

export interface MessageFormat {
  readonly conventions: Conventions;
  readonly limits: Readonly<Limits>;
}

/** A data section's descriptor, constructor and size. */
const DATA_PREFIX_BYTES = 8;

/** Reading is synchronous and calls no one, so one reader serves all. */
const reader = new ByteReader();

export function unreadable(part: string, cause: unknown): AmqpError {
  return new AmqpError('INVALID_MESSAGE', `The message's ${part} unreadable: ${messageOf(cause)}`);
}

/**
 * Data sections are joined. An amqp-value that is a text or a binary gives its bytes; any other, and amqp-sequences,
 * give JSON. The result may be a view of `bytes`. No body section may come before `from`. Throws `PROTOCOL_ERROR`.
 */
export function readBody(bytes: Buffer, from: number, nesting: number): Buffer {
  reader.over(bytes, from, bytes.length);
  let first: Buffer | undefined;
  let parts: Buffer[] | undefined;
  let sequence: Value[][] | undefined;
  while (reader.remaining > 0) {
    const section = readDescriptor(reader);
    if (section === Section.data) {
      const part = readData();
      if (first === undefined) first = part;
      else (parts ??= [first]).push(part);
    } else if (section === Section.value) {
      return valueBody(read.readValue(reader, nesting));
    } else if (section === Section.sequence) {
      (sequence ??= []).push([read.readValue(reader, nesting)].flat());
    } else {
      read.skipValue(reader);
    }
  }
  if (sequence !== undefined) return valueBody(sequence.flat());
  return parts === undefined ? (first ?? NO_BYTES) : Buffer.concat(parts);
}

/** The size limit that a message breaks, if any. Costs a comparison for all but large messages. */
export function exceededLimit(bytes: Buffer, limits: Readonly<Limits>): keyof Limits | undefined {
  if (bytes.length <= limits.maxHeaderBytes && bytes.length <= limits.maxInboundBodyBytes) return undefined;
  let bodyStart = 0;
  try {
    reader.over(bytes, 0, bytes.length);
    for (; readDescriptor(reader) < Section.data; bodyStart = reader.offset) read.skipValue(reader);
  } catch {
    // What makes no sense counts as the body.
  }
  if (bodyStart > limits.maxHeaderBytes) return 'maxHeaderBytes';
  return bytes.length - bodyStart - DATA_PREFIX_BYTES > limits.maxInboundBodyBytes ? 'maxInboundBodyBytes' : undefined;
}

function readData(): Buffer {
  const code = reader.uint8();
  if (code === Code.null) return NO_BYTES;
  if ((code | WIDE) !== Code.binary) throw malformed('a data section holds no binary');
  return reader.view(reader.skip(read.readSize(reader, code)));
}

function valueBody(value: Value): Buffer {
  if (value === null) return NO_BYTES;
  return isUint8Array(value) ? (value as Buffer) : Buffer.from(textOf(value) ?? toJson(toHeaderValue(value, false)));
}

/** Annotations that RabbitMQ gives to 0-9-1 consumers under other names. */
const RENAMED = new Map([
  [CC_ANNOTATION, 'CC'],
  ['x-opt-deaths', 'x-death'],
]);

const isText = (code: number) => (code | WIDE) === Code.string || (code | WIDE) === Code.symbol;

/** All that comes before a message's body. Never throws: what cannot be read becomes `defect`. */
export class Metadata {
  readonly properties: OutboundProperties = {};
  firstAcquirer = false;
  deliveryCount = 0;
  to: string | undefined = undefined;
  subject: string | undefined = undefined;
  exchange: string | undefined = undefined;
  routingKey: string | undefined = undefined;
  defect: AmqpError | undefined = undefined;
  /** Where the sections that were read without a fault end. */
  readUpTo = 0;

  readonly #format: MessageFormat;
  readonly #exact: boolean;

  /** With `exact`, the properties are in the form that is written back with the same types. */
  constructor(bytes: Buffer, format: MessageFormat, exact: boolean) {
    this.#format = format;
    this.#exact = exact;
    reader.over(bytes, 0, bytes.length);
    let unread: Buffer[] | undefined;
    let left = true;
    while (left && reader.remaining > 0) {
      const start = reader.offset;
      try {
        left = this.#readSection(readDescriptor(reader));
        if (left && unread === undefined) this.readUpTo = reader.offset;
      } catch (error) {
        this.defect ??= unreadable('headers are', error);
        left = skipSection(bytes, start);
        (unread ??= []).push(bytes.subarray(start, reader.offset));
      }
    }
    if (exact && unread) this.properties.headers = { [UNREADABLE_HEADERS]: Buffer.concat(unread) };
  }

  /** False once the body is reached. */
  #readSection(section: number): boolean {
    if (section >= Section.data && section <= Section.footer) {
      if (section === Section.sequence) this.properties.contentType = 'application/json';
      else if (section === Section.value) this.#labelValue(reader.uint8());
      return false;
    }
    const { end } = reader;
    const isList = section === Section.header || section === Section.properties;
    if (section < Section.header || section > Section.footer)
      throw malformed(`no section has the descriptor ${section}`);
    const count = isList ? read.enterList(reader) : read.enterMap(reader);
    if (section === Section.header) this.#readHeader();
    else if (section === Section.properties) this.#readProperties();
    else if (section !== Section.deliveryAnnotations) this.#readHeaders(count, section === Section.messageAnnotations);
    read.leave(reader, end);
    return true;
  }

  #labelValue(code: number): void {
    const { properties } = this;
    if (isStructured(code)) {
      properties.contentType = 'application/json';
    } else if (this.#format.conventions.jms && properties.contentType === undefined && isText(code)) {
      if (!isJson(textOf(read.readEncoded(reader, code, 0)) ?? '')) properties.contentType = 'text/plain';
    }
  }

  #readHeader(): void {
    const { properties } = this;
    properties.deliveryMode = read.readBooleanField(reader) ? 2 : 1;
    const priority = read.readUintField(reader);
    if (priority !== undefined) properties.priority = priority;
    const ttl = read.readUintField(reader);
    if (ttl !== undefined) properties.expiration = String(ttl);
    this.firstAcquirer = read.readBooleanField(reader) ?? false;
    this.deliveryCount = read.readUintField(reader) ?? 0;
  }

  #readProperties(): void {
    const { properties } = this;
    const { rabbitMq, jms } = this.#format.conventions;
    let value: string | Uint8Array | undefined;
    if ((value = this.#readId()) !== undefined) properties.messageId = value;
    if ((value = this.#readId()) !== undefined) properties.userId = value;
    if (rabbitMq) read.skipField(reader);
    else this.to = readName();
    this.subject = readName();
    if ((value = readName()) !== undefined) properties.replyTo = rabbitMq ? queueOf(value) : value;
    if ((value = this.#readId()) !== undefined) properties.correlationId = value;
    if ((value = readName()) !== undefined) properties.contentType = value;
    if ((value = readName()) !== undefined) properties.contentEncoding = value;
    read.skipField(reader); // absolute-expiry-time
    const code = read.nextCode(reader);
    if (code === Code.timestamp) {
      const time = timeOf(reader.int64());
      if (this.#exact || typeof time !== 'bigint') properties.timestamp = time;
    } else if (code !== Code.null) {
      throw malformed('the creation time is no timestamp');
    }
    if ((value = readName()) === undefined) return;
    // Earlier releases put `appId` there on every broker.
    properties.appId ??= value;
    if (jms) (properties.headers ??= {})[GROUP_HEADER] = value;
  }

  /** A ulong gives its digits, and a uuid its URN. */
  #readId(): string | Uint8Array | undefined {
    const code = read.nextCode(reader);
    if (code === Code.null) return undefined;
    const id = read.readEncoded(reader, code, 0);
    if (typeof id === 'string') return id;
    if (isUint8Array(id)) return this.#exact && !isUtf8(id) ? id : (id as Buffer).toString();
    return isTagged(id) && id.type === 'uuid' ? UUID_PREFIX + nameOf(id) : nameOf(id);
  }

  #readHeaders(count: number, annotations: boolean): void {
    const { properties } = this;
    const { conventions, limits } = this.#format;
    for (let left = count; left > 0; left -= 2) {
      const code = reader.uint8();
      let name = isText(code) ? readRepeated(code) : nameOf(read.readEncoded(reader, code, 0));
      if (conventions.jms && JMS_BOOKKEEPING.has(name)) {
        read.skipValue(reader);
        continue;
      }
      if (annotations) {
        if (this.#readOwnAnnotation(name)) continue;
        if (conventions.rabbitMq) name = RENAMED.get(name) ?? name;
      }
      const value = toHeaderValue(read.readValue(reader, limits.maxNesting - 1), this.#exact);
      // The broker's own record comes first, and a publisher's stale one behind it.
      if (name !== 'x-death' || properties.headers?.[name] === undefined)
        setField((properties.headers ??= {}), name, value);
    }
  }

  /** False, with nothing read, for an annotation that is a header. */
  #readOwnAnnotation(name: string): boolean {
    const { conventions } = this.#format;
    if (!isText(reader.buffer[reader.offset])) return false;
    if (name === conventions.exchangeAnnotation) this.exchange = readName();
    else if (name === 'x-routing-key' && conventions.rabbitMq) this.routingKey = readName();
    else if (name === conventions.typeAnnotation) this.properties.type = readName();
    else if (name === APP_ID_ANNOTATION && conventions.jms) this.properties.appId = readName();
    else return false;
    return true;
  }
}

/** Whether an amqp-value with this format code is read as JSON. */
function isStructured(code: number): boolean {
  return code !== Code.null && !isText(code) && (code | WIDE) !== Code.binary;
}

/** Puts the reader behind the section at `start`. False if not even its size makes sense: it then takes the rest. */
function skipSection(bytes: Buffer, start: number): boolean {
  try {
    read.skipValue(reader.over(bytes, start, bytes.length));
    return true;
  } catch {
    reader.offset = bytes.length;
    return false;
  }
}

function readRepeated(code: number): string {
  return reader.repeatedUtf8(read.readSize(reader, code));
}

/** A field whose text is likely to come again. */
function readName(): string | undefined {
  const code = read.nextCode(reader);
  return code === Code.null ? undefined : readText(code);
}

function readText(code: number): string {
  if (!isText(code)) throw malformed('a property that must be a text is not');
  return readRepeated(code);
}

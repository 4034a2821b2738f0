/** Writes a message's sections, section 3.2. The body is one data section, which is what other protocols can read. */
import { isUint8Array } from 'node:util/types';
import type { FieldTable } from '../../core/field-value.js';
import type { Limits, OutboundProperties } from '../../core/message.js';
import { isRecord } from '../../core/schema.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { checkInteger, Unencodable, within } from '../../wire/unencodable.js';
import { Section } from './composite-table.js';
import { APP_ID_ANNOTATION, CC_ANNOTATION, type Conventions, queueAddress, UUID_PREFIX } from './conventions.js';
import { fromHeaderValue, millisecondsOf } from './header-values.js';
import {
  checkJmsHeader,
  GROUP_HEADER,
  JMS_MAP_MESSAGE,
  jmsAnnotations,
  needsAnnotations,
  ORIGIN_HEADER,
  toJmsMap,
} from './jms.js';
import { Code, scalar, type Scalar } from './types.js';
import * as write from './value-writer.js';

type Text = string | Uint8Array;

/** Where a message is going, as far as the message itself must say. */
export interface Route {
  readonly to?: Text;
  readonly subject?: string;
  readonly exchange?: string;
}

const PERSISTENT = 2;
const UUID = /^urn:uuid:[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/;
/** What 0-9-1 allows. RabbitMQ would take more, and then fail the 0-9-1 consumer that gets the message. */
const MAX_LABEL_BYTES = 255;

const isSet = <T>(value: T | undefined | null): value is T => value !== undefined && value !== null;

export class MessageWriter {
  readonly #conventions: Conventions;
  readonly #limits: Readonly<Limits>;

  constructor(conventions: Conventions, limits: Readonly<Limits>) {
    this.#conventions = conventions;
    this.#limits = limits;
  }

  /** Throws `Unencodable`, after which the caller must undo what was written. */
  write(writer: ByteWriter, body: Text, properties: OutboundProperties, route?: Route, bodyBytes?: number): void {
    const size = this.#measure(body, bodyBytes);
    const { headers } = properties;
    if (isSet(headers) && !isRecord(headers)) throw new Unencodable('must be a plain object', 'headers');
    const { jms, origin } = this.#conventions;
    writeHeader(writer, properties);
    if (
      headers ||
      isSet(properties.type) ||
      route?.exchange ||
      (jms && (isSet(properties.appId) || needsAnnotations(properties)))
    )
      this.#writeAnnotations(writer, properties, route);
    this.#writeProperties(writer, properties, route);
    if (origin !== undefined) this.#writeApplicationProperties(writer, { ...headers, [ORIGIN_HEADER]: origin });
    else if (headers) this.#writeApplicationProperties(writer, headers);
    if (jms && properties.contentType === JMS_MAP_MESSAGE) {
      write.writeDescriptor(writer, Section.value);
      return write.writeValue(writer, toJmsMap(body));
    }
    write.writeDescriptor(writer, Section.data);
    write.writeSize(writer, Code.binary8, size);
    if (typeof body === 'string') writer.measuredUtf8(body, size);
    else writer.bytes(body);
  }

  #measure(body: Text, known: number | undefined): number {
    if (typeof body !== 'string' && !isUint8Array(body)) throw new Unencodable('must be a string or bytes', 'body');
    const size = typeof body === 'string' ? (known ?? Buffer.byteLength(body)) : body.length;
    const limit = this.#limits.maxOutboundBodyBytes;
    if (size > limit) throw new Unencodable(`is ${size} bytes, and limits.maxOutboundBodyBytes is ${limit}`, 'body');
    return size;
  }

  #isAnnotation(name: string): boolean {
    return name.startsWith(this.#conventions.annotationPrefix) || name === 'CC' || name === 'BCC';
  }

  #writeAnnotations(writer: ByteWriter, properties: OutboundProperties, route: Route | undefined): void {
    const { headers, type, appId } = properties;
    const map = beginSection(writer, Section.messageAnnotations);
    let entries = 0;
    if (isSet(type)) {
      write.writeVariable(writer, Code.symbol8, this.#conventions.typeAnnotation);
      putLabel(writer, Code.string8, type, 'type');
      entries++;
    }
    if (isSet(appId) && this.#conventions.jms) {
      write.writeVariable(writer, Code.symbol8, APP_ID_ANNOTATION);
      putText(writer, Code.string8, appId, 'appId');
      entries++;
    }
    if (this.#conventions.jms && needsAnnotations(properties)) {
      for (const [name, value] of jmsAnnotations(properties)) {
        write.writeVariable(writer, Code.symbol8, name);
        write.writeValue(writer, value);
        entries++;
      }
    }
    if (route?.exchange) {
      write.writeVariable(writer, Code.symbol8, this.#conventions.exchangeAnnotation);
      write.writeVariable(writer, Code.string8, route.exchange);
      entries++;
    }
    for (const name of headers ? Object.keys(headers) : []) {
      const value = headers?.[name];
      if (value === undefined || !this.#isAnnotation(name)) continue;
      write.writeVariable(writer, Code.symbol8, name.startsWith('x-') ? name : this.#routesAnnotation(name, value));
      this.#writeHeaderValue(writer, name, value);
      entries++;
    }
    endMapSection(writer, map, entries);
  }

  #routesAnnotation(name: string, routes: unknown): string {
    if (name !== 'CC' || !this.#conventions.rabbitMq) {
      throw new Unencodable('is not routed by this broker over AMQP 1.0', `headers.${name}`);
    }
    if (Array.isArray(routes) && routes.every((key) => typeof key === 'string')) return CC_ANNOTATION;
    throw new Unencodable('must be an array of routing keys', 'headers.CC');
  }

  #writeApplicationProperties(writer: ByteWriter, headers: FieldTable): void {
    const { nestedProperties, annotationPrefix, jms } = this.#conventions;
    const map = beginSection(writer, Section.applicationProperties);
    let entries = 0;
    for (const name of Object.keys(headers)) {
      const value = headers[name];
      if (value === undefined || this.#isAnnotation(name) || (jms && name === GROUP_HEADER)) continue;
      write.writeVariable(writer, Code.string8, name);
      const at = writer.length;
      this.#writeHeaderValue(writer, name, value);
      if (!nestedProperties && (writer.buffer[at] >= Code.list8 || writer.buffer[at] === Code.list0)) {
        const problem = `is a table or an array, which AMQP 1.0 allows only under a name that starts with ${annotationPrefix}`;
        throw new Unencodable(problem, `headers.${name}`);
      }
      entries++;
    }
    endMapSection(writer, map, entries);
  }

  #writeHeaderValue(writer: ByteWriter, name: string, value: unknown): void {
    try {
      const converted = fromHeaderValue(value, this.#limits.maxNesting - 1);
      if (this.#conventions.jmsHeadersOnly) checkJmsHeader(name, converted);
      write.writeValue(writer, converted);
    } catch (error) {
      throw within('headers', within(name, error));
    }
  }

  #writeProperties(writer: ByteWriter, properties: OutboundProperties, route: Route | undefined): void {
    const { replyTo, timestamp } = properties;
    const { rabbitMq, jms } = this.#conventions;
    const group = jms ? properties.headers?.[GROUP_HEADER] : properties.appId;
    const list = beginSection(writer, Section.properties);
    putId(writer, properties.messageId, 'messageId');
    putText(writer, Code.binary8, properties.userId, 'userId');
    putText(writer, Code.string8, route?.to, 'to');
    putText(writer, Code.string8, route?.subject, 'routingKey');
    const isQueueName = rabbitMq && typeof replyTo === 'string' && !replyTo.startsWith('/exchanges/');
    putText(writer, Code.string8, isQueueName ? queueAddress(replyTo) : replyTo, 'replyTo');
    putId(writer, properties.correlationId, 'correlationId');
    putLabel(writer, Code.symbol8, properties.contentType, 'contentType');
    putLabel(writer, Code.symbol8, properties.contentEncoding, 'contentEncoding');
    writer.uint8(Code.null); // absolute-expiry-time
    writer.uint8(isSet(timestamp) ? Code.timestamp : Code.null);
    if (isSet(timestamp)) writer.int64(millisecondsOf(timestamp, 'timestamp'));
    putText(writer, Code.string8, group, jms ? GROUP_HEADER : 'appId');
    write.endCompound(writer, list, Code.list8, isSet(group) ? 11 : 11 - trimNulls(writer, properties, route));
  }
}

/** Takes back the nulls at the end of properties that have no `group-id`, and returns their number. */
function trimNulls(writer: ByteWriter, properties: OutboundProperties, route: Route | undefined): number {
  let nulls = 11;
  if (isSet(properties.timestamp)) nulls = 1;
  else if (isSet(properties.contentEncoding)) nulls = 3;
  else if (isSet(properties.contentType)) nulls = 4;
  else if (isSet(properties.correlationId)) nulls = 5;
  else if (isSet(properties.replyTo)) nulls = 6;
  else if (isSet(route?.subject)) nulls = 7;
  else if (isSet(route?.to)) nulls = 8;
  else if (isSet(properties.userId)) nulls = 9;
  else if (isSet(properties.messageId)) nulls = 10;
  writer.length -= nulls;
  return nulls;
}

/** Never left out: RabbitMQ before 4.2 takes a message without one to be durable. */
function writeHeader(writer: ByteWriter, { deliveryMode, priority, expiration }: OutboundProperties): void {
  const list = beginSection(writer, Section.header);
  write.writeBoolean(writer, deliveryMode === PERSISTENT);
  if (isSet(priority)) writer.uint16((Code.ubyte << 8) | checkInteger(priority, 0, 0xff, 'priority'));
  else if (isSet(expiration)) writer.uint8(Code.null);
  if (isSet(expiration)) write.writeUint(writer, timeToLive(expiration));
  write.endCompound(writer, list, Code.list8, isSet(expiration) ? 3 : isSet(priority) ? 2 : 1);
}

function timeToLive(expiration: Text): number {
  const text = isUint8Array(expiration) ? Buffer.from(expiration).toString() : expiration;
  if (/^\d+$/.test(text) && Number(text) <= 0xffffffff) return Number(text);
  throw new Unencodable('must be whole milliseconds in decimal digits, and at most 49 days', 'expiration');
}

function beginSection(writer: ByteWriter, section: number): number {
  write.writeDescriptor(writer, section);
  return write.beginCompound(writer);
}

/** An empty one is taken back, with its descriptor. */
function endMapSection(writer: ByteWriter, map: number, entries: number): void {
  if (entries === 0) writer.length = map - 3;
  else write.endCompound(writer, map, Code.map8, 2 * entries);
}

/** Returns its size in bytes. */
function putText(writer: ByteWriter, code: number, value: unknown, path: string): number {
  if (!isSet(value)) {
    writer.uint8(Code.null);
    return 0;
  }
  if (typeof value !== 'string' && !isUint8Array(value)) throw new Unencodable('must be a string', path);
  return write.writeVariable(writer, code, value);
}

function putLabel(writer: ByteWriter, code: number, value: unknown, path: string): void {
  const size = putText(writer, code, value, path);
  if (size > MAX_LABEL_BYTES) throw new Unencodable(`is ${size} bytes long, and at most ${MAX_LABEL_BYTES} fit`, path);
}

/** A UUID's URN goes as a uuid, as in RabbitMQ's own conversion, so that a reply has the type that its request had. */
export function uuidOf(id: unknown): Scalar<'uuid'> | undefined {
  const isUrn = typeof id === 'string' && id.length === UUID_PREFIX.length + 36 && UUID.test(id);
  return isUrn ? scalar('uuid', Buffer.from(id.slice(UUID_PREFIX.length).replaceAll('-', ''), 'hex')) : undefined;
}

function putId(writer: ByteWriter, id: unknown, path: string): void {
  const uuid = uuidOf(id);
  if (uuid) write.writeValue(writer, uuid);
  else putText(writer, typeof id === 'string' ? Code.string8 : Code.binary8, id, path);
}

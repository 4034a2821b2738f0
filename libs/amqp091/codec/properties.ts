/** The content header, section 4.2.6.1: the body's size, a flag for each property present, and those properties. */
import { AmqpError, messageOf } from '../../core/errors.js';
import { type MessageProperties, type OutboundProperties, UNREADABLE_HEADERS } from '../../core/message.js';
import { ByteReader } from '../../wire/byte-reader.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { readTable, readTimestamp, textOrBytes } from './field-reader.js';
import { writeName, writeShortString, writeTable, writeTimestamp } from './field-writer.js';
import { beginFrame, endFrame, HEADER_FRAME, HEADER_PREFIX_BYTES } from './frames.js';
import { checkInteger, within } from '../../wire/unencodable.js';

const BASIC_CLASS = 60;
const PERSISTENT = 2;
const FLAGS_BYTES = 2;

const CONTENT_TYPE = 0x8000;
const CONTENT_ENCODING = 0x4000;
const HEADERS = 0x2000;
const DELIVERY_MODE = 0x1000;
const PRIORITY = 0x0800;
const CORRELATION_ID = 0x0400;
const REPLY_TO = 0x0200;
const EXPIRATION = 0x0100;
const MESSAGE_ID = 0x0080;
const TIMESTAMP = 0x0040;
const TYPE = 0x0020;
const USER_ID = 0x0010;
const APP_ID = 0x0008;
const CLUSTER_ID = 0x0004;

export type WritableProperties = OutboundProperties & {
  /** Short for `deliveryMode: 2`. */
  persistent?: boolean;
};

/** Returns the size of the frame. Throws `Unencodable`. */
export function writeContentHeader(
  writer: ByteWriter,
  channel: number,
  bodySize: number,
  properties: WritableProperties,
  nesting: number,
): number {
  const { contentType, contentEncoding, headers, priority, correlationId, replyTo, expiration } = properties;
  const { messageId, timestamp, type, userId, appId, clusterId } = properties;
  const deliveryMode = properties.deliveryMode ?? (properties.persistent ? PERSISTENT : undefined);
  const start = beginFrame(writer, HEADER_FRAME, channel);
  const at = writer.skip(HEADER_PREFIX_BYTES + FLAGS_BYTES);
  let flags = 0;
  if (isSet(contentType)) flags |= putName(writer, CONTENT_TYPE, contentType, 'contentType');
  if (isSet(contentEncoding)) flags |= putName(writer, CONTENT_ENCODING, contentEncoding, 'contentEncoding');
  if (isSet(headers)) flags |= putHeaders(writer, headers, nesting);
  if (isSet(deliveryMode)) flags |= putOctet(writer, DELIVERY_MODE, deliveryMode, 'deliveryMode');
  if (isSet(priority)) flags |= putOctet(writer, PRIORITY, priority, 'priority');
  if (isSet(correlationId)) flags |= putText(writer, CORRELATION_ID, correlationId, 'correlationId');
  if (isSet(replyTo)) flags |= putName(writer, REPLY_TO, replyTo, 'replyTo');
  if (isSet(expiration)) flags |= putText(writer, EXPIRATION, expiration, 'expiration');
  if (isSet(messageId)) flags |= putText(writer, MESSAGE_ID, messageId, 'messageId');
  if (isSet(timestamp)) flags |= putTimestamp(writer, timestamp);
  if (isSet(type)) flags |= putName(writer, TYPE, type, 'type');
  if (isSet(userId)) flags |= putName(writer, USER_ID, userId, 'userId');
  if (isSet(appId)) flags |= putName(writer, APP_ID, appId, 'appId');
  if (isSet(clusterId)) flags |= putName(writer, CLUSTER_ID, clusterId, 'clusterId');
  writer.uint32At(at, BASIC_CLASS << 16);
  writer.uint32At(at + 4, Math.floor(bodySize / 2 ** 32));
  writer.uint32At(at + 8, bodySize);
  writer.uint16At(at + HEADER_PREFIX_BYTES, flags);
  return endFrame(writer, start);
}

const isSet = (value: unknown): boolean => value !== undefined && value !== null;

// Each of these writes a property, and returns its flag.

function putText(writer: ByteWriter, flag: number, value: unknown, name: string): number {
  writeShortString(writer, value, name);
  return flag;
}

function putName(writer: ByteWriter, flag: number, value: unknown, name: string): number {
  writeName(writer, value, name);
  return flag;
}

function putOctet(writer: ByteWriter, flag: number, value: unknown, name: string): number {
  writer.uint8(checkInteger(value, 0, 0xff, name));
  return flag;
}

function putTimestamp(writer: ByteWriter, value: unknown): number {
  writeTimestamp(writer, value, 'timestamp');
  return TIMESTAMP;
}

function putHeaders(writer: ByteWriter, value: unknown, nesting: number): number {
  try {
    writeTable(writer, value, nesting);
  } catch (error) {
    throw within('headers', error);
  }
  return HEADERS;
}

export interface Decoded<P> {
  readonly properties: P;
  /** Why `properties` is incomplete, if it is. */
  readonly defect: AmqpError | undefined;
}

/** `bytes` are a content header's flags and properties. Never throws. */
export function readProperties(bytes: Buffer, nesting: number): Decoded<MessageProperties> {
  return new PropertyReader(bytes, nesting, false) as Decoded<MessageProperties>;
}

/** As `readProperties`, in the form that is written back as the same bytes. */
export function readExactProperties(bytes: Buffer, nesting: number): OutboundProperties {
  return new PropertyReader(bytes, nesting, true).properties;
}

/** Reading is synchronous and calls no one, so one reader serves all. */
const reader = new ByteReader();

class PropertyReader implements Decoded<OutboundProperties> {
  readonly properties: OutboundProperties = {};
  defect: AmqpError | undefined;

  readonly #exact: boolean;

  constructor(bytes: Buffer, nesting: number, exact: boolean) {
    this.#exact = exact;
    reader.over(bytes, 0, bytes.length);
    try {
      this.#readAll(nesting);
    } catch (error) {
      this.#noteDefect('properties', error, bytes);
    }
  }

  #readAll(nesting: number): void {
    const { properties } = this;
    const flags = reader.uint16();
    if (flags & CONTENT_TYPE) properties.contentType = this.#name();
    if (flags & CONTENT_ENCODING) properties.contentEncoding = this.#name();
    if (flags & HEADERS) this.#readHeaders(nesting);
    if (flags & DELIVERY_MODE) properties.deliveryMode = reader.uint8();
    if (flags & PRIORITY) properties.priority = reader.uint8();
    if (flags & CORRELATION_ID) properties.correlationId = this.#id();
    if (flags & REPLY_TO) properties.replyTo = this.#id();
    if (flags & EXPIRATION) properties.expiration = this.#name();
    if (flags & MESSAGE_ID) properties.messageId = this.#id();
    if (flags & TIMESTAMP) {
      const timestamp = readTimestamp(reader);
      if (this.#exact || typeof timestamp !== 'bigint') properties.timestamp = timestamp;
    }
    if (flags & TYPE) properties.type = this.#name();
    if (flags & USER_ID) properties.userId = this.#name();
    if (flags & APP_ID) properties.appId = this.#name();
    if (flags & CLUSTER_ID) properties.clusterId = this.#name();
  }

  /** The table's size is known before its content, so the properties behind an unreadable one are still read. */
  #readHeaders(nesting: number): void {
    const { buffer, offset, end } = reader;
    const contentStart = reader.skip(reader.uint32());
    const tableEnd = reader.offset;
    try {
      this.properties.headers = readTable(reader.over(buffer, offset, tableEnd), nesting, this.#exact);
    } catch (error) {
      this.#noteDefect('headers', error, buffer.subarray(contentStart, tableEnd));
    }
    reader.over(buffer, tableEnd, end);
  }

  #name(): string | Buffer {
    const size = reader.uint8();
    return this.#text(reader.repeatedUtf8(size), size);
  }

  /** An id seldom comes twice, and would only push names out of the cache. */
  #id(): string | Buffer {
    const size = reader.uint8();
    return this.#text(reader.utf8(size), size);
  }

  #text(text: string, size: number): string | Buffer {
    return this.#exact ? textOrBytes(reader, text, size) : text;
  }

  #noteDefect(part: string, cause: unknown, unread: Buffer): void {
    this.defect ??= new AmqpError('INVALID_MESSAGE', `The message's ${part} are unreadable: ${messageOf(cause)}`);
    if (this.#exact) this.properties.headers = { [UNREADABLE_HEADERS]: Buffer.from(unread) };
  }
}

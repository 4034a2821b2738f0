import { isAnyArrayBuffer, isMap, isSet } from 'node:util/types';
import { AmqpError, messageOf } from '../../core/errors.js';
import { DEFAULT_LIMITS, type MessageProperties } from '../../core/message.js';
import type { Codec } from '../options/body-options.js';
import { isThenable, synchronous } from '../support/promises.js';
import { roughSizeOf } from '../support/rough-size.js';
import { decodeText, readBodyFormat, type BodyFormat } from './body-format.js';
import {
  compress,
  CompressedBody,
  compressionInHeaders,
  unsupportedCompressionOf,
  type Inflated,
} from './compression.js';

const JSON_TYPE = 'application/json';
const BYTES_TYPE = 'application/octet-stream';
const JSON_FORMAT = readBodyFormat(JSON_TYPE);
const BYTES_FORMAT = readBodyFormat(BYTES_TYPE);
const NO_FORMAT = readBodyFormat();
/** The first bytes of JSON, of white space, and of byte order marks. */
const JSON_STARTS = new Set(Buffer.from('{["-0123456789tfn \t\r\n\xef\xfe\xff', 'latin1'));
const MAX_CACHED_FORMATS = 256;

/** Turns payloads into bodies and back, by content type. */
export class Bodies {
  readonly #codecs: ReadonlyMap<string, Codec>;
  readonly #formats = new Map<string, BodyFormat>();
  #inflated: ReadonlyMap<Buffer, Inflated> | undefined;

  constructor(
    codecs: Readonly<Record<string, Codec>> = {},
    private readonly maxInboundBytes: number,
    private readonly maxHeaderBytes = DEFAULT_LIMITS.maxHeaderBytes,
  ) {
    this.#codecs = new Map(Object.entries(codecs).map(([type, codec]) => [readBodyFormat(type).type, codec]));
  }

  /** Fills in `properties.contentType`. Throws `INVALID_MESSAGE`. */
  encode(payload: unknown, properties: MessageProperties): Uint8Array | string {
    const bytes = asBytes(payload);
    properties.contentType ??= bytes ? BYTES_TYPE : JSON_TYPE;
    try {
      const format = this.#formatOf(properties);
      const codec = this.#codecs.get(format.type);
      // Bytes are the finished body, already compressed if the content encoding says so.
      if (bytes && !codec) return bytes;
      const body = codec
        ? checked(synchronous(codec.encode(payload, properties), 'a codec'))
        : serialize(payload, format);
      return format.compression ? compress(body, format.compression) : body;
    } catch (error) {
      const message = `The payload can't be encoded as ${properties.contentType}: ${messageOf(error)}`;
      throw new AmqpError('INVALID_MESSAGE', message, { cause: error });
    }
  }

  /** Throws `INVALID_MESSAGE`. */
  decode(body: Buffer, properties: MessageProperties): unknown {
    const format = this.#formatOf(properties);
    try {
      const bytes = this.decompress(body, properties, format);
      const codec = this.#codecs.get(format.type);
      if (codec === undefined) return deserialize(bytes, format, properties);
      // A codec that looks at the header must not decompress a second time.
      const undone = bytes !== body && format.compression === undefined;
      const shown = undone ? { ...properties, headers: { ...properties.headers, compression: undefined } } : properties;
      return synchronous(codec.decode(bytes, shown), 'a codec');
    } catch (error) {
      const unsupported = unsupportedCompressionOf(properties);
      const hint = unsupported ? `. It is labelled as compressed with ${unsupported}, which needs a codec` : '';
      const message = `The body can't be decoded${format.type && ` as ${format.type}`}: ${messageOf(error)}${hint}`;
      throw new AmqpError('INVALID_MESSAGE', message, { cause: error });
    }
  }

  /** The body as it was written, for people to read. `undefined` if it is a codec's. Throws if it is no text. */
  textOf(body: Buffer, properties: MessageProperties): { text: string; isJson: boolean } | undefined {
    const format = this.#formatOf(properties);
    if (this.#codecs.has(format.type)) return undefined;
    const bytes = this.decompress(body, properties, format);
    const isJson =
      format.kind === 'json' || (format.kind === 'unlabelled' && deserialize(bytes, format, properties) !== bytes);
    const text = decodeText(bytes, format.charset);
    return { text: isJson ? withoutTerminator(text) : text, isJson };
  }

  /** The body itself if it isn't compressed. Throws if it is damaged or too large. */
  decompress(body: Buffer, properties: MessageProperties, format = this.#formatOf(properties)): Buffer {
    this.checkSize(body);
    const compressed = this.compressed(body, properties, format);
    if (compressed === undefined) return body;
    const bytes = this.#inflated?.get(body) ?? compressed.inflateNow();
    if (Buffer.isBuffer(bytes)) return bytes;
    throw bytes;
  }

  /** `undefined` if it isn't compressed. */
  compressed(body: Buffer, properties: MessageProperties, format = this.#formatOf(properties)) {
    const compression = format.compression ?? compressionInHeaders(body, properties.headers);
    return compression && new CompressedBody(body, compression, this.maxInboundBytes);
  }

  /** Runs `read`. What that decodes before it returns takes its bytes from `inflated`, and isn't decompressed again. */
  withInflated<T>(inflated: ReadonlyMap<Buffer, Inflated>, read: () => T): T {
    const outer = this.#inflated;
    this.#inflated = inflated;
    try {
      return read();
    } finally {
      this.#inflated = outer;
    }
  }

  /** Whether decoding this uncompressed body makes a new value. If not, its payload is the body itself, or it is refused. */
  isParsed(body: Buffer, properties: MessageProperties): boolean {
    const format = this.#formatOf(properties);
    return body.length <= this.maxInboundBytes && (this.#codecs.has(format.type) || !staysBytes(body, format));
  }

  /** For a body that is read by other means than `decode`. */
  checkSize(body: Buffer): void {
    if (body.length > this.maxInboundBytes)
      throw new Error(`its ${body.length} bytes exceed limits.maxInboundBodyBytes`);
  }

  /** The driver enforces the default limit or a higher one, so only a lowered one is checked here. */
  problemWithHeaders(message: { readonly properties: MessageProperties }): Error | undefined {
    if (this.maxHeaderBytes >= DEFAULT_LIMITS.maxHeaderBytes) return undefined;
    const size = roughSizeOf(message.properties.headers, Infinity);
    if (size <= this.maxHeaderBytes) return undefined;
    return new Error(`its headers of about ${size} bytes exceed limits.maxHeaderBytes`);
  }

  #formatOf({ contentType, contentEncoding }: MessageProperties): BodyFormat {
    if (contentEncoding === undefined) {
      if (contentType === JSON_TYPE) return JSON_FORMAT;
      if (contentType === BYTES_TYPE) return BYTES_FORMAT;
      if (contentType === undefined) return NO_FORMAT;
    }
    const key = `${contentType}\n${contentEncoding}`;
    let format = this.#formats.get(key);
    if (format === undefined) {
      if (this.#formats.size >= MAX_CACHED_FORMATS) this.#formats.clear();
      this.#formats.set(key, (format = readBodyFormat(contentType, contentEncoding)));
    }
    return format;
  }
}

function asBytes(payload: unknown): Uint8Array | undefined {
  if (ArrayBuffer.isView(payload)) {
    return Buffer.isBuffer(payload) ? payload : Buffer.from(payload.buffer, payload.byteOffset, payload.byteLength);
  }
  return typeof payload === 'object' && payload !== null && 'byteLength' in payload && isAnyArrayBuffer(payload)
    ? Buffer.from(payload)
    : undefined;
}

function checked(body: unknown): Uint8Array | string {
  const result = typeof body === 'string' ? body : asBytes(body);
  if (result === undefined) throw new Error('its codec must return bytes or a string');
  return result;
}

function serialize(payload: unknown, format: BodyFormat): string {
  if (format.charset !== undefined) throw new Error(`text goes out as UTF-8; pass bytes to send ${format.charset}`);
  if (format.kind !== 'json' && format.kind !== 'unlabelled') {
    if (typeof payload !== 'string') throw new Error('pass bytes or a string, or add this content type to codecs');
    return payload;
  }
  const json = JSON.stringify(payload) as string | undefined;
  if (json === undefined) throw new Error(`JSON has no ${typeof payload}; pass null for an empty message`);
  if (json === '{}') {
    if (isThenable(payload)) throw new Error('it is a promise; await it first');
    if (isMap(payload) || isSet(payload)) throw new Error('JSON would drop the entries of a Map or Set');
  }
  return json;
}

function deserialize(bytes: Buffer, format: BodyFormat, { headers }: MessageProperties): unknown {
  // Such a batch starts with a length of four bytes, and has the content type of the messages inside it.
  if (
    bytes[0] === 0 &&
    headers?.springBatchFormat !== undefined &&
    (format.kind === 'json' || format.kind === 'text')
  ) {
    throw new Error(`it is a batch from Spring's BatchingRabbitTemplate, which needs a codec`);
  }
  if (format.kind === 'json') return parseJson(withoutTerminator(decodeText(bytes, format.charset)));
  if (format.kind === 'text') return decodeText(bytes, format.charset);
  if (staysBytes(bytes, format)) return bytes;
  try {
    return JSON.parse(decodeText(bytes, format.charset));
  } catch {
    return bytes;
  }
}

/** A binary body with no label is not parsed, since a failing parse is slow. */
function staysBytes(bytes: Buffer, { kind, charset }: BodyFormat): boolean {
  return kind === 'other' || (kind === 'unlabelled' && charset === undefined && !JSON_STARTS.has(bytes[0]));
}

/** Some of the parser's errors quote the text, which must not reach a log or a span. */
function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    if (!messageOf(error).includes('"')) throw error;
  }
  throw new SyntaxError('it is not valid JSON');
}

/** C clients often send a string's closing zero along. */
function withoutTerminator(text: string): string {
  return text.charCodeAt(text.length - 1) === 0 ? text.slice(0, -1) : text;
}

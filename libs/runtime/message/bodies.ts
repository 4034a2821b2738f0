import { isAnyArrayBuffer, isMap, isSet } from 'node:util/types';
import { AmqpError, messageOf } from '../../core/errors.js';
import { DEFAULT_LIMITS, type MessageProperties } from '../../core/message.js';
import type { Codec } from '../options/body-options.js';
import { isThenable, synchronous } from '../support/promises.js';
import { roughSizeOf } from '../support/rough-size.js';
import { compress, decodeText, decompress, readBodyFormat, type BodyFormat } from './body-format.js';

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
      this.checkSize(body);
      const bytes = format.compression ? decompress(body, format.compression, this.maxInboundBytes) : body;
      const codec = this.#codecs.get(format.type);
      return codec ? synchronous(codec.decode(bytes, properties), 'a codec') : deserialize(bytes, format);
    } catch (error) {
      const message = `The body can't be decoded${format.type && ` as ${format.type}`}: ${messageOf(error)}`;
      throw new AmqpError('INVALID_MESSAGE', message, { cause: error });
    }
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

function deserialize(bytes: Buffer, format: BodyFormat): unknown {
  if (format.kind === 'json') return parseJson(withoutTerminator(decodeText(bytes, format.charset)));
  if (format.kind === 'text') return decodeText(bytes, format.charset);
  // A binary body is not parsed, since a failing parse is slow.
  if (format.kind === 'other' || (format.charset === undefined && !JSON_STARTS.has(bytes[0]))) return bytes;
  try {
    return JSON.parse(decodeText(bytes, format.charset));
  } catch {
    return bytes;
  }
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
  return text.endsWith('\0') ? text.slice(0, -1) : text;
}

import { isAnyArrayBuffer, isMap, isSet } from 'node:util/types';
import { AmqpError, messageOf } from '../../core/errors.js';
import { DEFAULT_LIMITS, type MessageProperties } from '../../core/message.js';
import { isThenable, synchronous } from '../support/promises.js';
import { roughSizeOf } from '../support/rough-size.js';
import { compress, decodeText, decompress, readBodyFormat, type BodyFormat } from './body-format.js';

/** Converts between payloads and the bodies of one content type. Both directions are synchronous. */
export interface Codec {
  /** A string is sent as UTF-8. Throwing fails the publish with `INVALID_MESSAGE`. */
  encode(payload: unknown, properties: MessageProperties): Uint8Array | string;
  /** Throwing parks the message as `undecodable`. */
  decode(body: Buffer, properties: MessageProperties): unknown;
}

const JSON_TYPE = 'application/json';
const BYTES_TYPE = 'application/octet-stream';
const JSON_LABEL = readBodyFormat(JSON_TYPE);
const BYTES_LABEL = readBodyFormat(BYTES_TYPE);
const NO_LABEL = readBodyFormat();
/** The first bytes of JSON, of white space, and of byte order marks. */
const JSON_STARTS = new Set(Buffer.from('{["-0123456789tfn \t\r\n\xef\xfe\xff', 'latin1'));
const MAX_CACHED_LABELS = 256;

/** Turns payloads into bodies and back, by content type. */
export class Bodies {
  readonly #codecs: ReadonlyMap<string, Codec>;
  readonly #labels = new Map<string, BodyFormat>();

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
      const label = this.#labelOf(properties);
      const codec = this.#codecs.get(label.type);
      // Bytes are the finished body, already compressed if the label says so.
      if (bytes && !codec) return bytes;
      const body = codec
        ? checked(synchronous(codec.encode(payload, properties), 'a codec'))
        : serialize(payload, label);
      return label.compression ? compress(body, label.compression) : body;
    } catch (error) {
      const message = `The payload can't be encoded as ${properties.contentType}: ${messageOf(error)}`;
      throw new AmqpError('INVALID_MESSAGE', message, { cause: error });
    }
  }

  /** Throws `INVALID_MESSAGE`. */
  decode(body: Buffer, properties: MessageProperties): unknown {
    const label = this.#labelOf(properties);
    try {
      this.checkSize(body);
      const bytes = label.compression ? decompress(body, label.compression, this.maxInboundBytes) : body;
      const codec = this.#codecs.get(label.type);
      return codec ? synchronous(codec.decode(bytes, properties), 'a codec') : deserialize(bytes, label);
    } catch (error) {
      const message = `The body can't be decoded${label.type && ` as ${label.type}`}: ${messageOf(error)}`;
      throw new AmqpError('INVALID_MESSAGE', message, { cause: error });
    }
  }

  /** For a body that is read by other means than `decode`. */
  checkSize(body: Buffer): void {
    if (body.length > this.maxInboundBytes)
      throw new Error(`its ${body.length} bytes exceed limits.maxInboundBodyBytes`);
  }

  /** The driver keeps the default limit or a higher one, so only a lowered one is left to check. */
  checkHeaders(message: { readonly properties: MessageProperties }): void {
    if (this.maxHeaderBytes >= DEFAULT_LIMITS.maxHeaderBytes) return;
    const size = roughSizeOf(message.properties.headers, Infinity);
    if (size > this.maxHeaderBytes) throw new Error(`its headers of about ${size} bytes exceed limits.maxHeaderBytes`);
  }

  #labelOf({ contentType, contentEncoding }: MessageProperties): BodyFormat {
    if (contentEncoding === undefined) {
      if (contentType === JSON_TYPE) return JSON_LABEL;
      if (contentType === BYTES_TYPE) return BYTES_LABEL;
      if (contentType === undefined) return NO_LABEL;
    }
    const key = `${contentType}\n${contentEncoding}`;
    let label = this.#labels.get(key);
    if (label === undefined) {
      if (this.#labels.size >= MAX_CACHED_LABELS) this.#labels.clear();
      this.#labels.set(key, (label = readBodyFormat(contentType, contentEncoding)));
    }
    return label;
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

function serialize(payload: unknown, label: BodyFormat): string {
  if (label.charset !== undefined) throw new Error(`text goes out as UTF-8; pass bytes to send ${label.charset}`);
  if (label.kind !== 'json' && label.kind !== 'unlabelled') {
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

function deserialize(bytes: Buffer, label: BodyFormat): unknown {
  if (label.kind === 'json') return parseJson(withoutTerminator(decodeText(bytes, label.charset)));
  if (label.kind === 'text') return decodeText(bytes, label.charset);
  // Spares binary bodies the cost of a parse that fails.
  if (label.kind === 'other' || (label.charset === undefined && !JSON_STARTS.has(bytes[0]))) return bytes;
  try {
    return JSON.parse(decodeText(bytes, label.charset));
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

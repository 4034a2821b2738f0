/** How clients label a compressed body, and compressing and decompressing one. */
import { promisify } from 'node:util';
import * as zlib from 'node:zlib';
import type { FieldTable } from '../../core/field-value.js';
import { MIB, type MessageProperties } from '../../core/message.js';

export type Compression = 'gzip' | 'deflate' | 'br';

/** A decompressed body, or why there is none. */
export type Inflated = Buffer | Error;

const ENCODINGS = new Map<string, Compression>([
  ['gzip', 'gzip'],
  ['x-gzip', 'gzip'],
  ['deflate', 'deflate'],
  ['zlib', 'deflate'],
  ['br', 'br'],
]);
/** What kombu, and so Celery, writes into the header `compression`. What it calls gzip is zlib. */
const KOMBU_LABELS = new Map<string, Compression>([
  ['application/x-gzip', 'deflate'],
  ['application/x-brotli', 'br'],
]);
const UNSUPPORTED = /\b(bz2|bzip2|lzma|xz|zstd|lz4|snappy|zip)\b/;

/** Decompressing this much takes about a millisecond. */
const MAX_QUICK_BYTES = MIB;

const METHODS = {
  gzip: { now: zlib.gunzipSync, later: promisify(zlib.gunzip), stream: zlib.createGunzip },
  zlib: { now: zlib.inflateSync, later: promisify(zlib.inflate), stream: zlib.createInflate },
  // .NET's DeflateStream writes no zlib header.
  deflate: { now: zlib.inflateRawSync, later: promisify(zlib.inflateRaw), stream: zlib.createInflateRaw },
  br: { now: zlib.brotliDecompressSync, later: promisify(zlib.brotliDecompress), stream: zlib.createBrotliDecompress },
};

/** For one word of a content encoding, in lower case. */
export function compressionNamed(encoding: string): Compression | undefined {
  return ENCODINGS.get(encoding);
}

/** A quick test that is false for most messages. */
export function mayBeCompressed({ contentEncoding, headers }: MessageProperties): boolean {
  return contentEncoding !== undefined || headers?.compression !== undefined;
}

/** What kombu's header says. It doesn't count on a body that plainly isn't compressed: headers get passed on. */
export function compressionInHeaders(body: Uint8Array, headers: FieldTable | undefined): Compression | undefined {
  if (headers?.compression === undefined) return undefined;
  const compression = KOMBU_LABELS.get(labelIn(headers));
  return compression === 'br' || signatureOf(body) ? compression : undefined;
}

/** Whether an outgoing body has kombu's header, but isn't compressed. */
export function isMislabelled(body: Uint8Array | string, headers: FieldTable): boolean {
  if (headers.compression === undefined) return false;
  const label = labelIn(headers);
  if (typeof body === 'string') return label.startsWith('application/');
  const compression = KOMBU_LABELS.get(label);
  if (compression !== 'br') return compression !== undefined && signatureOf(body) === undefined;
  // Brotli has no signature.
  const inflated = new CompressedBody(body, compression, Infinity).inflateIfQuick();
  return inflated !== undefined && !Buffer.isBuffer(inflated);
}

/** For an error's text: the compression that a message names, if it is one that we can't undo. */
export function unsupportedCompressionOf({ contentEncoding = '', headers }: MessageProperties): string | undefined {
  return UNSUPPORTED.exec(`${contentEncoding.toLowerCase()} ${labelIn(headers)}`)?.[0];
}

function labelIn(headers: FieldTable | undefined): string {
  const label = headers?.compression;
  return typeof label === 'string' || Buffer.isBuffer(label) ? label.toString().trim().toLowerCase() : '';
}

function signatureOf(bytes: Uint8Array): 'gzip' | 'zlib' | undefined {
  const [first, second] = [bytes[0], bytes[1]];
  if (first === 0x1f && second === 0x8b) return 'gzip';
  // RFC 1950: the deflate method, a window of at most 32 KiB, no preset dictionary, and the check bits.
  return (first & 0x8f) === 8 && (second & 0x20) === 0 && (first * 256 + second) % 31 === 0 ? 'zlib' : undefined;
}

/** One compressed body. Its methods return a failure in place of throwing it. */
export class CompressedBody {
  readonly #method: (typeof METHODS)[keyof typeof METHODS];

  constructor(
    private readonly bytes: Uint8Array,
    private readonly compression: Compression,
    private readonly maxBytes: number,
  ) {
    // Clients say gzip for zlib and the reverse, so between those two the body decides.
    this.#method = METHODS[compression === 'br' ? compression : (signatureOf(bytes) ?? compression)];
  }

  /** Blocks the event loop for as long as it takes. */
  inflateNow(): Inflated {
    return this.#inflateUpTo(this.maxBytes) ?? this.#tooLarge();
  }

  /** `undefined` if it grows too large to decompress on the event loop. */
  inflateIfQuick(): Inflated | undefined {
    return this.maxBytes <= MAX_QUICK_BYTES ? this.inflateNow() : this.#inflateUpTo(MAX_QUICK_BYTES);
  }

  /** Its decompressed size. Runs off the event loop, and keeps none of the output. */
  async measure(): Promise<number | Error> {
    let size = 0;
    try {
      for await (const chunk of this.#method.stream({ chunkSize: MAX_QUICK_BYTES }).end(this.bytes)) {
        size += (chunk as Buffer).length;
        if (size > this.maxBytes) return this.#tooLarge();
      }
      return size;
    } catch (error) {
      return this.#invalid(error);
    }
  }

  /** Runs off the event loop. With the measured `size`, the output is one buffer that needs no copying. */
  inflate(size: number): Promise<Inflated> {
    const options = { chunkSize: Math.max(size + 1, zlib.constants.Z_MIN_CHUNK) };
    return this.#method.later(this.bytes, options).catch((error: unknown) => this.#invalid(error));
  }

  #inflateUpTo(maxOutputLength: number): Inflated | undefined {
    try {
      return this.#method.now(this.bytes, { maxOutputLength });
    } catch (error) {
      return (error as NodeJS.ErrnoException).code === 'ERR_BUFFER_TOO_LARGE' ? undefined : this.#invalid(error);
    }
  }

  #tooLarge(): Error {
    return new Error(`it grows past limits.maxInboundBodyBytes (${this.maxBytes})`);
  }

  #invalid(cause: unknown): Error {
    return new Error(`it is not valid ${this.compression}`, { cause });
  }
}

export function compress(body: string | Uint8Array, compression: Compression): Buffer {
  if (compression === 'br') return zlib.brotliCompressSync(body);
  return compression === 'gzip' ? zlib.gzipSync(body) : zlib.deflateSync(body);
}

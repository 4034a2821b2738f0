/** A chunk, which is what a stream stores and delivers. Its layout is described in Osiris's osiris_log.erl. */
import { AmqpError, messageOf } from '../../core/errors.js';
import { ByteReader, malformed } from '../../wire/byte-reader.js';
import { COMPRESSIONS, type CompressionCodecs } from './compression.js';
import { crc32 } from './crc32.js';

const MAGIC_AND_VERSION = 0x50;
const USER_CHUNK = 0;
/** The top bit of an entry. The next three are the code of its compression. */
export const SUB_ENTRY = 0x80;

export interface ChunkFormat {
  readonly codecs: CompressionCodecs;
  /** The most that a compressed sub-entry may unpack to. */
  readonly maxUnpackedBytes: number;
}

/** A cursor over a chunk's records. Everything here throws `PROTOCOL_ERROR`, or `UNSUPPORTED` for want of a codec. */
export class Chunk {
  /** Records not yet taken. */
  left: number;
  /** That of the record that `next` gives. */
  offset: number;
  /** When the broker wrote it. */
  readonly storedAtMs: number;

  readonly #entries: ByteReader;
  readonly #format: ChunkFormat;
  #subEntry: ByteReader | undefined;
  #leftInSubEntry = 0;

  /** Keeps `bytes`, and gives views of them. */
  constructor(bytes: Buffer, format: ChunkFormat) {
    const reader = (this.#entries = new ByteReader(bytes));
    this.#format = format;
    if (reader.uint8() !== MAGIC_AND_VERSION) throw malformed('a chunk is of an unknown format');
    const holdsMessages = reader.uint8() === USER_CHUNK;
    reader.skip(2); // entries
    const records = reader.uint32();
    this.left = holdsMessages ? records : 0;
    this.storedAtMs = reader.uint64();
    reader.skip(8); // epoch
    this.offset = reader.uint64();
    if (!Number.isSafeInteger(this.offset + records)) throw malformed('a chunk has an offset past 2^53');
    const crc = reader.uint32();
    const size = reader.uint32();
    // The sizes of the trailer and the Bloom filter, which are not sent.
    reader.skip(8);
    const start = reader.skip(size);
    reader.over(bytes, start, start + size);
    if (crc32(bytes.subarray(start, start + size)) !== crc) {
      throw malformed(`the chunk at offset ${this.offset} fails its CRC check`);
    }
  }

  /** Only while any are `left`. */
  next(): Buffer {
    const entries = this.#entries;
    while (this.#leftInSubEntry === 0 && entries.remaining > 0 && entries.buffer[entries.offset] >= SUB_ENTRY) {
      this.#unpack();
    }
    let reader = entries;
    if (this.#subEntry !== undefined && this.#leftInSubEntry > 0) {
      this.#leftInSubEntry--;
      reader = this.#subEntry;
    }
    const start = reader.skip(reader.uint32());
    this.left--;
    this.offset++;
    return reader.view(start);
  }

  #unpack(): void {
    const entries = this.#entries;
    const code = (entries.uint8() >>> 4) & 7;
    this.#leftInSubEntry = entries.uint16();
    const size = entries.uint32();
    const start = entries.skip(entries.uint32());
    const { buffer, byteOffset, length } = this.#decompress(code, entries.buffer.subarray(start, entries.offset), size);
    this.#subEntry = new ByteReader(Buffer.from(buffer, byteOffset, length));
  }

  #decompress(code: number, data: Buffer, size: number): Uint8Array {
    const { codecs, maxUnpackedBytes } = this.#format;
    const subject = `the sub-entry at offset ${this.offset}`;
    const name = COMPRESSIONS.at(code);
    if (name === undefined) throw malformed(`${subject} has the unknown compression ${code}`);
    const codec = codecs[name];
    if (codec === undefined) {
      throw new AmqpError('UNSUPPORTED', `${subject} is compressed with ${name}; give rabbitStream() a codecs.${name}`);
    }
    if (size > maxUnpackedBytes)
      throw malformed(`${subject} unpacks to ${size} bytes, above limits.maxInboundBodyBytes`);
    try {
      return codec.decompress(data, size);
    } catch (error) {
      throw malformed(`${subject} can't be unpacked with ${name}: ${messageOf(error)}`);
    }
  }
}

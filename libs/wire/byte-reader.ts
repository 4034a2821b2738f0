import { AmqpError } from '../core/errors.js';
import { allocate, BufferView, copyBytes, NO_BYTES } from './bytes.js';
import { internText } from './text-cache.js';

/** What the peer sent breaks the protocol. */
export function malformed(problem: string): AmqpError {
  return new AmqpError('PROTOCOL_ERROR', problem);
}

/** Reads big-endian values from a range of a buffer. Reading past the range throws `PROTOCOL_ERROR`. */
export class ByteReader {
  buffer: Buffer;
  offset = 0;
  end: number;

  constructor(buffer: Buffer = NO_BYTES) {
    this.buffer = buffer;
    this.end = buffer.length;
  }

  get remaining(): number {
    return this.end - this.offset;
  }

  /** Points the reader at another range. */
  over(buffer: Buffer, start: number, end: number): this {
    this.buffer = buffer;
    this.offset = start;
    this.end = end;
    return this;
  }

  /** Passes over `size` bytes, and returns their offset. */
  skip(size: number): number {
    const at = this.offset;
    if (size > this.end - at) throw malformed(`a value of ${size} bytes starts where only ${this.end - at} remain`);
    this.offset = at + size;
    return at;
  }

  uint8(): number {
    return this.buffer[this.skip(1)];
  }

  uint16(): number {
    const at = this.skip(2);
    return (this.buffer[at] << 8) | this.buffer[at + 1];
  }

  int32(): number {
    const at = this.skip(4);
    const { buffer } = this;
    return (buffer[at] << 24) | (buffer[at + 1] << 16) | (buffer[at + 2] << 8) | buffer[at + 3];
  }

  uint32(): number {
    return this.int32() >>> 0;
  }

  /** For counts and sizes. Rounds past 2^53. */
  uint64(): number {
    const high = this.uint32();
    return high === 0 ? this.uint32() : high * 2 ** 32 + this.uint32();
  }

  /** A number where that is exact, else a `bigint`. */
  int64(): number | bigint {
    const value = this.int32() * 2 ** 32 + this.uint32();
    return Number.isSafeInteger(value) ? value : this.buffer.readBigInt64BE(this.offset - 8);
  }

  float(): number {
    return this.buffer.readFloatBE(this.skip(4));
  }

  double(): number {
    return this.buffer.readDoubleBE(this.skip(8));
  }

  /** A copy, which outlives the buffer being read. */
  bytes(size: number): Buffer {
    const at = this.skip(size);
    const copy = allocate(size);
    copyBytes(this.buffer, at, at + size, copy, 0);
    return copy;
  }

  /** The bytes from `start` up to the offset, without a copy. */
  view(start: number): Buffer {
    const { buffer } = this;
    return new BufferView(buffer.buffer, buffer.byteOffset + start, this.offset - start);
  }

  utf8(size: number): string {
    const at = this.skip(size);
    return this.buffer.toString('utf8', at, at + size);
  }

  /** As `utf8`, for a short text that is likely to come again. */
  repeatedUtf8(size: number): string {
    const at = this.skip(size);
    return internText(this.buffer, at, at + size);
  }
}

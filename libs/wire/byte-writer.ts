import { copyBytes, NO_BYTES } from './bytes.js';

/** Up to this length, a loop over an ASCII string is cheaper than a call into Node's encoder. */
const SHORT_TEXT = 24;
/** Up to this length, leaving room for the worst case is cheaper than measuring the text. */
const UNMEASURED_TEXT = 256;
const MAX_BYTES_PER_UNIT = 3;

/** Appends big-endian values to a buffer that grows as needed. Callers check ranges; integers wrap. */
export class ByteWriter {
  buffer: Buffer;
  /** How much is written. Setting it back undoes the writes since. */
  length = 0;

  constructor(buffer: Buffer = NO_BYTES) {
    this.buffer = buffer;
  }

  /** A view of what is written. */
  written(): Buffer {
    return this.buffer.subarray(0, this.length);
  }

  /** Leaves `size` bytes to be filled in, and returns their offset. May replace `buffer`. */
  skip(size: number): number {
    const at = this.length;
    if (at + size > this.buffer.length) this.#grow(at + size);
    this.length = at + size;
    return at;
  }

  uint8(value: number): void {
    const at = this.skip(1);
    this.buffer[at] = value;
  }

  uint16(value: number): void {
    this.uint16At(this.skip(2), value);
  }

  uint32(value: number): void {
    this.uint32At(this.skip(4), value);
  }

  /** Signed or unsigned, in two's complement. */
  int64(value: number | bigint): void {
    if (typeof value === 'bigint') {
      const at = this.skip(8);
      this.buffer.writeBigUInt64BE(BigInt.asUintN(64, value), at);
    } else {
      this.uint32(Math.floor(value / 2 ** 32));
      this.uint32(value);
    }
  }

  float(value: number): void {
    const at = this.skip(4);
    this.buffer.writeFloatBE(value, at);
  }

  double(value: number): void {
    const at = this.skip(8);
    this.buffer.writeDoubleBE(value, at);
  }

  bytes(source: Uint8Array, start = 0, end = source.length): void {
    const at = this.skip(end - start);
    copyBytes(source, start, end, this.buffer, at);
  }

  /** Returns the number of bytes written. */
  utf8(text: string): number {
    if (text.length <= SHORT_TEXT && this.#ascii(text)) return text.length;
    if (text.length > UNMEASURED_TEXT) return this.measuredUtf8(text, Buffer.byteLength(text));
    const at = this.skip(text.length * MAX_BYTES_PER_UNIT);
    const size = this.buffer.write(text, at);
    this.length = at + size;
    return size;
  }

  /** For a text whose size in bytes the caller knows. */
  measuredUtf8(text: string, size: number): number {
    const at = this.skip(size);
    // A text with as many bytes as characters is ASCII, which is copied with no encoding.
    return this.buffer.write(text, at, size, size === text.length ? 'latin1' : 'utf8');
  }

  uint16At(at: number, value: number): void {
    this.buffer[at] = value >>> 8;
    this.buffer[at + 1] = value;
  }

  uint32At(at: number, value: number): void {
    const { buffer } = this;
    buffer[at] = value >>> 24;
    buffer[at + 1] = value >>> 16;
    buffer[at + 2] = value >>> 8;
    buffer[at + 3] = value;
  }

  /** Writes nothing unless the whole text is ASCII. */
  #ascii(text: string): boolean {
    const at = this.skip(text.length);
    const { buffer } = this;
    let bits = 0;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      bits |= code;
      buffer[at + index] = code;
    }
    if (bits > 0x7f) this.length = at;
    return bits <= 0x7f;
  }

  #grow(needed: number): void {
    const larger = Buffer.allocUnsafeSlow(Math.max(needed, this.buffer.length * 2, 256));
    this.buffer.copy(larger, 0, 0, this.length);
    this.buffer = larger;
  }
}

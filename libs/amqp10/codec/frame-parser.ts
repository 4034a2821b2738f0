import { ByteReader, malformed } from '../../wire/byte-reader.js';
import { copyBytes } from '../../wire/bytes.js';
import { FRAME_HEAD_BYTES } from './frames.js';

/** The bytes are valid only during the call. */
export interface FrameHandler {
  onProtocolHeader(header: Buffer): void;
  /** Not called for an empty frame. */
  onFrame(channel: number, body: ByteReader): void;
}

/** Cuts a stream of bytes into protocol headers and frames. */
export class FrameParser {
  /** True at the start, and to be set again when the SASL layer is done. */
  expectsHeader = true;

  readonly #handler: FrameHandler;
  readonly #maxFrameBytes: number;
  readonly #reader = new ByteReader();

  // Used only while a frame is split across reads: first its head is gathered, then all of it.
  readonly #head = Buffer.alloc(FRAME_HEAD_BYTES);
  #partial = this.#head;
  #filled = 0;

  constructor(handler: FrameHandler, maxFrameBytes: number) {
    this.#handler = handler;
    this.#maxFrameBytes = maxFrameBytes;
  }

  /** Keeps no reference to `buffer`'s bytes. Throws `PROTOCOL_ERROR`, after which the parser is of no more use. */
  push(buffer: Buffer, start: number, end: number): void {
    for (let at = start; at < end;) {
      const size = this.#filled === 0 && end - at >= FRAME_HEAD_BYTES ? this.#sizeAt(buffer, at) : Infinity;
      if (size <= end - at) {
        this.#emit(buffer, at, size);
        at += size;
      } else {
        at += this.#gather(buffer, at, end);
      }
    }
  }

  #sizeAt(buffer: Buffer, at: number): number {
    if (this.expectsHeader) return FRAME_HEAD_BYTES;
    const size = this.#reader.over(buffer, at, at + 4).uint32();
    const bodyOffset = buffer[at + 4] * 4;
    if (size > this.#maxFrameBytes)
      throw malformed(`a frame claims ${size} bytes, and ${this.#maxFrameBytes} are allowed`);
    if (bodyOffset < FRAME_HEAD_BYTES || bodyOffset > size) throw malformed("a frame's body starts outside it");
    if (buffer[at + 5] > 1) throw malformed(`a frame has the unknown type ${buffer[at + 5]}`);
    return size;
  }

  /** Returns how many bytes it took. */
  #gather(buffer: Buffer, at: number, end: number): number {
    const partial = this.#partial;
    const taken = Math.min(partial.length - this.#filled, end - at);
    copyBytes(buffer, at, at + taken, partial, this.#filled);
    this.#filled += taken;
    if (this.#filled < partial.length) return taken;

    const size = this.#sizeAt(partial, 0);
    if (size > partial.length) {
      this.#partial = Buffer.allocUnsafe(size);
      this.#partial.set(partial);
    } else {
      this.#partial = this.#head;
      this.#filled = 0;
      this.#emit(partial, 0, size);
    }
    return taken;
  }

  #emit(buffer: Buffer, at: number, size: number): void {
    if (this.expectsHeader) {
      this.expectsHeader = false;
      return this.#handler.onProtocolHeader(buffer.subarray(at, at + size));
    }
    const body = this.#reader.over(buffer, at + buffer[at + 4] * 4, at + size);
    if (body.remaining > 0) this.#handler.onFrame((buffer[at + 6] << 8) | buffer[at + 7], body);
  }
}

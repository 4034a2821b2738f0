import { malformed } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';

const SIZE_BYTES = 4;
/** A key and a version. */
const MIN_FRAME_BYTES = 4;
/** A size is believed up to this. Past it, memory is taken only as the bytes arrive. */
const TRUSTED_BYTES = 8 * 1024 * 1024;

/** `start` is just past the frame's size. An `owned` buffer is the handler's to keep; any other is reused after the call. */
export type FrameHandler = (buffer: Buffer, start: number, end: number, owned: boolean) => void;

/** Cuts a stream of bytes into frames, wherever the reads end. */
export class FrameParser {
  #size = 0;
  #sizeBytes = 0;
  #partial: ByteWriter | undefined;

  constructor(
    private readonly onFrame: FrameHandler,
    public maxFrameBytes: number,
  ) {}

  /** Throws `PROTOCOL_ERROR`, and is then of no more use. */
  push(buffer: Buffer, length: number): void {
    let at = 0;
    while (at < length) {
      if (this.#sizeBytes < SIZE_BYTES) {
        this.#size = this.#size * 256 + buffer[at++];
        if (++this.#sizeBytes === SIZE_BYTES) this.#checkSize();
        continue;
      }
      const size = this.#size;
      if (this.#partial === undefined && size <= length - at) {
        this.#size = this.#sizeBytes = 0;
        this.onFrame(buffer, at, (at += size), false);
        continue;
      }
      const partial = (this.#partial ??= new ByteWriter(Buffer.allocUnsafe(Math.min(size, TRUSTED_BYTES))));
      partial.bytes(buffer, at, (at = Math.min(length, at + size - partial.length)));
      if (partial.length === size) {
        this.#size = this.#sizeBytes = 0;
        this.#partial = undefined;
        this.onFrame(partial.buffer, 0, size, true);
      }
    }
  }

  #checkSize(): void {
    if (this.#size >= MIN_FRAME_BYTES && this.#size <= this.maxFrameBytes) return;
    throw malformed(
      `a frame claims ${this.#size} bytes, where ${MIN_FRAME_BYTES} to ${this.maxFrameBytes} are allowed`,
    );
  }
}

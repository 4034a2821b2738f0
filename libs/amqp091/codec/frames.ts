/** Framing, section 4.2.3: a type, a channel, the payload's size, the payload and an end marker. */
import type { ByteWriter } from '../../wire/byte-writer.js';

export const METHOD_FRAME = 1;
export const HEADER_FRAME = 2;
export const BODY_FRAME = 3;
export const HEARTBEAT_FRAME = 8;
export const FRAME_END = 0xce;

export const FRAME_HEAD_BYTES = 7;
/** What a frame adds to its payload. `frame_max` counts it. */
export const FRAME_OVERHEAD = FRAME_HEAD_BYTES + 1;
/** The class, weight and body size that come before a content header's properties. */
export const HEADER_PREFIX_BYTES = 12;

export const PROTOCOL_HEADER = Uint8Array.of(0x41, 0x4d, 0x51, 0x50, 0, 0, 9, 1);
export const HEARTBEAT = Uint8Array.of(HEARTBEAT_FRAME, 0, 0, 0, 0, 0, 0, FRAME_END);

/** Returns the frame's offset, for `endFrame`. */
export function beginFrame(writer: ByteWriter, type: number, channel: number): number {
  const start = writer.skip(FRAME_HEAD_BYTES);
  const { buffer } = writer;
  buffer[start] = type;
  buffer[start + 1] = channel >>> 8;
  buffer[start + 2] = channel;
  return start;
}

/** Returns the size of the whole frame. */
export function endFrame(writer: ByteWriter, start: number): number {
  const end = writer.skip(1);
  writer.buffer[end] = FRAME_END;
  writer.uint32At(start + 3, end - start - FRAME_HEAD_BYTES);
  return end + 1 - start;
}

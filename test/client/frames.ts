/** Builds the frames that a broker would send, and reads back those that we sent. */
import { FrameParser } from '../../libs/amqp091/codec/frame-parser.js';
import type { Args, MethodName } from '../../libs/amqp091/codec/method-table.js';
import { decodeMethod, encodeMethod } from '../../libs/amqp091/codec/methods.js';
import { ByteWriter } from '../../libs/wire/byte-writer.js';

export function written(write: (writer: ByteWriter) => unknown): Buffer {
  const writer = new ByteWriter();
  write(writer);
  return writer.written();
}

export const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');

/** With its size in 32 bits before it, as a table, an array or a long string has. */
export function sized(content: Buffer): Buffer {
  return Buffer.concat([written((writer) => writer.uint32(content.length)), content]);
}

/** One entry of a field table. */
export function field(name: string, letter: string, value: Buffer): Buffer {
  return Buffer.concat([Buffer.of(name.length), Buffer.from(name + letter, 'latin1'), value]);
}

export function frame(type: number, channel: number, payload: Buffer): Buffer {
  return Buffer.concat([Buffer.of(type, channel >> 8, channel), sized(payload), Buffer.of(0xce)]);
}

export function method<N extends MethodName>(channel: number, name: N, args: Partial<Args<N>> = {}): Buffer {
  return encodeMethod(channel, name, args);
}

/** `properties` are the flags and what they announce. */
export function header(channel: number, bodySize: number, properties: Buffer = hex('0000')): Buffer {
  return frame(2, channel, Buffer.concat([hex('003c 0000'), written((writer) => writer.int64(bodySize)), properties]));
}

export function content(channel: number, body: string | Buffer, properties?: Buffer): Buffer {
  const bytes = Buffer.from(body);
  return Buffer.concat([
    header(channel, bytes.length, properties),
    ...(bytes.length ? [frame(3, channel, bytes)] : []),
  ]);
}

/** A parser that notes whole frames in `frames`. */
export function recordingParser(maxHeaderBytes = Infinity): { parser: FrameParser; frames: any[] } {
  const frames: any[] = [];
  let pieces: Buffer[] = [];
  const parser = new FrameParser(
    {
      onMethod: (channel, payload) => frames.push({ channel, ...decodeMethod(payload.uint32(), payload) }),
      onHeader(channel, payload, oversized) {
        frames.push({ channel, name: 'header', oversized, bytes: payload.bytes(oversized ? 12 : payload.remaining) });
      },
      onBody(channel, payload, frameEnds) {
        pieces.push(payload.bytes(payload.remaining));
        if (!frameEnds) return;
        frames.push({ channel, name: 'body', bytes: Buffer.concat(pieces) });
        pieces = [];
      },
    },
    maxHeaderBytes,
  );
  return { parser, frames };
}

export function framesIn(bytes: Buffer): any[] {
  const { parser, frames } = recordingParser();
  parser.push(bytes, 0, bytes.length);
  return frames;
}

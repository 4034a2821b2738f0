import { MIB } from '../../core/message.js';
import { ByteReader, malformed } from '../../wire/byte-reader.js';
import { copyBytes, NO_BYTES } from '../../wire/bytes.js';
import {
  BODY_FRAME,
  FRAME_END,
  FRAME_HEAD_BYTES,
  FRAME_OVERHEAD,
  HEADER_FRAME,
  HEADER_PREFIX_BYTES,
  HEARTBEAT_FRAME,
  METHOD_FRAME,
} from './frames.js';

const MAX_METHOD_BYTES = MIB;

/** What a peer that speaks something else sends first. */
const STRANGERS: Readonly<Record<number, string>> = {
  0x15: '; if this is a TLS port, use amqps://',
  0x41: "; the peer speaks another version of AMQP. For 1.0, set driver: amqp10() from 'nestjs-amqp-kit/amqp10'",
  0x48: '; if this is an HTTP port, such as the management port, use the AMQP port, or ws:// for a WebSocket',
};

/** The payload is valid only during the call. */
export interface FrameHandler {
  onMethod(channel: number, payload: ByteReader): void;
  /** Of a frame over the limit, only the prefix with the body's size is sure to be in `payload`. */
  onHeader(channel: number, payload: ByteReader, oversized: boolean): void;
  /** A body frame comes in the pieces in which it arrives. The last piece, which may be empty, has `frameEnds`. */
  onBody(channel: number, payload: ByteReader, frameEnds: boolean): void;
}

/**
 * Cuts a stream of bytes into frames. It doesn't hold them to `frame_max`: RabbitMQ can't split a content header, and
 * sends it whole whatever was agreed.
 */
export class FrameParser {
  readonly #handler: FrameHandler;
  readonly #maxHeaderBytes: number;
  readonly #reader = new ByteReader();

  // The frame in hand.
  #type = 0;
  #channel = 0;
  #size = 0;

  // Used only while a frame is split across reads.
  readonly #head = Buffer.alloc(FRAME_HEAD_BYTES);
  #payload = NO_BYTES;
  #received = 0;

  constructor(handler: FrameHandler, maxHeaderBytes: number) {
    this.#handler = handler;
    this.#maxHeaderBytes = maxHeaderBytes;
  }

  /** Keeps no reference to `buffer`'s bytes. Throws `PROTOCOL_ERROR`, after which the parser is of no more use. */
  push(buffer: Buffer, start: number, end: number): void {
    let at = start;
    while (at < end) {
      if (this.#received === 0 && end - at >= FRAME_OVERHEAD) {
        this.#readHead(buffer, at);
        const payloadEnd = at + FRAME_HEAD_BYTES + this.#size;
        if (payloadEnd < end) {
          this.#finish(buffer[payloadEnd], this.#reader.over(buffer, at + FRAME_HEAD_BYTES, payloadEnd));
          at = payloadEnd + 1;
          continue;
        }
      }
      at += this.#gather(buffer, at, end);
    }
  }

  #readHead(buffer: Buffer, at: number): void {
    const head = this.#reader.over(buffer, at, at + FRAME_HEAD_BYTES);
    const type = (this.#type = head.uint8());
    this.#channel = head.uint16();
    this.#size = head.uint32();
    if (type === HEADER_FRAME || type === BODY_FRAME) return;
    if (type !== METHOD_FRAME && type !== HEARTBEAT_FRAME) {
      throw malformed(`0x${type.toString(16)} starts no AMQP 0-9-1 frame${STRANGERS[type] ?? ''}`);
    }
    if (this.#size > (type === METHOD_FRAME ? MAX_METHOD_BYTES : 0)) {
      throw malformed(`a frame of type ${type} claims to hold ${this.#size} bytes`);
    }
  }

  /** Takes the next part of a split frame: of its head, of its payload, or its end. Returns how many bytes it took. */
  #gather(buffer: Buffer, at: number, end: number): number {
    if (this.#received < FRAME_HEAD_BYTES) {
      this.#head[this.#received++] = buffer[at];
      if (this.#received === FRAME_HEAD_BYTES) {
        this.#readHead(this.#head, 0);
        if (this.#type !== BODY_FRAME) this.#payload = Buffer.allocUnsafe(this.#bytesToKeep());
      }
      return 1;
    }

    const payload = this.#payload;
    const filled = this.#received - FRAME_HEAD_BYTES;
    if (filled === this.#size) {
      this.#received = 0;
      this.#payload = NO_BYTES;
      this.#finish(buffer[at], this.#reader.over(payload, 0, payload.length));
      this.#reader.over(NO_BYTES, 0, 0);
      return 1;
    }

    const taken = Math.min(this.#size - filled, end - at);
    this.#received += taken;
    if (this.#type === BODY_FRAME)
      this.#handler.onBody(this.#channel, this.#reader.over(buffer, at, at + taken), false);
    else if (filled < payload.length)
      copyBytes(buffer, at, at + Math.min(taken, payload.length - filled), payload, filled);
    return taken;
  }

  #bytesToKeep(): number {
    return this.#type === HEADER_FRAME && this.#size > this.#maxHeaderBytes ? HEADER_PREFIX_BYTES : this.#size;
  }

  #finish(endMarker: number, payload: ByteReader): void {
    if (endMarker !== FRAME_END) throw malformed('a frame does not end where its size says');
    if (this.#type === METHOD_FRAME) this.#handler.onMethod(this.#channel, payload);
    else if (this.#type === BODY_FRAME) this.#handler.onBody(this.#channel, payload, true);
    else if (this.#type === HEADER_FRAME)
      this.#handler.onHeader(this.#channel, payload, this.#size > this.#maxHeaderBytes);
  }
}

import { AmqpError } from '../../core/errors.js';
import type { Limits } from '../../core/message.js';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import { allocate, copyBytes, NO_BYTES } from '../../wire/bytes.js';
import type { Content } from './received.js';

const NO_PROPERTIES = Buffer.alloc(2);

/**
 * Puts one content together from a header frame and body frames (section 4.2.6), copying each byte once. A part over
 * its limit is counted and not kept.
 */
export class Assembler implements Content {
  header = NO_BYTES;
  body = NO_BYTES;
  overLimit: AmqpError | undefined;

  readonly #limits: Readonly<Limits>;
  #due: 'method' | 'header' | 'body' = 'method';
  #bodySize = 0;
  #received = 0;

  constructor(limits: Readonly<Limits>) {
    this.#limits = limits;
  }

  /** Also lets go of the content before. */
  reset(): void {
    this.#due = 'method';
    this.header = this.body = NO_BYTES;
    this.overLimit = undefined;
  }

  onMethod(): void {
    this.#expect('method');
  }

  /** The method just read carries a content. */
  begin(): void {
    this.#due = 'header';
  }

  /** Returns whether the content is complete. */
  onHeader(payload: ByteReader, oversized: boolean): boolean {
    this.#expect('header');
    payload.skip(4);
    const size = (this.#bodySize = payload.uint64());
    this.#received = 0;
    this.#due = 'body';

    if (oversized) this.#refuse('properties and headers', 'maxHeaderBytes');
    this.header = oversized ? NO_PROPERTIES : payload.bytes(payload.remaining);
    if (size > this.#limits.maxInboundBodyBytes) this.#refuse(`body of ${size} bytes`, 'maxInboundBodyBytes');
    else this.body = allocate(size);
    return size === 0;
  }

  /** Returns whether the content is complete. */
  onBody({ buffer, offset, end }: ByteReader, frameEnds: boolean): boolean {
    this.#expect('body');
    const at = this.#received;
    this.#received += end - offset;
    if (this.#received > this.#bodySize) throw malformed('a body is longer than its header says');
    if (this.body !== NO_BYTES) copyBytes(buffer, offset, end, this.body, at);
    return frameEnds && this.#received === this.#bodySize;
  }

  #expect(frame: 'method' | 'header' | 'body'): void {
    if (this.#due !== frame) throw malformed(`a ${frame} frame came where a ${this.#due} frame was due`);
  }

  #refuse(part: string, limit: keyof Limits): void {
    const message = `A message's ${part} went past limits.${limit}, which is ${this.#limits[limit]}`;
    this.overLimit = new AmqpError('INVALID_MESSAGE', message);
  }
}

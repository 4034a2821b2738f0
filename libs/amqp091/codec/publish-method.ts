import type { ByteWriter } from '../../wire/byte-writer.js';
import { allocate, copyBytes } from '../../wire/bytes.js';
import { writePublish } from './hot-frames.js';

/** Writes one channel's `basic.publish` frames. While the destination stays the same, it copies the last frame. */
export class PublishMethod {
  #exchange: unknown;
  #routingKey: unknown;
  #mandatory = false;
  /** Kept from a destination's second publish in a row, so that ever-changing keys don't pay for it. */
  #frame: Buffer | undefined;

  constructor(private readonly channel: number) {}

  /** Throws `Unencodable`. */
  write(writer: ByteWriter, exchange: string, routingKey: string, mandatory: boolean): void {
    const repeats = routingKey === this.#routingKey && exchange === this.#exchange && mandatory === this.#mandatory;
    if (repeats && this.#frame !== undefined) {
      const at = writer.skip(this.#frame.length);
      return writer.buffer.set(this.#frame, at);
    }
    const start = writer.length;
    writePublish(writer, this.channel, exchange, routingKey, mandatory);
    this.#exchange = exchange;
    this.#routingKey = routingKey;
    this.#mandatory = mandatory;
    this.#frame = undefined;
    // A name that is given as bytes may have changed by the next publish.
    if (repeats && typeof exchange === 'string' && typeof routingKey === 'string') {
      this.#frame = allocate(writer.length - start);
      copyBytes(writer.buffer, start, writer.length, this.#frame, 0);
    }
  }
}

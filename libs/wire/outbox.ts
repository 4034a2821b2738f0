import { ByteWriter } from './byte-writer.js';
import { NO_BYTES } from './bytes.js';
import { CHUNK_BYTES, returnChunk, takeChunk } from './chunk-pool.js';
import type { ByteSocket } from './connector.js';

/** A batch of this size leaves at once, so that the peer can work while the rest is encoded. */
export const BATCH_BYTES = 64 * 1024;
/** With this much waiting, senders are asked to pause. */
export const HIGH_WATER_BYTES = 256 * 1024;

export interface OutboxEvents {
  onFlush(): void;
  onDrain(): void;
}

/** Gathers what one turn of the event loop writes into one write to the socket. */
export class Outbox {
  congested = false;

  readonly #socket: ByteSocket;
  readonly #events: OutboxEvents;
  readonly #writer = new ByteWriter();
  /** Chunks that the socket may still be reading, each with the value that `#handedOver` had after it. */
  readonly #lent: { readonly chunk: Buffer; readonly upTo: number }[] = [];
  #handedOver = 0;
  #scheduled = false;

  constructor(socket: ByteSocket, events: OutboxEvents) {
    this.#socket = socket;
    this.#events = events;
  }

  get bufferedBytes(): number {
    return this.#socket.writableLength + this.#writer.length;
  }

  writer(): ByteWriter {
    const writer = this.#writer;
    if (writer.buffer === NO_BYTES) {
      writer.buffer = takeChunk();
      this.requestFlush();
    }
    return writer;
  }

  commit(): void {
    if (this.#writer.length < BATCH_BYTES) return;
    this.flush();
    if (this.#socket.writableLength >= HIGH_WATER_BYTES) this.congested = true;
  }

  requestFlush(): void {
    if (this.#scheduled) return;
    this.#scheduled = true;
    setImmediate(this.#endTurn);
  }

  flush(): void {
    const writer = this.#writer;
    const chunk = writer.buffer;
    if (writer.length > 0 && !this.#socket.destroyed) this.#socket.write(writer.written(), this.#onWritten);
    this.#handedOver += writer.length;
    writer.buffer = NO_BYTES;
    writer.length = 0;
    if (chunk.length === CHUNK_BYTES) this.#lent.push({ chunk, upTo: this.#handedOver });
    this.#reclaim();
  }

  readonly #endTurn = (): void => {
    this.#events.onFlush();
    this.#scheduled = false;
    // Behind a write in progress the batch keeps growing: a stalled socket must not hold a chunk for every turn.
    if (this.#socket.writableLength === 0) this.flush();
  };

  readonly #onWritten = (): void => {
    this.#reclaim();
    if (this.#socket.writableLength > 0 || this.#socket.destroyed) return;
    if (this.#writer.buffer !== NO_BYTES) this.requestFlush();
    if (this.congested) {
      this.congested = false;
      this.#events.onDrain();
    }
  };

  #reclaim(): void {
    const lent = this.#lent;
    if (lent.length === 0 || this.#socket.destroyed) return;
    const written = this.#handedOver - this.#socket.writableLength;
    while (lent.length > 0 && lent[0].upTo <= written) returnChunk(lent.shift()!.chunk);
  }
}

import type { Writable } from 'node:stream';
import { ByteWriter } from './byte-writer.js';
import { NO_BYTES } from './bytes.js';

/** A batch of this size leaves at once, so that the peer can work while the rest is encoded. */
export const BATCH_BYTES = 64 * 1024;
/** With this much waiting, senders are asked to pause. */
export const HIGH_WATER_BYTES = 256 * 1024;

/** Room for a batch that is nearly full, and one more frame of 128 KiB. */
const CHUNK_BYTES = 200 * 1024;
const MAX_SPARE_CHUNKS = 4;

/** Chunks are borrowed for a batch and shared by all connections, so that an idle one holds none. */
const spareChunks: Buffer[] = [];

export interface OutboxEvents {
  onFlush(): void;
  onDrain(): void;
}

/** Gathers what one turn of the event loop writes into one write to the socket. */
export class Outbox {
  congested = false;

  readonly #socket: Writable;
  readonly #events: OutboxEvents;
  readonly #writer = new ByteWriter();
  /** Chunks that the socket may still be reading. */
  readonly #lent: Buffer[] = [];
  #scheduled = false;

  constructor(socket: Writable, events: OutboxEvents) {
    this.#socket = socket;
    this.#events = events;
  }

  get bufferedBytes(): number {
    return this.#socket.writableLength + this.#writer.length;
  }

  writer(): ByteWriter {
    const writer = this.#writer;
    if (writer.buffer === NO_BYTES) {
      writer.buffer = spareChunks.pop() ?? Buffer.allocUnsafeSlow(CHUNK_BYTES);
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
    writer.buffer = NO_BYTES;
    writer.length = 0;
    if (chunk.length === CHUNK_BYTES && this.#lent.length < MAX_SPARE_CHUNKS) this.#lent.push(chunk);
    if (this.#socket.writableLength === 0) this.#reclaim();
  }

  readonly #endTurn = (): void => {
    this.#events.onFlush();
    this.#scheduled = false;
    // Behind a write in progress the batch keeps growing: a stalled socket must not hold a chunk for every turn.
    if (this.#socket.writableLength === 0) this.flush();
  };

  readonly #onWritten = (): void => {
    if (this.#socket.writableLength > 0 || this.#socket.destroyed) return;
    this.#reclaim();
    if (this.#writer.buffer !== NO_BYTES) this.requestFlush();
    if (this.congested) {
      this.congested = false;
      this.#events.onDrain();
    }
  };

  #reclaim(): void {
    for (let chunk = this.#lent.pop(); chunk !== undefined; chunk = this.#lent.pop()) {
      if (spareChunks.length < MAX_SPARE_CHUNKS) spareChunks.push(chunk);
    }
  }
}

/** The line between a protocol's logic and the world: all of its input, output and time pass through here. */
import type { AmqpError } from '../core/errors.js';
import type { ByteWriter } from './byte-writer.js';
import type { SilenceCheck } from './silence-watch.js';

export type Cancel = () => void;

export interface Transport {
  /** Whether so much is waiting for the socket that senders should pause until `onDrain`. */
  readonly congested: boolean;
  /** Written, and not yet taken by the operating system. */
  readonly bufferedBytes: number;
  readonly bytesRead: number;
  readonly bytesWritten: number;
  /** Where to append. What one turn of the event loop appends leaves in one write. Valid until `commit`. */
  writer(): ByteWriter;
  /** Marks the end of whole frames, which lets a large batch leave early. */
  commit(): void;
  /** Asks for `onFlush` in this turn of the event loop. */
  requestFlush(): void;
  /** A message came for a consumer with a `WIDE_WINDOW`. When many do, reads are gathered for a millisecond. */
  countBulk?(): void;
  /** Sends `beat` at half the interval, and gives up on a peer that is silent for two. 0 turns on TCP keepalive instead. */
  startHeartbeats(intervalMs: number, beat: Uint8Array): void;
  /** Gives up on a peer that is silent for 15 s, whatever the heartbeat interval. */
  watchSilence?(check: SilenceCheck): void;
  /** Tells that watch of a message that is about to be written. Call it between frames, since it may write a ping. */
  allowFor?(bytes: number): void;
  /** Calls `onExpiry` after `ms`, once the input that has arrived by then has been read. */
  deadline(ms: number, onExpiry: () => void): Cancel;
  /** Offers the socket what is buffered, and drops it. The protocol hears nothing more. */
  shutDown(): void;
}

/** None of these may throw. */
export interface Protocol {
  /** Settles when the handshake is over. */
  readonly opened: Promise<void>;
  /** What the handshake is doing, to follow the word "while". */
  readonly stage: string;
  /** The buffer is reused after the call. */
  onData(buffer: Buffer, length: number): void;
  /** The last chance to add to this turn's write. */
  onFlush(): void;
  onDrain(): void;
  /** The socket is gone. Called at most once, with `CONNECTION_LOST`. */
  onLost(error: AmqpError): void;
}

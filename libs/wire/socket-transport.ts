import { AmqpError } from '../core/errors.js';
import type { ByteWriter } from './byte-writer.js';
import type { ByteSocket } from './connector.js';
import { deadline } from './deadline.js';
import { Heartbeat } from './heartbeat.js';
import { Outbox } from './outbox.js';
import { ReadPacer } from './read-pacer.js';
import { SilenceWatch, type SilenceCheck } from './silence-watch.js';
import type { Protocol, Transport } from './transport.js';

const KEEPALIVE_DELAY_MS = 30_000;

type Greet = (greeting: Uint8Array, timeoutMs: number, signal: AbortSignal) => Promise<unknown>;

/** Runs a protocol over a connected socket. */
export class SocketTransport<P extends Protocol> implements Transport {
  readonly protocol: P;
  readonly deadline = deadline;
  bytesRead = 0;

  readonly #socket: ByteSocket;
  readonly #label: string;
  readonly #outbox: Outbox;
  readonly #pacer: ReadPacer;
  readonly #greet: Greet;
  readonly #ending = new AbortController();
  #heartbeat: Heartbeat | undefined;
  #silenceWatch: SilenceWatch | undefined;
  #ended = false;

  constructor(socket: ByteSocket, label: string, start: (transport: Transport) => P, greet: Greet) {
    this.#greet = greet;
    this.#socket = socket;
    this.#label = label;
    this.#pacer = new ReadPacer(socket);
    this.#outbox = new Outbox(socket, {
      onFlush: () => this.#ended || this.#endTurn(),
      onDrain: () => this.#ended || this.protocol.onDrain(),
    });
    socket.on('error', (error) => this.#lose(error.message.trim(), error));
    socket.on('end', () => this.#lose('the peer closed the socket'));
    socket.on('close', () => this.#lose('the socket was closed'));
    this.protocol = start(this);
  }

  get congested(): boolean {
    return this.#outbox.congested;
  }

  get bufferedBytes(): number {
    return this.#outbox.bufferedBytes;
  }

  get bytesWritten(): number {
    return this.#socket.bytesWritten;
  }

  receive(buffer: Buffer, length: number): void {
    if (this.#ended) return;
    this.bytesRead += length;
    this.#pacer.bytes += length;
    if (this.#heartbeat !== undefined) this.#heartbeat.heard = true;
    this.protocol.onData(buffer, length);
  }

  writer(): ByteWriter {
    return this.#outbox.writer();
  }

  commit(): void {
    this.#outbox.commit();
  }

  requestFlush(): void {
    this.#outbox.requestFlush();
  }

  countBulk(): void {
    if (this.#pacer.messages++ === 0) this.#outbox.requestFlush();
  }

  startHeartbeats(intervalMs: number, beat: Uint8Array): void {
    if (intervalMs === 0) {
      this.#socket.setKeepAlive(true, KEEPALIVE_DELAY_MS);
      return;
    }
    this.#heartbeat = new Heartbeat(intervalMs, {
      onBeatDue: () => {
        if (this.bufferedBytes === 0) this.writer().bytes(beat);
      },
      onSilence: (silentMs) => this.#lose(`no heartbeat or other data arrived for ${silentMs} ms`),
    });
  }

  watchSilence(check: SilenceCheck): void {
    if (this.#ended) return;
    this.#silenceWatch = new SilenceWatch(this, check, (silentMs) =>
      this.#lose(`the broker owed an answer or a heartbeat, and nothing arrived for ${silentMs} ms`),
    );
  }

  greet(greeting: Uint8Array, timeoutMs: number): Promise<unknown> {
    return this.#greet(greeting, timeoutMs, this.#ending.signal);
  }

  allowFor(bytes: number): void {
    this.#silenceWatch?.allowFor(bytes);
  }

  shutDown(): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#heartbeat?.stop();
    this.#silenceWatch?.stop();
    this.#ending.abort();
    this.#pacer.stop();
    this.#outbox.flush();
    this.#socket.destroy();
  }

  #endTurn(): void {
    this.#pacer.endTurn();
    this.protocol.onFlush();
  }

  #lose(reason: string, cause?: Error): void {
    if (this.#ended) return;
    const stallMs = this.#heartbeat?.recentStallMs();
    const stall =
      stallMs === undefined
        ? ''
        : `. The event loop had been blocked for at least ${stallMs} ms, so no heartbeat could be sent: ` +
          'move long computations to worker threads, or raise heartbeatSeconds';
    this.#socket.destroy();
    this.shutDown();
    this.protocol.onLost(
      new AmqpError('CONNECTION_LOST', `Lost the connection to ${this.#label}: ${reason}${stall}`, { cause }),
    );
  }
}

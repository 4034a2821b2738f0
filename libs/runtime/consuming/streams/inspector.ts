import type { Delivery, DriverConnection } from '../../../core/driver.js';
import { AmqpError } from '../../../core/errors.js';
import type { StreamPosition } from '../../../core/stream.js';
import { Monitor } from '../../support/monitor.js';
import { landmarkOf, type Landmark } from './landmark.js';

const TAIL_PREFETCH = 1_000;
/** How long a stream may stay silent before it is taken to lack the message that is looked for. */
const SILENCE_MS = 4_000;
/** The same where nothing much depends on it, or where the stream has been silent for that long already. */
const BRIEF_SILENCE_MS = 250;

/** The first message and the last offset that a reading has seen. */
export interface Span {
  readonly first: Landmark;
  readonly last: bigint;
}

/** Whether a stream has come as far as an offset. If not, `last` is where it ends. */
export type Extent =
  | { readonly kind: 'reaches'; readonly seen: Landmark }
  | { readonly kind: 'shorter'; readonly last: bigint }
  | { readonly kind: 'empty' };

/** Learns what a stream holds, which no protocol tells, by reading a little of it. It serves one start of a reader. */
export class StreamInspector {
  readonly #extents = new Map<bigint, Extent>();

  constructor(
    private readonly connection: DriverConnection,
    private readonly stream: string,
  ) {}

  /** From the last chunk on: its first message, or with `toEnd` all that comes in a moment. `undefined` if nothing does. */
  tail(toEnd: boolean): Promise<Span | undefined> {
    return this.#read('last', TAIL_PREFETCH, BRIEF_SILENCE_MS, () => !toEnd);
  }

  async extent(offset: bigint): Promise<Extent> {
    const extent = this.#extents.get(offset) ?? (await this.#measure(offset));
    this.#extents.set(offset, extent);
    return extent;
  }

  /** Whether the stream proves not to be the one in which these were seen, and which had reached `offset`. */
  async contradicts(landmarks: readonly Landmark[], offset: bigint): Promise<boolean> {
    const extent = await this.extent(offset);
    for (const landmark of landmarks) {
      if (extent.kind === 'shorter' && landmark.offset > extent.last) continue;
      const found = await this.#firstFrom(landmark.offset, SILENCE_MS);
      if (found === undefined) continue;
      if (found.offset === landmark.offset) {
        if (found.digest !== landmark.digest) return true;
      } else {
        // The size or age limit may have removed it, but then with all that came before.
        const oldest = await this.#firstFrom('first', SILENCE_MS);
        if (oldest !== undefined && oldest.offset < landmark.offset) return true;
      }
    }
    return false;
  }

  async #measure(offset: bigint): Promise<Extent> {
    const tail = await this.#read('last', TAIL_PREFETCH, SILENCE_MS, ({ last }) => last >= offset);
    if (tail !== undefined && tail.last >= offset) return { kind: 'reaches', seen: tail.first };
    // Over AMQP a compressed last chunk is skipped, so a silent end proves nothing by itself.
    const seen = await this.#firstFrom(offset, BRIEF_SILENCE_MS);
    if (seen !== undefined) return { kind: 'reaches', seen };
    const last = (tail ?? (await this.#read('first', 1, BRIEF_SILENCE_MS, () => true)))?.last;
    // A first message that has only just come, past the offset, shows that the stream was empty.
    return last === undefined || last >= offset ? { kind: 'empty' } : { kind: 'shorter', last };
  }

  async #firstFrom(from: StreamPosition, waitMs: number): Promise<Landmark | undefined> {
    return (await this.#read(from, 1, waitMs, () => true))?.first;
  }

  /** Reads until `enough` holds or `waitMs` have passed. `undefined` if nothing came. */
  async #read(from: StreamPosition, prefetch: number, waitMs: number, enough: (span: Span) => boolean) {
    const { connection, stream: queue } = this;
    const progress = new Monitor();
    let span: Span | undefined;
    let ended: AmqpError | undefined;
    const onDelivery = (delivery: Delivery): void => {
      span = { first: span?.first ?? landmarkOf(delivery), last: delivery.offset ?? 0n };
      if (!enough(span)) delivery.settle('accept');
      progress.notify();
    };
    const receiver = await connection.openReceiver({ queue, prefetch, stream: { from }, onDelivery });
    void receiver.closed.then((error) => {
      ended = error ?? new AmqpError('CLOSED', 'The connection was closed');
      progress.notify();
    });
    await progress.until(() => ended !== undefined || (span !== undefined && enough(span)), waitMs);
    if (ended) throw ended;
    // Stopping is a round trip: slow deliveries arrive before it ends, and a dead connection is noticed.
    await receiver.stop();
    await receiver.close();
    // The receiver may have had a connection of its own, to a replica's node.
    const error = await receiver.closed;
    if (error) throw error;
    if (!connection.open)
      throw new AmqpError('CONNECTION_LOST', `The connection ended while reading stream '${queue}'`);
    return span;
  }
}

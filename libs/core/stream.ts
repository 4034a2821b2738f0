/** What reading a stream adds to the seam. */

/** Where to start. An offset is inclusive, and a driver delivers nothing below it. `'last'` is the last chunk. */
export type StreamPosition = 'first' | 'last' | 'next' | bigint | Date | { readonly age: string };

/** The header that a message's filter value travels in, on every driver. */
export const FILTER_HEADER = 'x-stream-filter-value';

export interface StreamOptions {
  readonly from: StreamPosition;
  /** The broker filters by chunk, so other messages may come too. */
  readonly filter?: { readonly values: readonly string[]; readonly matchUnfiltered: boolean };
  /** Makes this one of a group of which only one reads at a time. `from` is then not used. */
  readonly turns?: Turns;
}

export interface Turns {
  readonly group: string;
  /** The super stream whose partitions the broker spreads over the group. */
  readonly superStream?: string;
  /** This receiver's turn begins, at the position that this resolves with. If it rejects, the receiver ends with that error. */
  onTurn(): Promise<StreamPosition>;
  /** Its turn ends: nothing more is delivered, and the next one's begins when this resolves. Never rejects. */
  onLeave(): Promise<void>;
}

/** Keeps, for each stream and consumer name, the last offset up to which everything has been handled. */
export interface OffsetStore {
  /** `undefined` or `null` if there is none yet. */
  load(stream: string, consumer: string): StoredOffset | PromiseLike<StoredOffset>;
  /** `offset` is -1 for a reader that has yet to finish the stream's first message. */
  save(stream: string, consumer: string, offset: bigint): unknown;
}

/** Databases give 64-bit integers in all of these forms. */
export type StoredOffset = bigint | number | string | null | undefined;

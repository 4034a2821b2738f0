import { writeAck, writeNack, writeReject, writeRequeueUpTo } from '../codec/hot-frames.js';
import type { Context } from './context.js';

/**
 * Knows which of a channel's delivery tags are unsettled, so that each is settled once: a second time would close the
 * channel. Acks wait for the end of the turn, where a run of them becomes one frame.
 */
export class Settlements {
  readonly #context: Context;
  readonly #channel: number;
  /** Tags arrive in rising order and a set keeps that order, so the first is the oldest. */
  readonly #unsettled = new Set<number>();
  /** The newest tag, or 0. It joins the set only if it is unsettled when the next comes: an emptied set is built anew. */
  #newest = 0;
  #acked: number[] = [];
  /** In transaction mode: what a rollback would make unsettled again. */
  #uncommitted: number[] | undefined;

  constructor(context: Context, channel: number) {
    this.#context = context;
    this.#channel = channel;
  }

  get transactional(): boolean {
    return this.#uncommitted !== undefined;
  }

  get unsettledCount(): number {
    return this.#unsettled.size + (this.#newest === 0 ? 0 : 1);
  }

  /** Oldest first. */
  unsettledTags(): number[] {
    return this.#newest === 0 ? [...this.#unsettled] : [...this.#unsettled, this.#newest];
  }

  expect(tag: number): void {
    if (this.#newest !== 0) this.#unsettled.add(this.#newest);
    this.#newest = tag;
  }

  ack(tag: number): boolean {
    if (!this.#take(tag)) return false;
    this.#context.counters.acked++;
    if (this.#acked.push(tag) === 1) this.#context.flushLater(this);
    return true;
  }

  nack(tag: number, requeue: boolean): boolean {
    return this.#refuse(writeNack, tag, requeue);
  }

  reject(tag: number, requeue: boolean): boolean {
    return this.#refuse(writeReject, tag, requeue);
  }

  /** Hands back all that is unsettled up to `last`, with one frame, and says how many that was. Not for transactions. */
  requeueUpTo(last: number): number {
    // The frame would cover the acks that are waiting, too.
    this.flush();
    const tags: number[] = [];
    for (const tag of this.#unsettled) {
      if (tag > last) break;
      tags.push(tag);
    }
    if (this.#newest !== 0 && this.#newest <= last) tags.push(this.#newest);
    if (tags.length === 0) return 0;
    for (const tag of tags) this.#take(tag);
    const { transport, counters } = this.#context;
    counters.rejected += tags.length;
    writeRequeueUpTo(transport.writer(), this.#channel, tags[tags.length - 1]);
    transport.commit();
    return tags.length;
  }

  /**
   * `multiple` settles every earlier tag of the channel, whichever consumer has it. So it covers only the acks below
   * the oldest unsettled tag; nacks and rejects among those are on the wire already.
   */
  flush(): void {
    const tags = this.#acked;
    if (tags.length === 0) return;
    this.#acked = [];
    const { transport } = this.#context;
    const writer = transport.writer();
    // A rollback brings old tags back out of order, so in transaction mode the first is not the oldest.
    const runEnd = tags.length > 1 && !this.transactional ? this.#oldestUnsettled() : 0;
    let lastOfRun = 0;
    for (const tag of tags) {
      if (tag > runEnd) writeAck(writer, this.#channel, tag, false);
      else if (tag > lastOfRun) lastOfRun = tag;
    }
    if (lastOfRun > 0) writeAck(writer, this.#channel, lastOfRun, true);
    transport.commit();
  }

  /** The broker has taken everything back. */
  forgetAll(): void {
    this.#unsettled.clear();
    this.#newest = 0;
    this.#acked = [];
  }

  onSelect(): void {
    this.#uncommitted ??= [];
  }

  onCommit(): void {
    this.#uncommitted &&= [];
  }

  /** The broker doesn't requeue what was settled in a transaction that is rolled back. It waits to be settled again. */
  onRollback(): void {
    for (const tag of this.#uncommitted ?? []) this.#unsettled.add(tag);
    this.#uncommitted &&= [];
  }

  #take(tag: number): boolean {
    if (tag === this.#newest && tag !== 0) this.#newest = 0;
    else if (!this.#unsettled.delete(tag)) return false;
    this.#uncommitted?.push(tag);
    return true;
  }

  #refuse(write: typeof writeNack, tag: number, requeue: boolean): boolean {
    if (!this.#take(tag)) return false;
    const { transport, counters } = this.#context;
    counters.rejected++;
    write(transport.writer(), this.#channel, tag, requeue);
    transport.commit();
    return true;
  }

  #oldestUnsettled(): number {
    return this.#unsettled.values().next().value ?? (this.#newest || Infinity);
  }
}

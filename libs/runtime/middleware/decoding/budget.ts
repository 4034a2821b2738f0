import { getHeapStatistics } from 'node:v8';
import { inCleanContext } from '../../support/async-context.js';

/** Parsed JSON takes a few times its text, and at worst about 20 times. The rest of the heap is the app's. */
const HEAP_SHARE = 1 / 32;
const EXPECTED_GROWTH = 10;
/** Well within a request's default deadline. */
const SLOW_CALL_MS = 5_000;

/** One call's share of the budget. */
export class Claim {
  bytes = 0;
  /** When it got its first bytes. */
  since = 0;

  constructor(
    /** Tells handlers apart. */
    readonly owner: object,
    /** See `request-depth.ts`. */
    readonly depth: number,
  ) {}
}

interface Waiter {
  readonly bytes: number;
  readonly onEnd: (granted: boolean) => void;
}

/** Bounds the decoded bytes that running calls hold. Claims that don't fit wait, in order. */
export class Budget {
  #used = 0;
  readonly #holders = new Set<Claim>();
  readonly #waiters = new Map<Claim, Waiter>();
  #timer: NodeJS.Timeout | undefined;

  constructor(
    readonly maxBytes = Math.floor(getHeapStatistics().heap_size_limit * HEAP_SHARE),
    private readonly slowCallMs = SLOW_CALL_MS,
  ) {}

  /** Adds `bytes` to a claim if that needs no wait. A batch that has begun to fill goes ahead of those who wait. */
  tryTake(claim: Claim, bytes: number): boolean {
    const granted = claim.bytes > 0 ? this.#fits(bytes) : this.#admits(claim, bytes, this.#waiters.size === 0);
    if (granted) this.#grant(claim, bytes);
    return granted;
  }

  /** For an empty claim that `tryTake` has refused. Resolves with false if the claim is released first. */
  wait(claim: Claim, bytes: number): Promise<boolean> {
    this.#timer ??= inCleanContext(() => setInterval(() => this.#admitWaiters(), this.slowCallMs / 5).unref());
    return new Promise((onEnd) => this.#waiters.set(claim, { bytes, onEnd }));
  }

  /** Gives back what the claim holds, or ends its wait. */
  release(claim: Claim): void {
    this.#waiters.get(claim)?.onEnd(false);
    if (!this.#waiters.delete(claim) && !this.#holders.delete(claim)) return;
    this.#used -= claim.bytes;
    claim.bytes = 0;
    this.#admitWaiters();
  }

  #admitWaiters(): void {
    let isFirst = true;
    for (const [claim, { bytes, onEnd }] of this.#waiters) {
      if (this.#admits(claim, bytes, isFirst)) {
        this.#waiters.delete(claim);
        this.#grant(claim, bytes);
        onEnd(true);
      } else {
        isFirst = false;
      }
    }
    if (this.#waiters.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #admits(claim: Claim, bytes: number, isFirst: boolean): boolean {
    if (isFirst && this.#fits(bytes)) return true;
    const rivals = [...this.#holders].filter(({ depth }) => depth === claim.depth);
    // One of each depth runs, however large it is.
    if (rivals.length === 0) return true;
    // Another handler's calls may hang, or wait for this very message. They hold it up only while the heap is short.
    const slowSince = performance.now() - this.slowCallMs;
    return rivals.every(({ owner, since }) => owner !== claim.owner && since <= slowSince) && heapHasRoomFor(bytes);
  }

  #fits(bytes: number): boolean {
    return this.#used + bytes <= this.maxBytes;
  }

  #grant(claim: Claim, bytes: number): void {
    if (claim.bytes === 0) claim.since = performance.now();
    claim.bytes += bytes;
    this.#used += bytes;
    this.#holders.add(claim);
  }
}

function heapHasRoomFor(bytes: number): boolean {
  return bytes * EXPECTED_GROWTH < getHeapStatistics().total_available_size;
}

/** All connections share the one heap. */
export const PROCESS_BUDGET = new Budget();

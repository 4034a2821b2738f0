import type { Clock } from '../../core/driver.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import { real } from '../real-time.js';

interface Timer {
  readonly dueAt: number;
  readonly action: () => void;
}

/** The broker's time, in whole milliseconds. It follows real time while running, and can be paused or moved forward. */
export class BrokerClock implements Clock {
  /** Sorted by due time. Timers that are due at the same time stay in the order in which they were set. */
  readonly #timers: Timer[] = [];
  #baseMs = 0;
  /** The real time at which this clock read `#baseMs`. `undefined` while it is paused. */
  #runningSince: number | undefined;
  #jumpedMs = 0;
  #realTimer: NodeJS.Timeout | undefined;
  #keepsProcessAlive = false;

  get now(): number {
    return this.#baseMs + (this.#runningSince === undefined ? 0 : Math.floor(real.now() - this.#runningSince));
  }

  /** Wall-clock time plus all jumps so far, for timestamps on messages. */
  get epochMs(): number {
    return Date.now() + this.#jumpedMs;
  }

  get nextDueAt(): number {
    return this.#timers[0]?.dueAt ?? Infinity;
  }

  /** Whether pending timers keep the process from exiting. */
  set keepsProcessAlive(keepAlive: boolean) {
    this.#keepsProcessAlive = keepAlive;
    this.#resetRealTimer();
  }

  set running(running: boolean) {
    this.#baseMs = this.now;
    this.#runningSince = running ? real.now() : undefined;
    this.#resetRealTimer();
  }

  after(delayMs: number, action: () => void): () => void {
    return this.at(this.now + delayMs, action);
  }

  at(dueAt: number, action: () => void): () => void {
    const timer = { dueAt, action };
    const index = this.#timers.findLastIndex((other) => other.dueAt <= dueAt) + 1;
    this.#timers.splice(index, 0, timer);
    if (index === 0) this.#resetRealTimer();
    return () => {
      const currentIndex = this.#timers.indexOf(timer);
      if (currentIndex >= 0) this.#timers.splice(currentIndex, 1);
      if (currentIndex === 0) this.#resetRealTimer();
    };
  }

  /** Fires no timer by itself. */
  jumpTo(time: number): void {
    const stepMs = Math.max(0, time - this.now);
    this.#baseMs += stepMs;
    this.#jumpedMs += stepMs;
  }

  /** Returns false if no timer was due. */
  fireDueTimers(): boolean {
    const { now } = this;
    if (this.nextDueAt > now) return false;
    while (this.nextDueAt <= now) this.#timers.shift()?.action();
    this.#resetRealTimer();
    return true;
  }

  #resetRealTimer(): void {
    real.clearTimeout(this.#realTimer);
    const waitMs = this.nextDueAt - this.now;
    if (waitMs === Infinity || (this.#runningSince === undefined && waitMs > 0)) return;
    this.#realTimer = real.setTimeout(
      () => this.fireDueTimers() || this.#resetRealTimer(),
      Math.min(MAX_TIMER_MS, Math.max(1, waitMs)),
    );
    if (!this.#keepsProcessAlive) this.#realTimer.unref();
  }
}

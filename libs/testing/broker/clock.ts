import type { Clock } from '../../core/driver.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import { real } from '../real-time.js';

interface Alarm {
  readonly dueAt: number;
  readonly action: () => void;
}

/** The broker's time, in whole milliseconds. While it runs it follows the real time; it can stand still, and jump. */
export class BrokerClock implements Clock {
  /** The earliest first, and equals in the order in which they were set. */
  readonly #alarms: Alarm[] = [];
  #base = 0;
  /** The real time at which it read `#base`, unless it stands still. */
  #runningSince: number | undefined;
  #jumpedMs = 0;
  #timer: NodeJS.Timeout | undefined;
  #keepsAlive = false;

  get now(): number {
    return this.#base + (this.#runningSince === undefined ? 0 : Math.floor(real.now() - this.#runningSince));
  }

  /** The time of day, for what messages are stamped with. */
  get epochMs(): number {
    return Date.now() + this.#jumpedMs;
  }

  get nextDueAt(): number {
    return this.#alarms[0]?.dueAt ?? Infinity;
  }

  /** Whether its alarms keep the process from exiting. */
  set keepsAlive(keeps: boolean) {
    this.#keepsAlive = keeps;
    this.#arm();
  }

  set running(runs: boolean) {
    this.#base = this.now;
    this.#runningSince = runs ? real.now() : undefined;
    this.#arm();
  }

  after(delayMs: number, action: () => void): () => void {
    return this.at(this.now + delayMs, action);
  }

  at(dueAt: number, action: () => void): () => void {
    const alarm = { dueAt, action };
    const index = this.#alarms.findLastIndex((other) => other.dueAt <= dueAt) + 1;
    this.#alarms.splice(index, 0, alarm);
    if (index === 0) this.#arm();
    return () => {
      const found = this.#alarms.indexOf(alarm);
      if (found >= 0) this.#alarms.splice(found, 1);
      if (found === 0) this.#arm();
    };
  }

  jumpTo(time: number): void {
    const stepMs = Math.max(0, time - this.now);
    this.#base += stepMs;
    this.#jumpedMs += stepMs;
    this.ringDue();
  }

  /** False if nothing was due. */
  ringDue(): boolean {
    const { now } = this;
    if (this.nextDueAt > now) return false;
    while (this.nextDueAt <= now) this.#alarms.shift()?.action();
    this.#arm();
    return true;
  }

  #arm(): void {
    real.clearTimeout(this.#timer);
    const waitMs = this.nextDueAt - this.now;
    if (waitMs === Infinity || (this.#runningSince === undefined && waitMs > 0)) return;
    this.#timer = real.setTimeout(() => this.ringDue() || this.#arm(), Math.min(MAX_TIMER_MS, Math.max(1, waitMs)));
    if (!this.#keepsAlive) this.#timer.unref();
  }
}

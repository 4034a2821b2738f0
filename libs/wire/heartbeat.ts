/** The timer ticks twice in an interval, and a peer may be silent for two intervals. */
const SILENT_TICKS_ALLOWED = 4;

export interface HeartbeatEvents {
  onBeatDue(): void;
  onSilence(silentMs: number): void;
}

/**
 * Silence is counted in ticks rather than on the clock. A stall of our own event loop is then one tick however long it
 * lasts, and the socket is read again before the peer is blamed.
 */
export class Heartbeat {
  /** To be set for any bytes received. */
  heard = true;

  readonly #intervalMs: number;
  readonly #timer: NodeJS.Timeout;
  #silentTicks = 0;
  #lastTickAt = performance.now();
  #lastStall = { ms: 0, endedAt: 0 };

  constructor(intervalMs: number, events: HeartbeatEvents) {
    this.#intervalMs = intervalMs;
    this.#timer = setInterval(() => {
      this.#noteStall();
      this.#silentTicks = this.heard ? 0 : this.#silentTicks + 1;
      this.heard = false;
      if (this.#silentTicks >= SILENT_TICKS_ALLOWED) events.onSilence(2 * intervalMs);
      else events.onBeatDue();
    }, intervalMs / 2).unref();
  }

  /** How long the event loop stood still just now, if that was long enough for the peer to miss a beat. */
  recentStallMs(): number | undefined {
    this.#noteStall();
    const { ms, endedAt } = this.#lastStall;
    return ms > 0 && performance.now() - endedAt <= 2 * this.#intervalMs ? Math.round(ms) : undefined;
  }

  stop(): void {
    clearInterval(this.#timer);
  }

  #noteStall(): void {
    const now = performance.now();
    const lateMs = now - this.#lastTickAt - this.#intervalMs / 2;
    if (lateMs > this.#intervalMs) this.#lastStall = { ms: lateMs, endedAt: now };
    this.#lastTickAt = now;
  }
}

import { setTimeout as sleep } from 'node:timers/promises';

/** How long a viewer waits for a fresh answer before getting the last one. */
const PATIENCE_MS = 750;
/** A slow source is asked so rarely that it spends about a fifth of its time on the console. */
const REST_FACTOR = 4;
const MAX_REST_MS = 15_000;

/** Asks a source only while someone looks, and no more often for many viewers than for one. */
export class Poller {
  #asking: Promise<void> | undefined;
  #freshUntil = 0;
  #expired = false;

  constructor(
    private readonly freshMs: number,
    /** Must not reject. */
    private readonly ask: () => Promise<void>,
  ) {}

  async refresh(): Promise<void> {
    if (performance.now() >= this.#freshUntil) this.#asking ??= this.#run();
    if (this.#asking) await Promise.race([this.#asking, sleep(PATIENCE_MS, undefined, { ref: false })]);
  }

  /** The console has changed something, so the next viewer gets a new answer. */
  expire(): void {
    this.#freshUntil = 0;
    this.#expired = true;
  }

  async #run(): Promise<void> {
    const started = performance.now();
    this.#expired = false;
    await this.ask();
    const now = performance.now();
    const restMs = Math.min(MAX_REST_MS, Math.max(this.freshMs, (now - started) * REST_FACTOR));
    if (!this.#expired) this.#freshUntil = now + restMs;
    this.#asking = undefined;
  }
}

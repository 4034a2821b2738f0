import type { GaugeReading } from '../core/instrumentation.js';
import { Monitor, type ConnectionInspection, type Environment } from '../runtime/index.js';
import { reasonOf, type OutboxStats, type Tables } from './tables/tables.js';

const INTERVAL_MS = 10_000;
const FORGET_AT_ONCE = 1_000;

/** Reads the figures for health and gauges, which must not wait for a query, and deletes the inbox's old ids. */
export class Upkeep {
  readonly #changes = new Monitor();
  #stats: OutboxStats | undefined;
  #failed = 0;
  #error: string | undefined;
  #stale = false;
  #stopped = false;
  #running: Promise<void> | undefined;

  constructor(
    private readonly tables: Tables,
    private readonly env: Environment,
    private readonly retentionMs: number,
  ) {}

  start(): void {
    this.#running = this.#run();
  }

  refresh(): void {
    this.#stale = true;
    this.#changes.notify();
  }

  async stop(): Promise<void> {
    this.#stopped = true;
    this.#changes.notify();
    await this.#running;
  }

  /** Notices only: all replicas share the table, so being down would take the whole service out. */
  inspect(): ConnectionInspection {
    const failed = `the outbox keeps ${this.#failed} failed message${this.#failed === 1 ? '' : 's'}; retry or discard them`;
    const texts = [this.#failed > 0 ? failed : undefined, this.#error].filter((text) => text !== undefined);
    return { findings: texts.map((text) => ({ level: 'notice', text })), gauges: this.#stats && gaugesOf(this.#stats) };
  }

  async #run(): Promise<void> {
    const { tables, retentionMs } = this;
    while (!this.#stopped) {
      const next = performance.now() + INTERVAL_MS;
      const goesOn = () => !this.#stopped && !this.#stale && performance.now() < next;
      this.#stale = false;
      try {
        // Counting everything is worth it only if something reads the gauges.
        this.#stats = this.env.options.instrumentation ? await tables.stats() : undefined;
        this.#failed = this.#stats?.failed ?? (await tables.call<number>('count_failed'));
        this.#error = undefined;
        let deleted = FORGET_AT_ONCE;
        while (deleted === FORGET_AT_ONCE && goesOn())
          deleted = await tables.call<number>('forget', { retentionMs, limit: FORGET_AT_ONCE });
      } catch (error) {
        this.#stats = undefined;
        this.#error = `the outbox can't use its database: ${reasonOf(error)}`;
      }
      await this.#changes.until(() => !goesOn(), next - performance.now());
    }
  }
}

function gaugesOf({ pending, scheduled, failed, oldestPendingMs }: OutboxStats): GaugeReading[] {
  return [
    { name: 'outbox.pending', value: pending },
    { name: 'outbox.scheduled', value: scheduled },
    { name: 'outbox.failed', value: failed },
    { name: 'outbox.oldest_pending_age', value: oldestPendingMs / 1000 },
  ];
}

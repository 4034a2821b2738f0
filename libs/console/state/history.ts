import type { Outcome, Rates } from '../protocol.js';
import { queuesOf, type WatchedConnection } from './watched.js';

export const SAMPLE_EVERY_MS = 2_000;
const MAX_SAMPLES = 150;
const OUTCOMES = ['handled', 'retried', 'parked'] as const;

interface Series {
  totals: Record<Outcome, number>;
  readonly rates: Record<Outcome, number[]>;
}

/** The last five minutes of each queue on this replica. It reads counts that the runtime keeps anyway. */
export class History {
  readonly sampledAt: number[] = [];
  #series = new Map<string, Series>();
  #lastAt: number | undefined;

  ratesOf(queueKey: string): Rates | undefined {
    return this.#series.get(queueKey)?.rates;
  }

  sample(connections: readonly WatchedConnection[], now = performance.now()): void {
    const seconds = (now - (this.#lastAt ?? now)) / 1000;
    this.#lastAt = now;
    if (seconds > 0) append(this.sampledAt, Date.now());
    // Made anew, so that a cancelled subscription's samples go with it.
    const next = new Map<string, Series>();
    for (const connection of connections) {
      const { subscriptions } = connection.runtime.health;
      for (const { key, consumers } of queuesOf(connection)) {
        const counts = consumers.flatMap(({ plan }) => plan.handlers.map(({ name }) => subscriptions[name]));
        if (counts.length === 0) continue;
        const sumOf = (outcome: Outcome) => counts.reduce((sum, one) => sum + one[outcome], 0);
        const totals = { handled: sumOf('handled'), retried: sumOf('retried'), parked: sumOf('parked') };
        const { rates, totals: before } = this.#series.get(key) ?? emptySeries();
        for (const outcome of seconds > 0 ? OUTCOMES : []) {
          const rate = Math.max(0, totals[outcome] - before[outcome]) / seconds;
          append(rates[outcome], Math.round(rate * 10) / 10);
        }
        next.set(key, { rates, totals });
      }
    }
    this.#series = next;
  }
}

function emptySeries(): Series {
  return { totals: { handled: 0, retried: 0, parked: 0 }, rates: { handled: [], retried: [], parked: [] } };
}

function append(samples: number[], value: number): void {
  if (samples.push(value) > MAX_SAMPLES) samples.shift();
}

import type { Attributes } from '@opentelemetry/api';
import type { Readings, SubscriptionReadings } from '../core/instrumentation.js';
import type { Labels } from './attributes.js';

export const TOTALS = ['handled', 'retried', 'parked', 'discarded'] as const;

/** One connection. */
export interface Source {
  readonly labels: Labels;
  readonly read: () => Readings;
}

/** The subscriptions that have, or had, the same attributes. */
interface Group {
  attributes: Attributes;
  readonly totals: Record<(typeof TOTALS)[number], number>;
  live: SubscriptionReadings[];
}

/** Adds up the connections that have the same attributes. Its totals never fall, whatever closes or is cancelled. */
export class Tally {
  reconnects = 0;
  readonly groups = new Map<string, Group>();
  /** With what each read last time. */
  readonly #sources = new Map<Source, Readings | undefined>();

  constructor(public attributes: Attributes) {}

  get closed(): boolean {
    return this.#sources.size === 0;
  }

  add(source: Source): () => void {
    this.#sources.set(source, undefined);
    this.update();
    return () => {
      this.update();
      this.#sources.delete(source);
    };
  }

  /** Reads the open connections, and counts what is new. */
  update(): Readings[] {
    for (const group of this.groups.values()) group.live = [];
    return [...this.#sources].map(([source, before]) => {
      const now = source.read();
      this.attributes = source.labels.connection;
      this.#sources.set(source, now);
      this.reconnects += now.reconnects - (before?.reconnects ?? 0);
      const earlier = new Map(before?.subscriptions.map((subscription) => [subscription.handler, subscription]));
      for (const subscription of now.subscriptions) {
        const { live, totals } = this.#groupOf(source.labels.ofSubscription(subscription));
        const last = earlier.get(subscription.handler);
        // A name can be cancelled and taken again, which starts its counts afresh.
        const goesOn = last !== undefined && TOTALS.every((total) => last[total] <= subscription[total]);
        for (const total of TOTALS) totals[total] += subscription[total] - (goesOn ? last[total] : 0);
        live.push(subscription);
      }
      return now;
    });
  }

  #groupOf(attributes: Attributes): Group {
    // The broker's name comes only with the first connection, and must not start a second group.
    const key = JSON.stringify({ ...attributes, 'messaging.system': '', 'messaging.system.name': '' });
    const group = this.groups.get(key) ?? {
      attributes,
      totals: { handled: 0, retried: 0, parked: 0, discarded: 0 },
      live: [],
    };
    group.attributes = attributes;
    this.groups.set(key, group);
    return group;
  }
}

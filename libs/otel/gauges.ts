import {
  ValueType,
  type Attributes,
  type BatchObservableResult,
  type Meter,
  type MeterProvider,
  type Observable,
} from '@opentelemetry/api';
import type { GaugeName } from '../core/instrumentation.js';
import { SCOPE } from './attributes.js';
import { observeDepths } from './queue-depth.js';
import { Tally, TOTALS, type Source } from './tally.js';

/** Each is reported, if only as 0, so that an alert never depends on a series that is missing. */
const CONNECTION_STATES = ['connecting', 'ready', 'blocked', 'recovering', 'closed'];
const SUBSCRIPTION_STATES = ['starting', 'consuming', 'recovering', 'paused', 'disabled', 'stopped'];
const MAX_TALLIES = 1_000;

function createObservables(meter: Meter) {
  const options = (unit: string, description: string) => ({ unit, description, valueType: ValueType.INT });
  const total = (name: string, unit: string, description: string) =>
    meter.createObservableCounter(`amqp_kit.${name}`, options(unit, description));
  const level = (name: string, unit: string, description: string) =>
    meter.createObservableUpDownCounter(`amqp_kit.${name}`, options(unit, description));
  const gauge = (name: GaugeName, unit: string, description: string) =>
    meter.createObservableGauge(`amqp_kit.${name}`, { unit, description });
  return {
    'outbox.pending': gauge('outbox.pending', '{message}', 'Messages in the outbox that wait to be sent'),
    'outbox.scheduled': gauge('outbox.scheduled', '{message}', 'Messages in the outbox that are not due yet'),
    'outbox.failed': gauge('outbox.failed', '{message}', 'Messages in the outbox that the relay has given up on'),
    'outbox.oldest_pending_age': gauge('outbox.oldest_pending_age', 's', 'How long the oldest pending one has waited'),
    connectionState: level('connection.state', '{connection}', 'Connections by state'),
    reconnects: total('connection.reconnects', '{reconnect}', 'Lost connections that were replaced'),
    bufferMessages: level('buffer.messages', '{message}', 'Publishes that are unsent or unconfirmed'),
    bufferSize: level('buffer.size', 'By', 'The size of the publishes that are unsent or unconfirmed'),
    bufferUtilization: meter.createObservableGauge('amqp_kit.buffer.utilization', {
      unit: '1',
      description: 'How full the publish buffer is, by the nearer of its two bounds',
    }),
    pendingRequests: level('requests.pending', '{request}', 'Requests that await a reply'),
    subscriptionState: level('subscription.state', '{subscription}', 'Handlers by state'),
    inFlight: level('messages.in_flight', '{message}', 'Messages that are in a handler now'),
    handled: total('messages.handled', '{message}', 'Messages that were acked after their handler did its work'),
    retried: total('messages.retried', '{message}', 'Retries that were scheduled'),
    parked: total('messages.parked', '{message}', 'Messages that were moved to a dead queue or rejected'),
    discarded: total('messages.discarded', '{message}', 'Messages that failed for good with nowhere to go'),
  };
}

/**
 * Reports the figures of a provider's connections whenever it collects. A provider has only one, since of two reports
 * with the same attributes it would take just the last.
 */
export class Gauges {
  static readonly #byProvider = new WeakMap<MeterProvider, Gauges>();

  readonly #observables;
  /** Also those of closed connections: the SDK would go on reporting the last state that it heard of. */
  readonly #tallies = new Map<string, Tally>();

  private constructor(meter: Meter) {
    this.#observables = createObservables(meter);
    meter.addBatchObservableCallback((result) => {
      for (const tally of this.#tallies.values()) this.#report(tally, result);
    }, Object.values(this.#observables));
    observeDepths(meter, () => this.#tallies.values());
  }

  static of(provider: MeterProvider): Gauges {
    const gauges = this.#byProvider.get(provider) ?? new Gauges(provider.getMeter(SCOPE));
    this.#byProvider.set(provider, gauges);
    return gauges;
  }

  /** Reads `source` until the returned function is called. */
  add(source: Source): () => void {
    const key = JSON.stringify(source.labels.connection);
    const tally = this.#tallies.get(key) ?? new Tally(source.labels.connection);
    for (const [other, { closed }] of this.#tallies) {
      if (closed && this.#tallies.size >= MAX_TALLIES) this.#tallies.delete(other);
    }
    this.#tallies.set(key, tally);
    return tally.add(source);
  }

  #report(tally: Tally, result: BatchObservableResult): void {
    const observables = this.#observables;
    const observeStates = (observable: Observable, attributes: Attributes, all: string[], current: string[]) => {
      for (const state of all) {
        const count = current.filter((other) => other === state).length;
        result.observe(observable, count, { ...attributes, 'amqp_kit.state': state });
      }
    };
    const live = tally.update();
    const { attributes } = tally;
    const statuses = tally.closed ? ['closed'] : live.map(({ status }) => status);
    const buffers = live.map(({ buffer }) => buffer);
    const fills = buffers.flatMap((buffer) => [buffer.messages / buffer.maxMessages, buffer.bytes / buffer.maxBytes]);
    observeStates(observables.connectionState, attributes, CONNECTION_STATES, statuses);
    result.observe(observables.reconnects, tally.reconnects, attributes);
    result.observe(observables.bufferMessages, sumOf(buffers, 'messages'), attributes);
    result.observe(observables.bufferSize, sumOf(buffers, 'bytes'), attributes);
    result.observe(observables.bufferUtilization, Math.max(0, ...fills), attributes);
    result.observe(observables.pendingRequests, sumOf(live, 'pendingRequests'), attributes);
    for (const { name, value } of live.flatMap(({ gauges = [] }) => gauges))
      result.observe(observables[name], value, attributes);

    for (const group of tally.groups.values()) {
      const states = group.live.length === 0 ? ['stopped'] : group.live.map(({ state }) => state);
      observeStates(observables.subscriptionState, group.attributes, SUBSCRIPTION_STATES, states);
      result.observe(observables.inFlight, sumOf(group.live, 'inFlight'), group.attributes);
      for (const total of TOTALS) result.observe(observables[total], group.totals[total], group.attributes);
    }
  }
}

function sumOf<K extends string>(items: readonly Record<K, number>[], key: K): number {
  return items.reduce((sum, item) => sum + item[key], 0);
}

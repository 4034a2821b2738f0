import { metrics, type MeterProvider } from '@opentelemetry/api';
import type { Readings } from '../core/instrumentation.js';
import { SCOPE, type Labels } from './attributes.js';
import { Gauges } from './gauges.js';
import { Instruments } from './instruments.js';

const PROVIDER_CHECK_MS = 1_000;

/** Keeps one connection's metrics on the current provider. Unlike a tracer, a meter from before the SDK stays mute. */
export class Metering {
  #bound: { readonly provider: MeterProvider; readonly instruments: Instruments } | undefined;
  #read: (() => Readings) | undefined;
  #unobserve: (() => void) | undefined;

  constructor(
    private readonly given: MeterProvider | undefined,
    private readonly labels: Labels,
  ) {}

  get instruments(): Instruments {
    const provider = this.given ?? metrics.getMeterProvider();
    return this.#bound?.provider === provider ? this.#bound.instruments : this.#bind(provider);
  }

  watch(read: () => Readings): () => void {
    this.#read = read;
    this.#bind(this.given ?? metrics.getMeterProvider());
    // Nothing tells of a registration, and a connection that is down has no message to notice it by.
    const timer = this.given ? undefined : setInterval(() => this.#check(), PROVIDER_CHECK_MS).unref();
    return () => {
      clearInterval(timer);
      this.#unobserve?.();
      this.#read = this.#unobserve = undefined;
    };
  }

  #check(): void {
    const provider = metrics.getMeterProvider();
    try {
      if (provider !== this.#bound?.provider) this.#bind(provider);
    } catch {
      // The next message meets the same fault, and then it is logged.
    }
  }

  #bind(provider: MeterProvider): Instruments {
    const instruments = new Instruments(provider.getMeter(SCOPE));
    this.#unobserve?.();
    this.#unobserve = this.#read && Gauges.of(provider).add({ labels: this.labels, read: this.#read });
    this.#bound = { provider, instruments };
    return instruments;
  }
}

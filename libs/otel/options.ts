import type { MeterProvider, TextMapPropagator, TracerProvider } from '@opentelemetry/api';
import { implementing } from '../core/implementing.js';
import { boolean, object, optional } from '../core/schema.js';

/** For `openTelemetry()`. */
export interface OpenTelemetryOptions {
  /** Default: the global one, whenever it is registered. */
  tracerProvider?: TracerProvider;
  /** Default: the global one, whenever it is registered. */
  meterProvider?: MeterProvider;
  /** Default: the global one. If there is none and `tracerProvider` is given, W3C Trace Context. */
  propagator?: TextMapPropagator;
  /** With false, a handler starts a trace of its own, which only links to the sender's. Default: true. */
  continueTraces?: boolean;
  /** Ask the broker at each collection how many messages are ready, retrying and parked. Default: false. */
  queueDepth?: boolean;
}

export const openTelemetryOptions = object<OpenTelemetryOptions>({
  tracerProvider: optional(implementing<TracerProvider>('getTracer')),
  meterProvider: optional(implementing<MeterProvider>('getMeter')),
  propagator: optional(implementing<TextMapPropagator>('inject', 'extract')),
  continueTraces: optional(boolean),
  queueDepth: optional(boolean),
});

import {
  createTraceState,
  isSpanContextValid,
  propagation,
  ROOT_CONTEXT,
  trace,
  type Context,
  type TextMapGetter,
  type TextMapPropagator,
} from '@opentelemetry/api';
import type { MessageInfo } from '../core/instrumentation.js';
import type { OpenTelemetryOptions } from './options.js';

type Headers = NonNullable<MessageInfo['headers']>;

/** W3C's limit on baggage, which is the largest of a context's headers. */
const MAX_HEADER_LENGTH = 8_192;
const TRACEPARENT = /^(?!ff)([\da-f]{2})-([\da-f]{32})-([\da-f]{16})-([\da-f]{2})(-.*)?$/;

const getter: TextMapGetter<Headers> = {
  keys: (headers) => Object.keys(headers),
  get(headers, name) {
    const value = headers[name];
    // Some clients send every header as bytes.
    if (ArrayBuffer.isView(value) && value.length <= MAX_HEADER_LENGTH) return new TextDecoder().decode(value);
    return typeof value === 'string' && value.length <= MAX_HEADER_LENGTH ? value : undefined;
  },
};

/** The API has no propagator of its own, and an SDK that isn't registered installs none. */
const traceContext: TextMapPropagator<unknown> = {
  fields: () => ['traceparent', 'tracestate'],
  inject(context, carrier, setter) {
    const span = trace.getSpanContext(context);
    if (span === undefined || !isSpanContextValid(span)) return;
    const flags = span.traceFlags.toString(16).padStart(2, '0');
    setter.set(carrier, 'traceparent', `00-${span.traceId}-${span.spanId}-${flags}`);
    const state = span.traceState?.serialize();
    if (state) setter.set(carrier, 'tracestate', state);
  },
  extract(context, carrier, reader) {
    const [, version, traceId, spanId, flags, more] =
      TRACEPARENT.exec(String(reader.get(carrier, 'traceparent'))) ?? [];
    if (version === undefined || (version === '00' && more !== undefined)) return context;
    const state = reader.get(carrier, 'tracestate');
    const traceState = typeof state === 'string' ? createTraceState(state) : undefined;
    const span = { traceId, spanId, traceFlags: parseInt(flags, 16), traceState, isRemote: true };
    return isSpanContextValid(span) ? trace.setSpanContext(context, span) : context;
  },
};

/** Carries a context in a message's headers. */
export class Propagation {
  constructor(private readonly options: OpenTelemetryOptions) {}

  /** What the headers say and no more: the context in which a message arrives is never its own. */
  read(headers: Headers | undefined): Context {
    return headers === undefined ? ROOT_CONTEXT : this.#propagator.extract(ROOT_CONTEXT, headers, getter);
  }

  write(context: Context): Record<string, string> | undefined {
    let headers: Record<string, string> | undefined;
    this.#propagator.inject(context, undefined, { set: (_, name, value) => void ((headers ??= {})[name] = value) });
    return headers;
  }

  get #propagator(): TextMapPropagator {
    const { propagator, tracerProvider } = this.options;
    return propagator ?? (tracerProvider && propagation.fields().length === 0 ? traceContext : propagation);
  }
}

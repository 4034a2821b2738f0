/** The real SDK, exporting to memory. */
import { context, metrics, propagation, trace, type Attributes, type Span } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { InMemorySpanExporter, SimpleSpanProcessor, type ReadableSpan } from '@opentelemetry/sdk-trace-base';
import { NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { openTelemetry, type OpenTelemetryOptions } from 'nestjs-amqp-kit/otel';
import { NO_RETRIES } from '../support/app.js';
import { until } from '../support/wait.js';

class Reader extends MetricReader {
  protected async onShutdown() {}
  protected async onForceFlush() {}
}

afterEach(() => [trace, metrics, propagation, context].forEach((api) => api.disable()));

export function createSdk() {
  const exporter = new InMemorySpanExporter();
  const tracerProvider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  const reader = new Reader();
  const meterProvider = new MeterProvider({ readers: [reader] });
  const all = () => exporter.getFinishedSpans();
  const named = (name: string) => all().filter((span) => span.name === name);

  const collect = async () => {
    const { resourceMetrics, errors } = await reader.collect();
    expect(errors).toEqual([]);
    return resourceMetrics.scopeMetrics.flatMap((scope) => scope.metrics);
  };
  const points = async (name: string, having: Attributes = {}): Promise<{ attributes: Attributes; value: any }[]> =>
    (await collect())
      .filter(({ descriptor }) => descriptor.name === name)
      .flatMap(({ dataPoints }) => dataPoints as any[])
      .filter(({ attributes }) => Object.entries(having).every(([key, value]) => attributes[key] === value));

  return {
    providers: { tracerProvider, meterProvider },
    all,
    collect,
    points,
    register() {
      tracerProvider.register();
      metrics.setGlobalMeterProvider(meterProvider);
      return this;
    },
    /** The finished spans of that name, once there are at least `count`. */
    spans: (name: string, count = 1) =>
      until(() => named(name).length >= count && named(name), `${count} of '${name}'`),
    /** The sum over the matching points; for a histogram, of their counts. `undefined` if there are none. */
    async value(name: string, having?: Attributes): Promise<number | undefined> {
      const found = await points(name, having);
      return found.length === 0 ? undefined : found.reduce((sum, { value }) => sum + (value.count ?? value), 0);
    },
  };
}

export const registerSdk = () => createSdk().register();

/** Options for `forRoot`. */
export function traced(options?: OpenTelemetryOptions) {
  return { ...NO_RETRIES, instrumentation: openTelemetry(options) };
}

/** Runs `work` in a span of the app's own, and resolves with that. */
export function inSpan(name: string, work: () => unknown): Promise<Span> {
  return trace.getTracer('app').startActiveSpan(name, async (span) => {
    await work();
    span.end();
    return span;
  });
}

export const idOf = (span: Pick<Span, 'spanContext'>) => span.spanContext().spanId;
export const traceOf = (span: Pick<Span, 'spanContext'>) => span.spanContext().traceId;
export const parentOf = (span: ReadableSpan) => span.parentSpanContext?.spanId;
export const linksOf = (span: ReadableSpan) => span.links.map((link) => link.context.spanId);
export const activeId = () => trace.getActiveSpan()?.spanContext().spanId;

export const FOREIGN = { traceId: '4bf92f3577b34da6a3ce929d0e0e4736', spanId: '00f067aa0ba902b7' };
export const FOREIGN_PARENT = `00-${FOREIGN.traceId}-${FOREIGN.spanId}-01`;

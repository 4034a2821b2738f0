import assert from 'node:assert/strict';
import type { TextMapPropagator } from '@opentelemetry/api';
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import type { Instrumentation } from 'nestjs-amqp-kit';
import { openTelemetry, type OpenTelemetryOptions } from 'nestjs-amqp-kit/otel';
import { equal, filled, until } from '../support/expect.js';
import { scenario } from '../support/scene.js';

class Reader extends MetricReader {
  protected async onShutdown() {}
  protected async onForceFlush() {}
}

scenario('a message leaves spans and metrics', async (scene) => {
  const queue = scene.name();
  const [spans, reader] = [new InMemorySpanExporter(), new Reader()];
  const propagator: TextMapPropagator = {
    inject: (_context, carrier, setter) => setter.set(carrier, 'trace', 'injected'),
    extract: (context) => context,
    fields: () => ['trace'],
  };
  const options: OpenTelemetryOptions = {
    tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }),
    meterProvider: new MeterProvider({ readers: [reader] }),
    propagator,
    continueTraces: false,
  };
  const instrumentation: Instrumentation = openTelemetry(options);
  assert.match(instrumentation.library, /opentelemetry/i);
  const { connection, publisher } = await scene.boot({ instrumentation });
  const traces: unknown[] = [];
  await connection.subscribe({ queue, retry: false, deadLetter: false }, (_, { headers }) =>
    traces.push(headers.trace),
  );
  await publisher.sendToQueue(queue, 1);

  equal(await filled(1, traces), ['injected']);
  for (const name of [`send ${queue}`, `process ${queue}`]) {
    await until(() => spans.getFinishedSpans().some((span) => span.name === name), name);
  }
  const { scopeMetrics } = (await reader.collect()).resourceMetrics;
  const names = scopeMetrics.flatMap(({ metrics }) => metrics.map(({ descriptor }) => descriptor.name));
  assert.ok(names.includes('messaging.client.sent.messages'), names.join());
});

import { backlogOf } from '../fixtures.mjs';
import { consuming } from './traffic.mjs';

/** Consumes under an OpenTelemetry SDK that samples every span, and whose exporter only counts them. */
export const consumingTraced = { ...consuming, workload: consumeTraced };

async function consumeTraced(open, job) {
  const { BatchSpanProcessor, NodeTracerProvider } = await import('@opentelemetry/sdk-trace-node');
  let exported = 0;
  const exporter = {
    export(spans, done) {
      exported += spans.length;
      done({ code: 0 });
    },
    shutdown: async () => undefined,
  };
  const spanProcessors = [new BatchSpanProcessor(exporter, { maxQueueSize: backlogOf(job) })];
  const provider = new NodeTracerProvider({ spanProcessors });
  provider.register();
  const figures = await consuming.workload(open, job);
  await provider.shutdown();
  if (exported < backlogOf(job)) throw new Error(`${backlogOf(job)} messages made only ${exported} spans.`);
  return figures;
}

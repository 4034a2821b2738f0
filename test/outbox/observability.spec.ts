import { idOf, inSpan, registerSdk, traced, traceOf } from '../otel/scene.js';
import { describeDatabase } from '../support/database.js';
import { until } from '../support/wait.js';
import { startInbox, startOutbox } from './scene.js';

describeDatabase('an instrumented outbox', () => {
  it('carries the trace from the request through the table to a consumer, by way of another relay', async () => {
    const sdk = registerSdk();
    const writer = await startOutbox({ root: traced(), relay: { enabled: false } });
    const request = await inSpan('POST /orders', () => writer.send(1, {}, 'in'));
    await startInbox({}, () => undefined, { root: traced(), schema: writer.schema });
    await until(() => sdk.all().length === 3, 'three spans');
    const [send, , process] = sdk.all();
    expect(sdk.all().map(traceOf)).toEqual(Array(3).fill(traceOf(request)));
    expect([send, process].map((span) => span.parentSpanContext?.spanId)).toEqual([idOf(request), idOf(send)]);
  });

  it('reports its backlog as gauges', async () => {
    const sdk = registerSdk();
    const writer = await startOutbox({ relay: { enabled: false } });
    for (const delayMs of [0, 0, 60_000]) await writer.send(1, { delayMs });
    await startOutbox({ root: traced(), schema: writer.schema, relay: { enabled: false } });
    const read = (name: string) => sdk.value(`amqp_kit.outbox.${name}`);
    await until(() => read('oldest_pending_age'), 'the gauges');
    expect(await Promise.all(['pending', 'scheduled', 'failed'].map(read))).toEqual([2, 1, 0]);
  });
});

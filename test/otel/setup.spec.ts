import { trace } from '@opentelemetry/api';
import { AmqpRpc } from 'nestjs-amqp-kit';
import { openTelemetry } from 'nestjs-amqp-kit/otel';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { alwaysFails, jobsProvider, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { createSdk, FOREIGN, FOREIGN_PARENT, idOf, parentOf, registerSdk, traced, traceOf } from './scene.js';

describe('openTelemetry()', () => {
  it.each([
    [{ tracerProvider: {} }, 'tracerProvider must be an object with getTracer()'],
    [{ meterprovider: {} }, 'meterProvider'],
  ])('refuses %j', (options: any, problem) => {
    expect(() => openTelemetry(options)).toThrow(problem);
  });

  it('must be called', async () => {
    await expect(startApp({ instrumentation: openTelemetry as any })).rejects.toThrow('instrumentation must be');
  });
});

describeBroker('the SDK', () => {
  it('may be missing, and be registered once the app runs', async () => {
    const queue = uniqueName('late');
    const { publisher, calls, reaches } = await startJobs({ queue }, undefined, traced());
    await publisher.sendToQueue(queue, 1);
    await reaches('handled', 1);
    expect(calls[0].context.headers).toEqual({});

    const sdk = registerSdk();
    await until(
      () => sdk.value('amqp_kit.connection.state', { 'amqp_kit.state': 'ready' }),
      'the state, with no traffic',
    );
    await publisher.sendToQueue(queue, 2);

    const [[send], [process]] = await Promise.all([sdk.spans(`send ${queue}`), sdk.spans(`process ${queue}`)]);
    expect(parentOf(process)).toBe(idOf(send));
    expect(await sdk.value('messaging.client.sent.messages')).toBe(1);
    expect(await sdk.value('amqp_kit.messages.handled')).toBe(2);
  });

  it('may be passed in, with nothing registered', async () => {
    const sdk = createSdk();
    const queue = uniqueName('passed');
    class Echo {
      @AmqpRpc({ queue })
      echo() {
        return trace.getActiveSpan() === undefined;
      }
    }
    const { rpc } = await startApp(traced(sdk.providers), { providers: [Echo] });

    await rpc.request('', queue, 1);
    const [[request], [process], [reply]] = await Promise.all(
      [`request ${queue}`, `process ${queue}`, 'reply'].map((name) => sdk.spans(name)),
    );
    expect([process, reply].map(parentOf)).toEqual([request, process].map(idOf));
    expect(await sdk.value('messaging.process.duration')).toBe(1);

    await rpc.request('', queue, 1, { headers: { traceparent: FOREIGN_PARENT, tracestate: 'vendor=1' } });
    const [, second] = await sdk.spans('reply', 2);
    expect([traceOf(second), second.spanContext().traceState?.get('vendor')]).toEqual([FOREIGN.traceId, '1']);
  });

  it('may use a propagator of its own', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('propagator');
    const propagator = {
      fields: () => ['span'],
      inject: (context, carrier, setter) => setter.set(carrier, 'span', JSON.stringify(trace.getSpanContext(context))),
      extract: (context, carrier, getter) => trace.setSpanContext(context, JSON.parse(getter.get(carrier, 'span'))),
    };
    const { publisher, calls } = await startJobs({ queue }, undefined, traced({ propagator }));

    await publisher.sendToQueue(queue, 1);

    const [[send], [process]] = await Promise.all([sdk.spans(`send ${queue}`), sdk.spans(`process ${queue}`)]);
    expect(parentOf(process)).toBe(idOf(send));
    expect(Object.keys(calls[0].context.headers)).toEqual(['span']);
  });
});

describeBroker('a broken instrumentation', () => {
  const broken = (): never => {
    throw new Error('broken hook');
  };
  const everyHook = (hook: (work: any) => unknown) => {
    const operation = { run: hook, setPattern: broken, end: broken };
    return { attach: () => ({ watch: () => broken, detach: hook, send: () => operation, process: () => operation }) };
  };

  it.each<[string, any]>([
    ["can't attach", { attach: broken }],
    ["can't start anything", { attach: () => ({ watch: broken, detach: broken, send: broken, process: broken }) }],
    ['throws before the work', everyHook(broken)],
    ['throws after the work', everyHook((work) => (work(), broken()))],
    ['forgets the work', everyHook(() => undefined)],
    ['repeats the work', everyHook((work) => (work(), work()))],
    ['rejects', everyHook(async () => broken())],
    ['has a tracer that throws', openTelemetry({ tracerProvider: { getTracer: broken } })],
    ['has a meter that throws', openTelemetry({ meterProvider: { getMeter: broken } })],
  ])('that %s is logged, and harms no message', async (_, instrumentation) => {
    const [queue, requests] = [uniqueName('events'), uniqueName('requests')];
    const seen: unknown[] = [];
    class Echo {
      @AmqpRpc({ queue: requests })
      echo(payload: unknown) {
        return payload;
      }
    }
    const Jobs = jobsProvider({ queue }, (payload) => seen.push(payload) === 2 && alwaysFails());
    const { app, publisher, rpc, connection, logs } = await startApp(
      { ...NO_RETRIES, instrumentation },
      { providers: [Jobs, Echo] },
    );
    const counts = () => connection.stats().subscriptions['Jobs.run'];

    await publisher.sendToQueue(queue, 1);
    await publisher.sendToQueue(queue, 2);
    expect(await rpc.request('', requests, 3)).toBe(3);
    await expect(publisher.sendToQueue(uniqueName('missing'), 4)).rejects.toMatchObject({ code: 'UNROUTABLE' });

    await until(() => counts().parked === 1, 'the failure to be parked');
    expect([seen, counts().handled, counts().inFlight]).toEqual([[1, 2], 1, 0]);
    expect(logs.map(({ message }) => message)).toContainEqual(expect.stringContaining('The instrumentation failed'));
    await app.close();
  });
});

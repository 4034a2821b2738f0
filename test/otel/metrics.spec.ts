import { PrometheusExporter, PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { MeterProvider } from '@opentelemetry/sdk-metrics';
import * as conventions from '@opentelemetry/semantic-conventions/incubating';
import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { alwaysFails, latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { registerSdk, traced } from './scene.js';

describeBroker('the metrics', () => {
  it.each([
    [true, [2, 0, 0, 1]],
    [undefined, [undefined, undefined, undefined, undefined]],
  ])(`have the broker's counts for each queue, with queueDepth: %s`, async (queueDepth, expected) => {
    const sdk = registerSdk();
    const queue = uniqueName('billing');
    const { publisher, connection, reaches } = await startJobs({ queue }, alwaysFails, traced({ queueDepth }));
    await publisher.sendToQueue(queue, 0);
    await reaches('parked', 1);
    await connection.subscription('Jobs.run').pause();
    for (const id of [1, 2]) await publisher.sendToQueue(queue, id);

    const read = (name: string) => sdk.value(`amqp_kit.queue.${name}`, { 'messaging.destination.name': queue });

    expect(await Promise.all(['ready', 'consumers', 'retrying', 'parked'].map(read))).toEqual(expected);
  });

  it('count what became of messages, by handler and never by routing key', async () => {
    const sdk = registerSdk();
    const [exchange, queue] = [uniqueName('orders'), uniqueName('billing')];
    const slow = latch();
    const { publisher, reaches } = await startJobs(
      { exchange, queue, retry: { delaysMs: [1, 1], inPlace: true } },
      (payload) => (payload === 0 ? alwaysFails() : payload === 1 && slow.opened),
      traced(),
    );
    const handler = { 'amqp_kit.handler': 'Jobs.run', 'messaging.destination.name': queue };
    const counts = () =>
      Promise.all(
        ['in_flight', 'handled', 'retried', 'parked', 'discarded'].map((count) =>
          sdk.value(`amqp_kit.messages.${count}`, handler),
        ),
      );
    expect(await counts()).toEqual([0, 0, 0, 0, 0]);

    for (const id of range(5)) await publisher.publish(exchange, `order.${id}`, id);
    await Promise.all([reaches('parked', 1), reaches('handled', 3)]);
    const whileSlow = await counts();
    slow.open();

    expect(whileSlow).toEqual([1, 3, 2, 1, 0]);
    await sdk.spans(`process ${queue}`, 7);
    const sent = { 'messaging.destination.name': exchange, 'messaging.operation.name': 'send' };
    expect((await sdk.points('messaging.client.sent.messages', sent)).map(({ value }) => value)).toEqual([5]);
    expect(await sdk.value('messaging.client.operation.duration', sent)).toBe(5);
    expect(await sdk.value('messaging.client.consumed.messages', handler)).toBe(5);
    expect(await sdk.value('messaging.process.duration', { ...handler, 'error.type': 'Error' })).toBe(3);
    expect(JSON.stringify(await sdk.collect())).not.toContain('order.0');
  });

  it('follow an outage', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('outage');
    const proxy = await FaultProxy.start(brokerUrl);
    const root = { ...traced(), url: proxy.url, publishBuffer: { maxMessages: 4 } };
    const { app, publisher, connection, becomes } = await startJobs({ queue }, undefined, root);
    const stateOf = async (what: string) =>
      (await sdk.points(`amqp_kit.${what}.state`))
        .filter(({ value }) => value !== 0)
        .map(({ attributes, value }) => [attributes['amqp_kit.state'], value]);
    const states = async () => [...(await stateOf('connection')), ...(await stateOf('subscription'))].flat();
    const buffer = () =>
      Promise.all(['messages', 'size', 'utilization'].map((of) => sdk.value(`amqp_kit.buffer.${of}`)));
    try {
      expect(await states()).toEqual(['ready', 1, 'consuming', 1]);

      proxy.refuse();
      proxy.cut();
      await until(() => connection.subscription('Jobs.run').state === 'recovering', 'the loss');
      const waiting = publisher.sendToQueue(queue, Buffer.alloc(1_000));
      expect(await states()).toEqual(['recovering', 1, 'recovering', 1]);
      expect(await buffer()).toEqual([1, connection.stats().buffer.bytes, 0.25]);

      proxy.accept();
      await waiting;
      await becomes('ready');
      expect(await states()).toEqual(['ready', 1, 'consuming', 1]);
      expect(await buffer()).toEqual([0, 0, 0]);
      expect(await sdk.value('amqp_kit.connection.reconnects')).toBe(2);
    } finally {
      await app.close();
      await proxy.close();
    }
  });

  it('stop saying that a closed connection is ready, or that a cancelled subscription consumes', async () => {
    const sdk = registerSdk();
    const { app, connection } = await startApp(traced());
    const subscription = await connection.subscribe({ queue: { temporary: true } }, () => undefined);
    const consuming = () => sdk.value('amqp_kit.subscription.state', { 'amqp_kit.state': 'consuming' });
    const ready = () => sdk.value('amqp_kit.connection.state', { 'amqp_kit.state': 'ready' });
    expect([await consuming(), await ready()]).toEqual([1, 1]);

    await subscription.cancel();
    expect(await consuming()).toBe(0);
    await app.close();
    expect(await ready()).toBe(0);
    expect(await sdk.value('amqp_kit.connection.state', { 'amqp_kit.state': 'closed' })).toBe(1);
  });

  it('add up connections of one name, and keep the counts of one that closes', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('twins');
    const [first, second] = [
      await startJobs({ queue }, undefined, traced()),
      await startJobs({ queue }, undefined, traced()),
    ];
    const figures = () =>
      Promise.all([
        sdk.value('amqp_kit.connection.state', { 'amqp_kit.state': 'ready' }),
        sdk.value('amqp_kit.messages.handled'),
      ]);
    const handle = async (total: number) => {
      await Promise.all(range(4).map((n) => second.publisher.sendToQueue(queue, n)));
      await until(() => first.counts().handled + second.counts().handled === total, 'the messages');
    };

    await handle(4);
    expect(await figures()).toEqual([2, 4]);
    await handle(8);
    await first.app.close();
    expect(await figures()).toEqual([1, 8]);
  });

  it('take no generated queue names, and only so many others', async () => {
    const sdk = registerSdk();
    const { publisher } = await startApp(traced());
    const prefix = uniqueName('many');
    const generated = ['amq.gen-JzTY20BRgKO-HjmUJj0wLg', 'spring.gen-JzTY20BRgKO-HjmUJj0wLg', `reply.${randomUUID()}`];
    const names = [...generated, ...range(520).map((index) => `${prefix}.${index}`)];

    await Promise.all(names.map((name) => publisher.sendToQueue(name, 1, { mandatory: false })));

    const sent = 'messaging.client.sent.messages';
    expect(await sdk.points(sent)).toHaveLength(502);
    expect(await sdk.value(sent, { 'messaging.destination.anonymous': true })).toBe(3);
    expect(await sdk.value(sent, { 'messaging.destination.name': '_OTHER' })).toBe(20);
    expect(await sdk.spans('send')).toHaveLength(23);
  });

  it("have only the conventions' names, or ones under amqp_kit", async () => {
    const sdk = registerSdk();
    const queue = uniqueName('names');
    const { publisher } = await startJobs({ queue, batch: { size: 1, waitMs: 1 } }, alwaysFails, traced());
    await publisher.sendToQueue(queue, 1, { correlationId: 'c' });
    await sdk.spans(`process ${queue}`);

    const collected = await sdk.collect();
    const holders = [...sdk.all(), ...collected.flatMap(({ dataPoints }) => dataPoints as any[])];
    const names = [
      ...collected.map(({ descriptor }) => descriptor.name),
      ...holders.flatMap(({ attributes }) => Object.keys(attributes)),
    ];
    const known = new Set(Object.values(conventions));
    expect(collected).toHaveLength(16);
    expect(names.filter((name) => !known.has(name) && !name.startsWith('amqp_kit.'))).toEqual([]);
  });

  it('reach Prometheus under the names that the manual gives', async () => {
    const exporter = new PrometheusExporter({ preventServerStart: true });
    const queue = uniqueName('prometheus');
    const meterProvider = new MeterProvider({ readers: [exporter] });
    const { publisher, reaches } = await startJobs({ queue }, alwaysFails, traced({ meterProvider, queueDepth: true }));
    await publisher.sendToQueue(queue, 1);
    await reaches('parked', 1);

    const page = new PrometheusSerializer().serialize((await exporter.collect()).resourceMetrics);

    expect(page).toMatch(/^amqp_kit_messages_parked_total\{.*amqp_kit_handler="Jobs.run".*\} 1$/m);
    const manual = readFileSync(join(__dirname, '../../docs/alerts-and-scaling.md'), 'utf8');
    const promised = manual.match(/\b(amqp_kit|messaging)_\w+/g) ?? [];
    expect(promised.length).toBeGreaterThan(5);
    expect(promised.filter((name) => !new RegExp(`\\b${name}[{=]`).test(page))).toEqual([]);
  });
});

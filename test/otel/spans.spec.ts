import { BadRequestException, UseGuards, UseInterceptors, UsePipes } from '@nestjs/common';
import { SpanStatusCode } from '@opentelemetry/api';
import { AmqpSubscribe, defineMessage, typed, type AmqpContext } from 'nestjs-amqp-kit';
import { z } from 'zod';
import { NO_RETRIES, startApp } from '../support/app.js';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { FaultProxy } from '../support/fault-proxy.js';
import { latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import {
  activeId,
  createSdk,
  FOREIGN,
  FOREIGN_PARENT,
  idOf,
  inSpan,
  linksOf,
  parentOf,
  registerSdk,
  traced,
  traceOf,
} from './scene.js';

class OutOfStock extends Error {}

describeBroker('a send span', () => {
  it('names the exchange, and keeps the key and the ids in its attributes', async () => {
    const sdk = registerSdk();
    const [exchange, queue] = [uniqueName('orders'), uniqueName('billing')];
    const { publisher, calls } = await startJobs({ exchange, queue }, undefined, traced());
    const headers = Object.freeze({ mine: 1 });

    await publisher.publish(exchange, 'order.7', 1, { messageId: 'm', correlationId: 'c', headers });

    const [[send], [process]] = await Promise.all([sdk.spans(`send ${exchange}`), sdk.spans(`process ${queue}`)]);
    const shared = {
      'messaging.system': 'rabbitmq',
      'messaging.system.name': 'rabbitmq',
      'server.address': new URL(brokerUrl).hostname,
      'server.port': Number(new URL(brokerUrl).port || 5672),
      'amqp_kit.connection': 'default',
      'messaging.rabbitmq.destination.routing_key': 'order.7',
      'messaging.message.id': 'm',
      'messaging.message.conversation_id': 'c',
    };
    expect(send.attributes).toEqual({
      ...shared,
      'messaging.operation.name': 'send',
      'messaging.operation.type': 'send',
      'messaging.destination.name': `${exchange}:order.7`,
      'messaging.destination.template': exchange,
    });
    expect(process.attributes).toEqual({
      ...shared,
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
      'messaging.destination.name': `${exchange}:order.7:${queue}`,
      'messaging.destination.template': queue,
      'amqp_kit.handler': 'Jobs.run',
      'amqp_kit.attempt': 1,
    });
    expect(linksOf(process)).toEqual([idOf(send)]);
    expect(calls[0].context.headers).toEqual({ mine: 1, traceparent: `00-${traceOf(send)}-${idOf(send)}-01` });
  });

  it('lasts through an outage until the confirm', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('outage');
    const proxy = await FaultProxy.start(brokerUrl);
    const { app, publisher, becomes } = await startJobs({ queue }, undefined, { ...traced(), url: proxy.url });
    try {
      proxy.refuse();
      proxy.cut();
      await becomes('recovering');
      const confirmed = publisher.sendToQueue(queue, 1);
      const refused = proxy.refused;
      await until(() => proxy.refused > refused, 'another attempt to connect');
      expect(sdk.all()).toEqual([]);

      proxy.accept();
      await confirmed;
      expect((await sdk.spans(`send ${queue}`)).map(({ status }) => status.code)).toEqual([SpanStatusCode.UNSET]);
    } finally {
      await app.close();
      await proxy.close();
    }
  });

  it.each([
    ['UNROUTABLE', '', 1, undefined],
    ['NOT_FOUND', 'missing', 1, undefined],
    ['INVALID_MESSAGE', '', 1, { priority: 'high' }],
    ['NOT_SENT', '', 1, { signal: AbortSignal.abort() }],
  ])('ends with the error type %s', async (code, prefix, payload, options: any) => {
    const sdk = registerSdk();
    const { publisher } = await startApp(traced());

    const published = publisher.publish(prefix && uniqueName(prefix), uniqueName('nowhere'), payload, options);
    const error = await published.catch((thrown) => thrown);

    expect(error.code).toBe(code);
    expect(sdk.all().map(({ status, attributes }) => [status, attributes['error.type']])).toEqual([
      [{ code: SpanStatusCode.ERROR, message: error.message }, code],
    ]);
    expect(await sdk.value('messaging.client.sent.messages', { 'error.type': code })).toBe(1);
  });

  it("leaves the app's own traceparent on the message, and links to it", async () => {
    const sdk = registerSdk();
    const queue = uniqueName('outbox');
    const { publisher } = await startJobs({ queue }, undefined, traced());
    const send = () => publisher.sendToQueue(queue, 1, { headers: { traceparent: FOREIGN_PARENT } });

    const relay = await inSpan('relay', send);
    await send();

    expect((await sdk.spans(`send ${queue}`, 2)).map((span) => [parentOf(span), linksOf(span)])).toEqual([
      [idOf(relay), [FOREIGN.spanId]],
      [FOREIGN.spanId, [FOREIGN.spanId]],
    ]);
    expect((await sdk.spans(`process ${queue}`, 2)).map(parentOf)).toEqual([FOREIGN.spanId, FOREIGN.spanId]);
  });

  it('stays in its own trace when it waits behind an asynchronous schema', async () => {
    const sdk = registerSdk();
    const exchange = uniqueName('contract');
    const { publisher } = await startJobs({ exchange, queue: uniqueName('behind') }, undefined, traced());
    const checked = latch();
    const schema = z.number().refine(() => checked.opened.then(() => true));

    const calls = [
      inSpan('first', () => publisher.publish(defineMessage({ exchange, routingKey: 'slow', schema }), 1)),
      inSpan('second', () => publisher.publish(exchange, 'plain', 2)),
    ];
    checked.open();

    const callers = (await Promise.all(calls)).map(idOf);
    const sends = await sdk.spans(`send ${exchange}`, 2);
    const byKey = sends.map((span) => [span.attributes['messaging.rabbitmq.destination.routing_key'], parentOf(span)]);
    expect(Object.fromEntries(byKey)).toEqual({ slow: callers[0], plain: callers[1] });
  });

  it("tells its subscribers in the publisher's context", async () => {
    registerSdk();
    const queue = uniqueName('subscribers');
    const { publisher } = await startJobs({ queue }, undefined, traced());
    const heard: Record<string, unknown> = {};
    const publish = (key: string) =>
      inSpan(key, () => {
        const note = () => (heard[key] = activeId());
        publisher.sendToQueue(key, 1).subscribe({ next: note, error: note });
      });
    const missing = uniqueName('missing');

    const [first, second] = await Promise.all([publish(queue), publish(missing)]);

    await until(() => Object.keys(heard).length === 2, 'both outcomes');
    expect(heard).toEqual({ [queue]: idOf(first), [missing]: idOf(second) });
  });
});

describeBroker('a process span', () => {
  it('is active in guards, interceptors, pipes and the handler, and is the parent of what that publishes', async () => {
    const sdk = registerSdk();
    const [queue, next] = [uniqueName('enhanced'), uniqueName('next')];
    const seen: unknown[] = [];
    const see = async <T>(result: T) => (await new Promise(setImmediate), seen.push(activeId()), result);
    class Jobs {
      @AmqpSubscribe({ queue })
      @UseGuards({ canActivate: () => see(true) })
      @UseInterceptors({ intercept: (_, handler) => see(handler).then(() => handler.handle()) })
      @UsePipes({ transform: see })
      async run() {
        await see(0);
        await publisher.sendToQueue(next, 1, { mandatory: false });
      }
    }
    const { publisher } = await startApp(traced(), { providers: [Jobs] });

    await publisher.sendToQueue(queue, 1);

    const [process] = await sdk.spans(`process ${queue}`);
    expect(seen).toEqual(range(4).map(() => idOf(process)));
    expect((await sdk.spans(`send ${next}`)).map(parentOf)).toEqual([idOf(process)]);
  });

  it.each<[string, string, (context: AmqpContext) => unknown]>([
    ['a rejection', 'OutOfStock', () => Promise.reject(new OutOfStock('none left'))],
    ['a thrown text', '_OTHER', () => Promise.reject('none left')],
    ['retry()', 'OutOfStock', (context) => context.retry(new OutOfStock('none left'))],
    ['deadLetter()', '_OTHER', (context) => context.deadLetter('none left')],
  ])('records %s', async (_, type, fail) => {
    const sdk = registerSdk();
    const queue = uniqueName('failing');
    const { publisher, reaches } = await startJobs({ queue }, (_, context) => fail(context), traced());

    await publisher.sendToQueue(queue, 1);
    await reaches('parked', 1);

    const [{ status, attributes, events }] = await sdk.spans(`process ${queue}`);
    expect([status, attributes['error.type']]).toEqual([{ code: SpanStatusCode.ERROR, message: 'none left' }, type]);
    expect(events.map((event) => event.attributes)).toEqual([
      {
        'exception.type': type,
        'exception.message': 'none left',
        'exception.stacktrace': type === '_OTHER' ? undefined : expect.stringContaining('spans.spec.ts'),
      },
    ]);
    expect(await sdk.value('messaging.process.duration', { 'error.type': type })).toBe(1);
  });

  it('says why a message could not be taken', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('judged');
    class Jobs {
      @AmqpSubscribe({ queue, concurrency: 1 })
      @UseGuards({ canActivate: (host) => host.switchToRpc().getData() !== 'stranger' })
      @UsePipes({ transform: () => Promise.reject(new BadRequestException(['id is missing'])) })
      run(_payload: unknown) {}
    }
    const { publisher } = await startApp(traced(), { providers: [Jobs] });

    await publisher.sendToQueue(queue, Buffer.from('{'), { contentType: 'application/json' });
    await publisher.sendToQueue(queue, 'stranger');
    await publisher.sendToQueue(queue, {});

    const spans = await sdk.spans(`process ${queue}`, 3);
    expect(spans.map(({ attributes }) => attributes['error.type'])).toEqual(['undecodable', 'refused', 'invalid']);
    expect(spans[2].status.message).toContain('id is missing');
  });

  it("quotes nothing of a body that isn't JSON", async () => {
    const sdk = registerSdk();
    const queue = uniqueName('broken');
    const { publisher, logs } = await startJobs({ queue }, undefined, traced());

    await publisher.sendToQueue(queue, Buffer.from('{"pin":hunter2}'), { contentType: 'application/json' });

    const [{ status, events }] = await sdk.spans(`process ${queue}`);
    expect(status.message).toContain('not valid JSON');
    expect(JSON.stringify([status, events, logs])).not.toContain('hunter2');
  });

  it.each([
    ['synchronous', z.number()],
    ['asynchronous', z.null().refine(async () => false)],
  ])('has a failed span for a publish that a %s schema refuses', async (_, schema) => {
    const sdk = registerSdk();
    const exchange = uniqueName('refused');
    const { publisher } = await startApp(traced());
    const contract = defineMessage({ exchange, routingKey: 'a', schema });
    await expect(publisher.publish(contract, null)).rejects.toMatchObject({ code: 'INVALID_MESSAGE' });
    expect(sdk.all().map(({ name, attributes }) => [name, attributes['error.type']])).toEqual([
      [`send ${exchange}`, 'INVALID_MESSAGE'],
    ]);
  });

  it("links a batch to each sender, and gives an item that is tried alone its sender's trace", async () => {
    const sdk = registerSdk();
    const queue = uniqueName('batch');
    const { publisher, reaches } = await startJobs(
      { queue, batch: { size: 3, waitMs: 60_000 } },
      (items) => items.includes(1) && Promise.reject(new OutOfStock('none left')),
      traced(),
    );

    for (const item of range(3)) await publisher.sendToQueue(queue, item, { messageId: `m${item}` });
    await reaches('parked', 1);

    const sends = (await sdk.spans(`send ${queue}`, 3)).map(idOf);
    const [batch, ...alone] = await sdk.spans(`process ${queue}`, 4);
    expect([parentOf(batch), linksOf(batch)]).toEqual([undefined, sends]);
    expect(batch.links.map(({ attributes }) => attributes?.['messaging.message.id'])).toEqual(['m0', 'm1', 'm2']);
    expect(batch.attributes).toMatchObject({ 'messaging.batch.message_count': 3, 'error.type': 'OutOfStock' });
    expect(alone.map(parentOf)).toEqual(sends);
    expect(alone.map(({ attributes }) => attributes['error.type'])).toEqual([undefined, 'OutOfStock', undefined]);
    expect(await sdk.value('messaging.client.consumed.messages')).toBe(3);
  });

  it('only links to the sender with continueTraces: false', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('linked');
    const { publisher } = await startJobs({ queue }, undefined, traced({ continueTraces: false }));

    await publisher.sendToQueue(queue, 1);

    const [[send], [process]] = await Promise.all([sdk.spans(`send ${queue}`), sdk.spans(`process ${queue}`)]);
    expect([parentOf(process), linksOf(process)]).toEqual([undefined, [idOf(send)]]);
  });

  it('takes nothing from the message before it, or from whoever connected', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('leak');
    const first = latch();
    const connecting = new Set<unknown>();
    const ordering: unknown[] = [];
    const credentials = () => {
      connecting.add(activeId());
      const { username, password } = new URL(brokerUrl);
      return { username: decodeURIComponent(username) || 'guest', password: decodeURIComponent(password) || 'guest' };
    };
    const orderBy = () => (ordering.push(activeId()), 'one line');
    await inSpan('boot', () => startJobs({ queue, orderBy }, () => first.opened, { ...traced(), credentials }));
    const { publisher } = await startApp();

    await publisher.sendToQueue(queue, 1, { headers: { traceparent: FOREIGN_PARENT } });
    await publisher.sendToQueue(queue, 2);
    await publisher.sendToQueue(queue, 3, { headers: { other: 1 } });
    await until(() => ordering.length === 3, 'three deliveries');
    first.open();

    const spans = await sdk.spans(`process ${queue}`, 3);
    expect(spans.map(parentOf)).toEqual([FOREIGN.spanId, undefined, undefined]);
    expect([...connecting, ...ordering]).toStrictEqual(range(4).map(() => undefined));
  });

  it.each(['registered', 'passed in'])('starts afresh after a bad traceparent, with an SDK that is %s', async (how) => {
    const sdk = how === 'registered' ? registerSdk() : createSdk();
    const queue = uniqueName('malformed');
    const { reaches, logs } = await startJobs({ queue }, undefined, traced(how === 'registered' ? {} : sdk.providers));
    const bad = [
      ...['', 'nonsense', `ff${FOREIGN_PARENT.slice(2)}`, `${FOREIGN_PARENT}-more`, 'x'.repeat(20_000)],
      `00-${'0'.repeat(32)}-${FOREIGN.spanId}-01`,
      ...[7, true, null, new Date(), { a: 1 }, [1], Buffer.from([0xff, 0]), typed('int64', 2n ** 60n)],
    ];
    const good = [FOREIGN_PARENT, Buffer.from(FOREIGN_PARENT), `01${FOREIGN_PARENT.slice(2)}-more`];
    const plain = await startApp(NO_RETRIES);

    for (const traceparent of [...bad, ...good]) {
      await plain.publisher.sendToQueue(queue, 1, { headers: { traceparent, tracestate: 5, baggage: { a: 1 } } });
    }

    await reaches('handled', bad.length + good.length);
    expect(sdk.all().map(parentOf)).toEqual([...bad.map(() => undefined), ...good.map(() => FOREIGN.spanId)]);
    expect([...logs, ...plain.logs].filter(({ level }) => level === 'error')).toEqual([]);
  });
});

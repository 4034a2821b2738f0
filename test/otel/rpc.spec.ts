import { Controller } from '@nestjs/common';
import { EventPattern, MessagePattern, RpcException } from '@nestjs/microservices';
import { SpanStatusCode } from '@opentelemetry/api';
import { AmqpRpc } from 'nestjs-amqp-kit';
import { openTelemetry } from 'nestjs-amqp-kit/otel';
import { firstValueFrom, lastValueFrom, map, Subject, toArray } from 'rxjs';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { newClient, startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { activeId, idOf, inSpan, parentOf, registerSdk, traced } from './scene.js';

async function startQuotes(handle: () => unknown) {
  const queue = uniqueName('quotes');
  class Quotes {
    @AmqpRpc({ queue })
    quote() {
      return handle();
    }
  }
  return { queue, rpc: (await startApp(traced(), { providers: [Quotes] })).rpc };
}

describeBroker('a traced request', () => {
  it("fails on both ends, and the error's reply stays in the trace", async () => {
    const sdk = registerSdk();
    const { queue, rpc } = await startQuotes(() => Promise.reject(new RpcException('no price')));

    await expect(rpc.request('', queue, 1)).rejects.toMatchObject({ code: 'RPC_REMOTE' });

    const [[request], [process], [reply]] = await Promise.all(
      [`request ${queue}`, `process ${queue}`, 'reply'].map((name) => sdk.spans(name)),
    );
    expect([request, process, reply].map(({ attributes }) => attributes['error.type'])).toEqual([
      'RPC_REMOTE',
      'RpcException',
      undefined,
    ]);
    expect(parentOf(reply)).toBe(idOf(process));
  });

  it.each([
    ['RPC_TIMEOUT', true, { timeoutMs: 50 }],
    ['UNROUTABLE', false, {}],
    ['INVALID_MESSAGE', false, { replyTo: 'mine' }],
  ])('ends with %s', async (code, exists, options) => {
    const sdk = registerSdk();
    const queue = uniqueName('unanswered');
    const { rpc } = await startApp({ ...traced(), topology: { queues: exists ? [queue] : [] } });

    await expect(rpc.request('', queue, 1, options)).rejects.toMatchObject({ code });

    expect(sdk.all().map(({ name, attributes }) => [name, attributes['error.type']])).toEqual([
      [`request ${queue}`, code],
    ]);
  });

  it("keeps a stream's replies in its trace, whoever emits them, and hears them in the caller's context", async () => {
    const sdk = registerSdk();
    const prices = new Subject<number>();
    const { queue, rpc } = await startQuotes(() => prices);
    let heard: unknown;

    const calling = inSpan('caller', async () => {
      heard = await lastValueFrom(rpc.requestStream('', queue, 1).pipe(map(activeId), toArray()));
    });
    await until(() => prices.observed, 'the handler');
    await inSpan('ticker', () => [prices.next(1), prices.next(2), prices.complete()]);
    const caller = await calling;

    const [process] = await sdk.spans(`process ${queue}`);
    expect((await sdk.spans('reply', 3)).map(parentOf)).toEqual([process, process, process].map(idOf));
    expect(heard).toEqual([idOf(caller), idOf(caller)]);
  });

  it('ends without an error when its caller unsubscribes', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('unanswered');
    const { rpc } = await startApp({ ...traced(), topology: { queues: [queue] } });

    rpc.requestStream('', queue, 1).subscribe().unsubscribe();

    expect(sdk.all().map(({ status }) => status.code)).toEqual([SpanStatusCode.UNSET]);
  });
});

describeBroker('the traced transport', () => {
  @Controller()
  class Cats {
    @MessagePattern('find')
    find() {
      return activeId();
    }

    @MessagePattern('lose')
    lose() {
      throw new RpcException('no such cat');
    }

    @EventPattern('born')
    born() {
      throw new RangeError('too many cats');
    }
  }

  async function start() {
    const sdk = registerSdk();
    const queue = uniqueName('cats');
    const options = { queue, retry: false, instrumentation: openTelemetry() };
    await startServer(options, { controllers: [Cats] });
    return { sdk, queue, client: newClient(options) };
  }

  it('carries a trace through send and its reply', async () => {
    const { sdk, queue, client } = await start();

    let heard: unknown;
    const caller = await inSpan('caller', async () => {
      heard = await firstValueFrom(client.send('find', 1).pipe(map((inHandler) => [inHandler, activeId()])));
    });

    const [[request], [process], [reply]] = await Promise.all(
      [`request ${queue}`, `process ${queue}`, 'reply'].map((name) => sdk.spans(name)),
    );
    expect([request, process, reply].map(parentOf)).toEqual([caller, request, process].map(idOf));
    expect(heard).toEqual([idOf(process), idOf(caller)]);
    expect(process.attributes['amqp_kit.pattern']).toBe('find');
    expect([request, process].map(({ attributes }) => attributes['amqp_kit.connection'])).toEqual([
      `AmqpClientProxy(${queue})`,
      `AmqpServer(${queue})`,
    ]);
  });

  it.each([
    ['lose', '_OTHER', 'no such cat'],
    ['unknown', 'unmatched', "No handler has the pattern 'unknown'"],
  ])("marks a failed request for '%s' on both ends", async (pattern, type, message) => {
    const { sdk, queue, client } = await start();

    await expect(firstValueFrom(client.send(pattern, 1))).rejects.toBeDefined();

    const [[request], [process]] = await Promise.all([sdk.spans(`request ${queue}`), sdk.spans(`process ${queue}`)]);
    expect(request.attributes['error.type']).toBe('RPC_REMOTE');
    expect([process.attributes['error.type'], process.status.message]).toEqual([type, message]);
  });

  it("carries a trace through emit, and records the handler's own error", async () => {
    const { sdk, queue, client } = await start();

    const caller = await inSpan('caller', () => client.emit('born', 1));

    const [[send], [process]] = await Promise.all([sdk.spans(`send ${queue}`), sdk.spans(`process ${queue}`)]);
    expect([send, process].map(parentOf)).toEqual([caller, send].map(idOf));
    expect(process.attributes).toMatchObject({ 'error.type': 'RangeError', 'amqp_kit.pattern': 'born' });
  });
});

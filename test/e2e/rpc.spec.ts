import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Injectable, NotFoundException, UseGuards, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { RpcException } from '@nestjs/microservices';
import { IsInt } from 'class-validator';
import { AmqpRpc, type AmqpContext, type Driver, type RpcOptions } from 'nestjs-amqp-kit';
import {
  concat,
  EMPTY,
  firstValueFrom,
  lastValueFrom,
  NEVER,
  Observable,
  of,
  range as count,
  take,
  throwError,
  toArray,
} from 'rxjs';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { brokerOptions, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

/** Starts an app whose one handler, `Server.answer`, serves a queue. */
async function serve(answer: (payload: any, context: AmqpContext) => unknown, options: RpcOptions = {}, root = {}) {
  const queue = uniqueName('rpc');
  const calls: unknown[] = [];
  @Injectable()
  class Server {
    @AmqpRpc({ queue, ...options })
    answer(payload: unknown, context: AmqpContext) {
      calls.push(payload);
      return answer(payload, context);
    }
  }
  const built = await startApp(root, { providers: [Server] });
  return Object.assign(built, {
    queue,
    calls,
    ask: (payload: unknown, given?) => built.rpc.request('', queue, payload, given),
    stream: (payload: unknown, given?) => built.rpc.requestStream('', queue, payload, given),
    counts: () => built.connection.stats().subscriptions['Server.answer'],
  });
}

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

const failureOf = (call: PromiseLike<unknown>): Promise<any> =>
  Promise.resolve(call).then(
    (value) => Promise.reject(new Error(`Expected a failure, got ${JSON.stringify(value)}`)),
    (error) => error,
  );

describeBroker('RPC', () => {
  const witness = useWitness();
  const proxy = useProxy();

  describe('replies', () => {
    it('carry every kind of value back unchanged', async () => {
      const { ask } = await serve((payload) => (payload === 'nothing' ? undefined : payload));
      for (const value of [0, '', false, null, 'text', [1], { a: { b: 1 } }, Buffer.from([0, 255]), Buffer.alloc(0)]) {
        expect(await ask(value)).toEqual(value);
      }
      expect(await ask('nothing')).toBeUndefined();
    });

    it('come through an exchange, with params and headers, from an async handler', async () => {
      const exchange = uniqueName('fleet');
      const { rpc } = await serve((_, { params, headers }) => Promise.resolve([params.id, headers.tenant]), {
        exchange,
        routingKey: 'truck.{id}.where',
      });
      expect(await rpc.request(exchange, 'truck.7.where', {}, { headers: { tenant: 'acme' } })).toEqual(['7', 'acme']);
    });

    it('are asked for once, however many subscribe and however late', async () => {
      const { ask, calls } = await serve(() => 'pong');
      const reply = ask('ping');
      await until(() => calls.length === 1, 'the request, with no subscriber');
      expect([await firstValueFrom(reply), await firstValueFrom(reply), await reply]).toEqual(['pong', 'pong', 'pong']);
      expect(calls).toEqual(['ping']);
    });

    it('reach each of 10,000 concurrent callers, and leave nothing behind', async () => {
      const { ask, connection, counts } = await serve((n) => n * 2, { prefetch: 500 });
      const calls: WeakRef<object>[] = [];
      const { signal } = new AbortController();
      // In a function of its own, since a suspended one keeps even its temporaries alive.
      const askAll = () =>
        Promise.all(
          range(10_000).map((n) => {
            const call = ask(n, { timeoutMs: 100_000, signal });
            calls.push(new WeakRef(call));
            return call;
          }),
        );
      const replies = await askAll();
      expect(replies).toEqual(range(10_000).map((n) => n * 2));
      await until(() => counts().handled === 10_000, 'every request to be acked');
      expect(connection.stats()).toMatchObject({
        pendingRequests: 0,
        subscriptions: { 'Server.answer': { inFlight: 0 } },
      });
      // Whatever still held a call's deadline, abort listener or message would hold its result too.
      await until(
        () => (collectGarbage(), calls.filter((call) => call.deref()).length === 0),
        'every call to be collected',
      );
      expect(signal.aborted).toBe(false);
    }, 120_000);

    it('come through an exclusive queue where the driver has no direct reply-to', async () => {
      const real = brokerOptions().driver ?? amqp091();
      const driver: Driver = {
        name: real.name,
        schemes: real.schemes,
        async connect(options, events) {
          const connection = await real.connect(options, events);
          const openSender = connection.openSender.bind(connection);
          return Object.assign(connection, { openSender: (sender) => openSender({ ...sender, onReply: undefined }) });
        },
      };
      const server = await serve((_, { properties }) => properties.replyTo);
      const { rpc, app } = await startApp({ driver });
      const replyTo = await rpc.request<string>('', server.queue, {});
      expect(replyTo).not.toContain('reply-to');
      expect([await rpc.request('', server.queue, {}), await witness.exists(replyTo)]).toEqual([replyTo, true]);
      await app.close();
      await until(async () => !(await witness.exists(replyTo)), 'the reply queue to go');
    });

    it('need no side queues', async () => {
      const { queue } = await serve(() => 1);
      expect([await witness.exists(`${queue}.dead`), await witness.exists(`${queue}.retry.1000`)]).toEqual([
        false,
        false,
      ]);
    });

    it('are not sent for a message that names no reply-to', async () => {
      const { publisher, queue, counts, logs } = await serve(() => 'unheard');
      await publisher.sendToQueue(queue, 1);
      await until(() => counts().handled === 1, 'the ack');
      expect(logs.filter(({ level }) => level !== 'log')).toEqual([]);
    });
  });

  describe('streams', () => {
    it('give every value, and run again for each subscription', async () => {
      const { stream, calls } = await serve((n) => count(0, n));
      const values = stream(1_000).pipe(toArray());
      expect(calls).toEqual([]);
      expect([await lastValueFrom(values), await lastValueFrom(values)]).toEqual([range(1_000), range(1_000)]);
      expect(calls).toHaveLength(2);
    });

    it('give a plain value as one, and an empty Observable as none', async () => {
      const { stream } = await serve((kind) => (kind === 'empty' ? EMPTY : null));
      expect(await lastValueFrom(stream('plain').pipe(toArray()))).toEqual([null]);
      expect(await lastValueFrom(stream('empty').pipe(toArray()))).toEqual([]);
    });

    it('give only the last value to a caller that asked for one', async () => {
      const { ask } = await serve(() => of(1, 2, 3));
      expect(await ask({})).toBe(3);
    });

    it('end with the error that follows their values', async () => {
      const { stream } = await serve(() =>
        concat(
          of(1, 2),
          throwError(() => new RpcException('dry')),
        ),
      );
      const seen: unknown[] = [];
      const error = await failureOf(stream({}).forEach((value) => seen.push(value)));
      expect([seen, error.code, error.remote]).toEqual([[1, 2], 'RPC_REMOTE', 'dry']);
    });

    it('are forgotten when the caller unsubscribes, and ended on the server by the drain', async () => {
      let ended = false;
      const endless = concat(of(1), new Observable(() => () => (ended = true)));
      const { stream, connection } = await serve(() => endless, {}, { shutdownTimeoutMs: 50 });
      expect(await lastValueFrom(stream({}).pipe(take(1)))).toBe(1);
      expect(connection.stats().pendingRequests).toBe(0);
      await connection.drain();
      expect(ended).toBe(true);
    });

    it('fail rather than repeat values when the server loses the request midway', async () => {
      const server = await serve(() => concat(of(1, 2), NEVER), {}, { url: proxy().url, shutdownTimeoutMs: 50 });
      const { rpc } = await startApp();
      const seen: unknown[] = [];
      const failure = failureOf(rpc.requestStream('', server.queue, {}).forEach((value) => seen.push(value)));
      await until(() => seen.length === 2, 'the first values');
      proxy().cut();
      expect([(await failure).code, seen]).toEqual(['CONNECTION_LOST', [1, 2]]);
    });

    it('time out when the next value is late', async () => {
      const { stream } = await serve(() => concat(of(1), NEVER), {}, { shutdownTimeoutMs: 50 });
      await lastValueFrom(stream({}).pipe(take(1)));
      expect(await failureOf(lastValueFrom(stream({}, { timeoutMs: 300 })))).toMatchObject({ code: 'RPC_TIMEOUT' });
    });

    it('fail rather than pass for whole when the server could not send every value', async () => {
      const { stream } = await serve(() => count(0, 100), {}, { publishBuffer: { maxMessages: 10 } });
      const error = await failureOf(lastValueFrom(stream({}, { timeoutMs: 10_000 })));
      expect(error.code).toBe('RPC_REMOTE');
    });
  });

  describe('errors', () => {
    it.each([
      [
        'an RpcException',
        new RpcException({ code: 'NO_TRUCK', message: 'no such truck' }),
        { code: 'NO_TRUCK', message: 'no such truck' },
      ],
      [
        'an HttpException',
        new NotFoundException('no such truck'),
        { statusCode: 404, error: 'Not Found', message: 'no such truck' },
      ],
    ])('send the content of %s, and the request runs once', async (_, thrown, remote) => {
      const { ask, calls, counts } = await serve(() => Promise.reject(thrown));
      const error = await failureOf(ask({}));
      expect(error).toMatchObject({
        code: 'RPC_REMOTE',
        retryable: false,
        message: expect.stringContaining('no such truck'),
      });
      expect(error.remote).toEqual(remote);
      await until(() => counts().discarded === 1, 'the ack');
      expect(calls).toHaveLength(1);
    });

    it('keep any other error on the server', async () => {
      const { ask, logs } = await serve(() => Promise.reject(new Error('postgres://app:hunter2@db is down')));
      const error = await failureOf(ask({}));
      expect(error.remote).toEqual({ message: 'Internal server error' });
      expect(error.message).not.toContain('postgres');
      expect(logs).toContainEqual(
        expect.objectContaining({ level: 'error', message: expect.stringContaining('Server.answer failed') }),
      );
    });

    it('tell the caller of a failed validation and of a refusing guard', async () => {
      const [checked, guarded] = [uniqueName('checked'), uniqueName('guarded')];
      class Query {
        @IsInt() id!: number;
      }
      @Injectable()
      class Server {
        @AmqpRpc({ queue: checked })
        find(query: Query) {
          return query.id;
        }

        @AmqpRpc({ queue: guarded })
        @UseGuards({ canActivate: () => false })
        secret() {
          return 'secret';
        }
      }
      const { rpc } = await startApp(
        {},
        { providers: [Server, { provide: APP_PIPE, useValue: new ValidationPipe() }] },
      );
      expect(await rpc.request('', checked, { id: 1 })).toBe(1);
      expect((await failureOf(rpc.request('', checked, { id: 'x' }))).remote).toMatchObject({
        statusCode: 400,
        message: ['id must be an integer number'],
      });
      expect((await failureOf(rpc.request('', guarded, {}))).remote).toMatchObject({ statusCode: 403 });
    });

    it('tell the caller of a request that is undecodable or matches no handler', async () => {
      const exchange = uniqueName('fleet');
      const { ask, rpc, queue, calls } = await serve(() => 1, { exchange, routingKey: 'known' });
      await witness.channel.bindQueue(queue, exchange, 'stale');
      expect((await failureOf(ask(Buffer.from('{'), { contentType: 'application/json' }))).message).toContain(
        `can't be decoded`,
      );
      expect((await failureOf(rpc.request(exchange, 'stale', {}))).message).toContain('No handler');
      expect(calls).toEqual([]);
    });

    it('answer with an error, once, when the result or the error cannot be encoded', async () => {
      const { ask, calls, counts } = await serve((what) =>
        what === 'result' ? { n: 1n } : Promise.reject(new RpcException({ n: 1n })),
      );
      expect((await failureOf(ask('result'))).remote).toEqual({ message: 'Internal server error' });
      expect((await failureOf(ask('error'))).remote).toEqual({ message: 'Internal server error' });
      await until(() => counts().discarded === 2, 'both acks');
      expect(calls).toEqual(['result', 'error']);
    });

    it('ack a request whose caller is gone', async () => {
      const { publisher, queue, calls, counts } = await serve(() => 1);
      await publisher.sendToQueue(queue, 'hello?', { replyTo: uniqueName('gone'), correlationId: '1' });
      await until(() => counts().handled === 1, 'the ack');
      expect([calls, await witness.count(queue)]).toEqual([['hello?'], 0]);
    });

    it('refuse at boot the options that a request has no use for', async () => {
      await expect(serve(() => 1, { retry: false } as RpcOptions)).rejects.toMatchObject({
        code: 'CONFIG_INVALID',
        message: expect.stringContaining('Server.answer: retry is not an option'),
      });
    });
  });

  describe('a caller', () => {
    it('fails at once, each time with its own code, when a request has nowhere to go or is invalid', async () => {
      const exchange = uniqueName('empty');
      const { rpc, ask, connection } = await serve(() => 'fine', {}, { topology: { exchanges: [exchange] } });
      const patient = { timeoutMs: 600_000 };
      const calls = [
        rpc.request(exchange, 'nobody', {}, patient),
        rpc.request('', uniqueName('missing'), {}, patient),
        rpc.request(uniqueName('missing'), 'key', {}, patient),
        ask(1n, patient),
        ask({}, { replyTo: 'mine' }),
        ask({}, { priority: 1_000 }),
      ];
      const codes = (await Promise.all(calls.map(failureOf))).map(({ code }) => code);
      expect(codes).toEqual([
        'UNROUTABLE',
        'UNROUTABLE',
        'NOT_FOUND',
        'INVALID_MESSAGE',
        'INVALID_MESSAGE',
        'INVALID_MESSAGE',
      ]);
      expect([await ask({}), connection.stats().pendingRequests]).toEqual(['fine', 0]);
    });

    it('times out, and its request leaves the queue', async () => {
      const queue = uniqueName('unserved');
      const { rpc } = await startApp({ topology: { queues: [queue] } });
      const call = failureOf(rpc.request('', queue, {}, { timeoutMs: 1_500 }));
      await witness.holds(queue, 1);
      expect(await call).toMatchObject({
        code: 'RPC_TIMEOUT',
        retryable: true,
        message: expect.stringContaining(queue),
      });
      await witness.holds(queue, 0);
    });

    it('can abort, and the late reply harms no other call', async () => {
      const slow = latch();
      const { ask, calls, connection } = await serve(
        (what) => (what === 'slow' ? slow.opened.then(() => 'late') : what),
        { concurrency: 1 },
      );
      const controller = new AbortController();
      const call = failureOf(ask('slow', { signal: controller.signal }));
      await until(() => calls.length === 1, 'the request');
      controller.abort(new Error('the user left'));
      expect(await call).toMatchObject({ code: 'OUTCOME_UNKNOWN', cause: { message: 'the user left' } });
      expect(await failureOf(ask('never', { signal: controller.signal }))).toMatchObject({ code: 'NOT_SENT' });

      const next = ask('next');
      slow.open();
      expect([await next, calls, connection.stats().pendingRequests]).toEqual(['next', ['slow', 'next'], 0]);
    });

    it('fails the calls in flight when its connection is cut, sends none again, and then works', async () => {
      const held = latch();
      const server = await serve((what) => (what === 'held' ? held.opened : what));
      const { rpc, connection } = await startApp({ url: proxy().url });
      const calls = range(5).map(() => failureOf(rpc.request('', server.queue, 'held', { timeoutMs: 600_000 })));
      await until(() => server.calls.length === 5, 'the requests');
      proxy().cut();
      expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(Array(5).fill('CONNECTION_LOST'));
      held.open();
      expect(await rpc.request('', server.queue, 'again')).toBe('again');
      expect([server.calls.length, connection.stats().pendingRequests]).toEqual([6, 0]);
    });

    it('holds a request while it is offline, and says so if the time runs out', async () => {
      const server = await serve((what) => what);
      const { rpc, connection } = await startApp({ url: proxy().url });
      proxy().refuse();
      proxy().cut();
      await until(() => connection.status === 'recovering', 'the outage');
      const patient = rpc.request('', server.queue, 'patient');
      const error = await failureOf(rpc.request('', server.queue, 'hasty', { timeoutMs: 20 }));
      expect(error).toMatchObject({ code: 'RPC_TIMEOUT', message: expect.stringContaining('could not be sent') });
      proxy().accept();
      expect([await patient, server.calls]).toEqual(['patient', ['patient']]);
    });

    it('gets CLOSED for what is unanswered at shutdown, and after it', async () => {
      const queue = uniqueName('unserved');
      const { app, rpc } = await startApp({ topology: { queues: [queue] } });
      const call = failureOf(rpc.request('', queue, {}, { timeoutMs: 600_000 }));
      await witness.holds(queue, 1);
      await app.close();
      expect([(await call).code, (await failureOf(rpc.request('', queue, {}))).code]).toEqual(['CLOSED', 'CLOSED']);
    });

    it('logs a failure that nothing observes', async () => {
      const { rpc, logs } = await startApp();
      rpc.request('', uniqueName('missing'), {}).subscribe();
      await until(
        () => logs.some(({ message }) => message.includes('A request failed, and nothing awaited it')),
        'the log line',
      );
    });
  });

  it("acks a request and says so when not even an error's reply can be encoded", async () => {
    const { ask, counts, logs } = await serve(() => 'too long', {}, { limits: { maxOutboundBodyBytes: 4 } });
    const abort = new AbortController();
    const call = failureOf(ask(1, { signal: abort.signal }));
    await until(() => counts().discarded === 1, 'the ack');
    expect(logs.map(({ message }) => message)).toContainEqual(expect.stringContaining("Server.answer couldn't reply"));
    abort.abort();
    await call;
  });

  it('answers what is running when the server drains', async () => {
    const slow = latch();
    const server = await serve(() => slow.opened.then(() => 'done'));
    const { rpc } = await startApp();
    const reply = rpc.request('', server.queue, {});
    await until(() => server.calls.length === 1, 'the request');
    const closed = server.app.close();
    await until(() => server.counts().state === 'stopped', 'the drain to begin');
    slow.open();
    await closed;
    expect([await reply, await witness.count(server.queue)]).toEqual(['done', 0]);
  });
});

import { createServer, type AddressInfo } from 'node:net';
import { Controller, Injectable, UseGuards, UsePipes } from '@nestjs/common';
import { EventPattern, MessagePattern, Payload } from '@nestjs/microservices';
import { AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { lastValueFrom, throwError } from 'rxjs';
import { registerSdk, traced } from '../otel/scene.js';
import { compileApp, NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { range, startJobs } from '../support/handlers.js';
import { HOSTILE_VALUES } from '../support/hostile.js';
import { newClient, startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { useWitness } from '../support/witness.js';

const ALL = range(HOSTILE_VALUES.length);

function raise(index: number): never {
  throw HOSTILE_VALUES[index]();
}

function fetchFailure(): Error {
  const cause = Object.assign(new Error('socket hang up'), { code: 'ECONNRESET', config: { token: 's3cret' } });
  return Object.assign(new TypeError('fetch failed', { cause }), { code: 'E_BANK' });
}

describeBroker("an error's code and causes", () => {
  const witness = useWitness();

  it('are logged, traced, parked and found, without the objects that a cause holds', async () => {
    const [sdk, queue] = [registerSdk(), uniqueName('jobs')];
    const options = { queue, retry: { delaysMs: retryDelays(10) } };
    const jobs = await startJobs(options, () => Promise.reject(fetchFailure()), traced());
    await witness.send('', queue, [1]);
    await jobs.reaches('parked', 1);

    const line = 'fetch failed [E_BANK]; caused by Error [ECONNRESET]: socket hang up';
    expect(jobs.logs.filter(({ message }) => message.includes(line)).map(({ level }) => level)).toEqual([
      'warn',
      'error',
    ]);
    expect(sdk.all()[0].events[0].attributes).toMatchObject({
      'exception.message': 'fetch failed',
      'exception.stacktrace': expect.stringMatching(/\nCaused by: Error \[ECONNRESET\]: socket hang up$/),
    });
    const letters = await jobs.deadLetters.list(queue);
    expect(letters).toMatchObject([
      { error: 'fetch failed', code: 'E_BANK', causes: ['Error [ECONNRESET]: socket hang up'] },
    ]);
    expect(JSON.stringify([letters, jobs.logs])).not.toContain('s3cret');
    const found = async (error: string | RegExp) => (await jobs.deadLetters.list(queue, { filter: { error } })).length;
    for (const error of ['E_BANK', 'ECONNRESET', /hang up$/, /^fetch failed$/]) expect(await found(error)).toBe(1);
    expect(await found('ETIMEDOUT')).toBe(0);
  });

  it('say why a real fetch failed, and leave the message when it is replayed', async () => {
    const server = createServer((socket) => socket.once('data', () => socket.resetAndDestroy()));
    await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
    const [queue, { port }] = [uniqueName('jobs'), server.address() as AddressInfo];
    const jobs = await startJobs(
      { queue },
      () => jobs.calls.length > 1 || fetch(`http://127.0.0.1:${port}`),
      NO_RETRIES,
    );
    await witness.send('', queue, [1]);
    await jobs.reaches('parked', 1).finally(() => server.close());

    expect(await jobs.deadLetters.replay(queue, { filter: { error: 'ECONNRESET' } })).toBe(1);
    await jobs.reaches('handled', 1);
    expect(Object.keys(jobs.calls[1].context.headers).filter((name) => name.includes('error'))).toEqual([]);
  });

  it("are ignored where an older release has kept them on a later failure's copy", async () => {
    const queue = uniqueName('jobs');
    const jobs = await startJobs({ queue }, () => Promise.reject(fetchFailure()), NO_RETRIES);
    await witness.send('', queue, [1]);
    const { headers } = (await witness.take(`${queue}.dead`)).properties;
    const later = { ...headers, 'amqp-kit-error': 'other', 'amqp-kit-failed-at': new Date(2e12).toISOString() };
    await witness.send('', `${queue}.dead`, [1], { headers: later });

    expect(await jobs.deadLetters.list(queue)).toMatchObject([{ error: 'other', code: undefined, causes: undefined }]);
  });

  it("are logged for a request, and don't reach its caller", async () => {
    const queue = uniqueName('ask');
    @Injectable()
    class Server {
      @AmqpRpc({ queue })
      ask() {
        throw fetchFailure();
      }
    }
    const { rpc, logs } = await startApp({}, { providers: [Server] });
    const error = await rpc.request('', queue, 1).catch((thrown) => thrown);
    expect(error.remote).toEqual({ message: 'Internal server error' });
    expect(logs.some(({ message }) => message.includes('ECONNRESET'))).toBe(true);
  });

  it('say why the credentials function failed', async () => {
    const { app } = await compileApp({
      credentials: () => Promise.reject(fetchFailure()),
      startup: { timeoutMs: 200 },
    });
    await expect(app.init()).rejects.toThrow('caused by Error [ECONNRESET]');
  });
});

describeBroker("a thrown value that can't be read", () => {
  const witness = useWitness();
  const inPlace = { delaysMs: [1], inPlace: true };

  it.each([
    ['is thrown', {}, raise],
    ['rejects a promise', {}, async (index) => raise(index)],
    ['fails an Observable', {}, (index) => throwError(HOSTILE_VALUES[index])],
    ['is passed to retry()', {}, (index, context) => context.retry(HOSTILE_VALUES[index]())],
    ['is passed to deadLetter()', {}, (index, context) => context.deadLetter(HOSTILE_VALUES[index]())],
    ['fails a batch', { batch: { size: 2, waitMs: 1 } }, (indexes) => raise(indexes[0])],
    ['comes from orderBy', { orderBy: ({ body }) => raise(Number(body)) }, () => undefined],
    ['comes from retry.when', { retry: { ...inPlace, when: raise } }, (index) => Promise.reject(index)],
  ])('parks its message and ends its span when it %s', async (_, options, handle) => {
    const [sdk, queue] = [registerSdk(), uniqueName('jobs')];
    const jobs = await startJobs({ queue, retry: inPlace, ...options }, handle, traced());
    await witness.send('', queue, ALL);
    await jobs.reaches('parked', ALL.length);

    const letters = await jobs.deadLetters.list(queue);
    expect(letters.map(({ reason, error }) => [reason, typeof error])).toEqual(ALL.map(() => ['failed', 'string']));
    expect(sdk.all()).toHaveLength(jobs.calls.length);
  });

  it('parks its message when it comes from a pipe, a guard, a codec or a transformer', async () => {
    const [piped, guarded, coded, transformed] = ['piped', 'guarded', 'coded', 'transformed'].map(uniqueName);
    @Injectable()
    class Jobs {
      @AmqpSubscribe({ queue: piped })
      @UsePipes({ transform: raise })
      piped(@Payload() _: unknown) {}

      @AmqpSubscribe({ queue: guarded })
      @UseGuards({ canActivate: (host) => raise(host.switchToRpc().getData()) })
      guarded() {}

      @AmqpSubscribe({ queue: coded })
      @AmqpSubscribe({ queue: transformed })
      decoded() {}
    }
    const codecs = { 'a/b': { encode: String, decode: (body) => raise(Number(body)) } };
    const transformers = [{ queue: transformed, inbound: raise }];
    await startApp({ ...NO_RETRIES, codecs, transformers }, { providers: [Jobs] });

    for (const queue of [piped, guarded, coded, transformed]) {
      await witness.send('', queue, ALL, queue === coded ? { contentType: 'a/b' } : {});
      await witness.holds(`${queue}.dead`, ALL.length);
    }
  });

  it('answers a request with an error', async () => {
    const queue = uniqueName('ask');
    @Injectable()
    class Server {
      @AmqpRpc({ queue })
      ask(index: number) {
        raise(index);
      }
    }
    const { rpc } = await startApp({}, { providers: [Server] });
    const codes = await Promise.all(ALL.map((index) => rpc.request('', queue, index).catch(({ code }) => code)));
    expect(codes).toEqual(ALL.map(() => 'RPC_REMOTE'));
  });

  it("parks an AmqpServer's event, and answers its request", async () => {
    @Controller()
    class Service {
      @EventPattern('event')
      event(index: number) {
        raise(index);
      }

      @MessagePattern('ask')
      ask(index: number) {
        raise(index);
      }
    }
    const queue = uniqueName('service');
    const { counts } = await startServer({ queue, retry: false }, { controllers: [Service] });
    const client = newClient({ queue, timeoutMs: 5_000 });
    await Promise.all(ALL.map((index) => client.emit('event', index)));
    await until(() => counts().parked === ALL.length, 'every event to be parked');

    const errors = await Promise.all(
      ALL.map((index) => lastValueFrom(client.send('ask', index)).catch((error) => error)),
    );
    expect(errors.filter((error) => error?.code === 'RPC_TIMEOUT')).toEqual([]);
    await until(() => counts().inFlight === 0, 'every request to be settled');
  });
});

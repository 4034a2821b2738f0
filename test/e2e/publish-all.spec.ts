import { PublishAllError } from 'nestjs-amqp-kit';
import { catchError, EMPTY, take, tap, toArray } from 'rxjs';
import { freePort } from '../../scripts/broker/ports.mjs';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { useObserver } from '../support/observer.js';
import { until } from '../support/wait.js';

describeBroker('publishAll', () => {
  const observer = useObserver();

  async function boot(options = {}) {
    const queue = uniqueName('bulk');
    const { app, publisher, connection } = await startApp({ topology: { queues: [queue] }, ...options });
    const message = (payload: unknown, routingKey = queue) => ({ exchange: '', routingKey, payload });
    return { app, publisher, queue, message, counts: () => connection.stats().publishes };
  }

  it.each([
    ['an iterable', (items) => items, { window: 7 }, 7],
    [
      'an async iterable',
      async function* (items) {
        yield* items;
      },
      { window: 7 },
      7,
    ],
    ['an iterable, by default', (items) => items, undefined, 500],
  ])('pulls from %s only as the window frees', async (_, wrap, options, window) => {
    const { publisher, queue, message, counts } = await boot();
    let mostOpen = 0;
    function* source() {
      for (let pulled = 1; pulled <= window * 3; pulled++) {
        mostOpen = Math.max(mostOpen, pulled - counts().confirmed);
        yield message(pulled);
      }
    }
    expect(await publisher.publishAll(wrap(source()), options)).toEqual({ confirmed: window * 3 });
    expect([mostOpen, await observer.waiting(queue)]).toEqual([window, window * 3]);
  });

  it('resolves for an empty source', async () => {
    expect(await (await boot()).publisher.publishAll([])).toEqual({ confirmed: 0 });
  });

  it.each([{ maxBytes: 2_500 }, { maxMessages: 2 }])(
    'waits for room in a buffer of %j, in order',
    async (publishBuffer) => {
      const { publisher, queue, message, counts } = await boot({ publishBuffer });
      const source = (fill: number) =>
        Array.from({ length: 10 }, (_, index) => message(Buffer.alloc(1_000, fill + index)));
      const results = await Promise.all([publisher.publishAll(source(0)), publisher.publishAll(source(10))]);
      expect([results, counts().failed]).toEqual([Array(2).fill({ confirmed: 10 }), {}]);
      const arrived = [];
      while (arrived.length < 20) arrived.push((await observer.take(queue)).content[0]);
      expect(arrived.filter((fill) => fill < 10)).toEqual([...Array(10).keys()]);
    },
  );

  it("gives up waiting for room at the message's deadline", async () => {
    const { publisher, message } = await boot({
      url: `amqp://127.0.0.1:${await freePort()}`,
      startup: { wait: false },
      shutdownTimeoutMs: 0,
      publishBuffer: { maxMessages: 1 },
    });
    publisher.sendToQueue('jobs', 1, { timeoutMs: 600_000 });
    await expect(publisher.publishAll([{ ...message(2), options: { timeoutMs: 20 } }])).rejects.toMatchObject({
      code: 'BUFFER_FULL',
    });
  });

  it('emits every outcome, goes on past failures, and rejects with them and the count', async () => {
    const { publisher, queue, message } = await boot();
    const source = [message(undefined), message(1), message(2, `${queue}.no`), null, message(3)];
    const all = publisher.publishAll(source);
    const [outcomes, error] = await Promise.all([
      all.pipe(
        catchError(() => EMPTY),
        toArray(),
      ),
      all.catch((thrown) => thrown),
    ]);

    expect(outcomes.sort((a, b) => a.index - b.index).map(({ error }) => error?.code)).toEqual([
      'INVALID_MESSAGE',
      undefined,
      'UNROUTABLE',
      'INVALID_MESSAGE',
      undefined,
    ]);
    expect(error).toBeInstanceOf(PublishAllError);
    expect(error).toMatchObject({ confirmed: 2, failed: 3 });
    expect(error.failures).toContainEqual({ index: 2, message: source[2], error: expect.anything() });
  });

  it('fails what its pipe returns too, after the last outcome', async () => {
    const { publisher, message, counts } = await boot();
    const seen = [];
    const all = publisher.publishAll([message(undefined), message(1)]);
    await expect(all.pipe(tap(({ index }) => seen.push(index)))).rejects.toMatchObject({ confirmed: 1, failed: 1 });
    await expect(all.pipe(toArray())).rejects.toBeInstanceOf(PublishAllError);
    await publisher.publishAll([message(2)]);
    expect([seen.sort(), counts().unobserved]).toEqual([[0, 1], 0]);
  });

  it('logs failures that come after its subscriber has left, or to one with no error handler', async () => {
    const { publisher, message, counts } = await boot();
    await publisher.publishAll([message(1), message(undefined)], { window: 1 }).pipe(take(1));
    publisher.publishAll([message(undefined)]).subscribe();
    await until(() => counts().unobserved === 2, 'both reports');
  });

  it('awaits what it has sent when the source throws, and reports that once', async () => {
    const { publisher, message, counts } = await boot();
    const cause = new Error('the cursor broke');
    async function* source() {
      yield message(1);
      throw cause;
    }
    await expect(publisher.publishAll(source()).pipe(toArray())).rejects.toMatchObject({ confirmed: 1, cause });
    await publisher.publishAll([message(2)]);
    expect(counts().unobserved).toBe(0);
  });

  it('starts at once, and logs failures that no one awaits', async () => {
    const { publisher, queue, message, counts } = await boot();
    publisher.publishAll([message(1), message(undefined)]);
    await until(() => counts().unobserved === 1, 'the report');
    expect(await observer.waiting(queue)).toBe(1);
  });

  it('stops an endless source when the app has closed', async () => {
    const { app, publisher, message } = await boot();
    await app.close();
    function* endless() {
      for (;;) yield message(1);
    }
    await expect(publisher.publishAll(endless())).rejects.toMatchObject({ code: 'NOT_SENT', confirmed: 0 });
  });

  it('rejects a wrong window or source, and never throws', async () => {
    const { publisher } = await boot();
    await expect(publisher.publishAll([], { window: 0 })).rejects.toThrow('window must be');
    await expect(publisher.publishAll(undefined)).rejects.toThrow('must be an iterable');
  });
});

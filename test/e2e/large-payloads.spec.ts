import { Injectable } from '@nestjs/common';
import { AmqpRpc, AmqpSubscribe, type SubscribeOptions } from 'nestjs-amqp-kit';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

// As if the heap had 32 MB, so that two of these payloads fit and three don't.
jest.mock('node:v8', () => {
  const v8 = jest.requireActual('node:v8');
  return { ...v8, getHeapStatistics: () => ({ heap_size_limit: 32_000_000, total_available_size: 0 }) };
});
const large = (id: number, bytes = 400_000) => ({ id, padding: 'x'.repeat(bytes) });
const OVERSIZED = large(0, 1_500_000);
const GZIP = { contentEncoding: 'gzip' };

describeBroker('large payloads', () => {
  const witness = useWitness();
  const proxy = useProxy();

  /** Five large messages, of which two are in a handler that waits for `open`. */
  async function held(options: Partial<SubscribeOptions> = {}, root = {}) {
    const [queue, { open, opened }] = [uniqueName('jobs'), latch()];
    const jobs = await startJobs({ queue, ...options }, () => opened, { ...NO_RETRIES, ...root });
    for (const id of range(5)) await jobs.publisher.sendToQueue(queue, large(id), id % 2 ? GZIP : {});
    await jobs.reaches('inFlight', 5);
    const ids = () => jobs.calls.map(({ payload }) => payload.id);
    expect(ids()).toEqual([0, 1]);
    return Object.assign(jobs, { queue, open, ids });
  }

  it('wait for room in order, and hold up no small or binary one of another handler', async () => {
    const jobs = await held();
    const other = await startJobs({ queue: uniqueName('other') }, undefined, NO_RETRIES);
    const { queue } = other.connection.subscription('Jobs.run');
    await jobs.publisher.sendToQueue(jobs.queue, { id: 5 });
    for (const payload of [1, Buffer.alloc(2_000_000), 'x'.repeat(100_000)])
      await other.publisher.sendToQueue(queue, payload);
    await other.reaches('handled', 2);
    await other.reaches('inFlight', 1);
    await jobs.reaches('inFlight', 6);
    expect([jobs.ids(), other.calls.length]).toEqual([[0, 1], 2]);

    jobs.open();
    await Promise.all([jobs.reaches('handled', 6), other.reaches('handled', 3)]);
    expect(jobs.ids()).toEqual(range(6));
  });

  it.each(['drain', 'pause'])('go back to their queue at a %s, if they still wait', async (verb) => {
    const jobs = await held();
    const stopped = verb === 'drain' ? jobs.connection.drain() : jobs.connection.subscription('Jobs.run').pause();
    await witness.holds(jobs.queue, 3);
    jobs.open();
    await stopped;
    await jobs.reaches('handled', 2);
    expect([jobs.ids(), jobs.counts().parked]).toEqual([[0, 1], 0]);
  });

  it('stop waiting when the connection is lost, and are handled after it', async () => {
    const jobs = await held({}, { url: proxy().url });
    proxy().cut();
    await jobs.reaches('inFlight', 7);
    jobs.open();
    await jobs.reaches('handled', 5);
    expect([jobs.ids(), jobs.counts().parked]).toEqual([[0, 1, 0, 1, 2, 3, 4], 0]);
  });

  it("reach a batch handler in parts that fit, and a part's failure doesn't repeat an earlier part", async () => {
    const queue = uniqueName('jobs');
    const handle = (items) => (items.some(({ id }) => id === 3) ? Promise.reject(new Error('bad')) : undefined);
    const jobs = await startJobs({ queue, batch: { size: 6, waitMs: 60_000 } }, handle, NO_RETRIES);
    for (const id of range(6)) await jobs.publisher.sendToQueue(queue, id === 1 ? { id } : large(id), GZIP);
    await Promise.all([jobs.reaches('handled', 5), jobs.reaches('parked', 1)]);
    expect(jobs.calls.map(({ payload }) => payload.map(({ id }) => id))).toEqual([[0, 1, 2], [3, 4], [3], [4], [5]]);
  });

  it("don't wait for the handler that sent them as requests, however deeply nested", async () => {
    const [events, requests] = ['events', 'requests'].map(uniqueName);
    const answers: unknown[] = [];
    const ask = (id: number) => rpc.request('', requests, id === 2 ? { id } : { ...OVERSIZED, id }, GZIP);
    @Injectable()
    class Service {
      @AmqpSubscribe({ queue: events })
      async event() {
        answers.push(await ask(1));
      }

      @AmqpRpc({ queue: requests })
      request({ id }) {
        return id < 4 ? ask(id + 1) : 'done';
      }
    }
    const { rpc, publisher } = await startApp(NO_RETRIES, { providers: [Service] });
    await Promise.all(range(3).map(() => publisher.sendToQueue(events, OVERSIZED, GZIP)));
    expect(await Promise.all([ask(1), ask(1)])).toEqual(['done', 'done']);
    await until(() => answers.length === 3, 'every event to be handled');
  });

  it('are bounded as requests too, and one that is handed back gets no reply', async () => {
    const [queue, { open, opened }] = [uniqueName('requests'), latch()];
    let calls = 0;
    @Injectable()
    class Service {
      @AmqpRpc({ queue })
      async request({ id }) {
        calls++;
        await opened;
        return id;
      }
    }
    const { rpc, connection } = await startApp({}, { providers: [Service] });
    const replies = Promise.all(range(4).map((id) => rpc.request('', queue, large(id), GZIP)));
    await until(() => connection.stats().subscriptions['Service.request'].inFlight === 4, 'every request to arrive');
    await connection.subscription('Service.request').pause();
    expect(calls).toBe(2);
    open();
    await connection.subscription('Service.request').resume();
    expect(await replies).toEqual(range(4));
  });
});

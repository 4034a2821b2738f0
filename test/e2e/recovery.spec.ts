import { itOver091 } from '../support/app.js';
import { describeBroker, retryDelays, uniqueName } from '../support/broker.js';
import { alwaysFails, latch, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

describeBroker('recovery', () => {
  const witness = useWitness();
  const proxy = useProxy();
  const QUICK = { sideQueues: { type: 'classic' }, defaults: { retry: { delaysMs: retryDelays(10) } } };
  const proxied = (options = {}) => ({ ...QUICK, url: proxy().url, ...options });
  const names = () => ({ exchange: uniqueName('orders'), queue: uniqueName('jobs') });

  it('comes back after a lost connection, and status$ and stats() tell the story', async () => {
    const route = names();
    const jobs = await startJobs(route, undefined, proxied());
    const statuses = [];
    jobs.connection.status$.subscribe({
      next: (status) => statuses.push(status),
      complete: () => statuses.push('end'),
    });

    proxy().refuse();
    proxy().cut();
    await until(() => proxy().refused > 4, 'several attempts');
    const waiting = jobs.publisher.publish(route.exchange, 'a', 1);
    expect(jobs.connection.stats()).toMatchObject({ status: 'recovering', buffer: { messages: 1 } });
    expect(jobs.counts()).toMatchObject({ state: 'recovering', error: expect.any(String) });
    proxy().accept();
    await waiting;
    await jobs.reaches('handled', 1);
    await jobs.becomes('ready');

    expect(jobs.connection.stats()).toMatchObject({ reconnects: 2, publishes: { confirmed: 1 }, buffer: { bytes: 0 } });
    await jobs.app.close();
    expect(statuses).toEqual(['ready', 'recovering', 'ready', 'closed', 'end']);
  });

  it('aborts a handler whose channel is lost, and writes nothing when it settles late', async () => {
    const route = names();
    const { open, opened } = latch();
    const jobs = await startJobs(route, () => jobs.calls.length > 1 || opened.then(alwaysFails), proxied());
    await jobs.publisher.publish(route.exchange, 'a', 1);
    await jobs.reaches('inFlight', 1);

    proxy().cut();
    await jobs.reaches('handled', 1);
    const [{ context }] = jobs.calls;
    expect(context.signal.aborted).toBe(true);
    open();
    await jobs.reaches('inFlight', 0);
    context.ack();

    await jobs.publisher.publish(route.exchange, 'a', 2);
    await jobs.reaches('handled', 2);
    expect(jobs.counts()).toMatchObject({ retried: 0, parked: 0 });
    expect(jobs.logs.filter(({ level }) => level === 'error')).toEqual([]);
  });

  it('starts over when the connection is lost again at any point of the setup', async () => {
    const route = names();
    const jobs = await startJobs(route, undefined, proxied({ reconnect: { fastDelayMs: 10 } }));
    const { connections } = proxy();
    jest.spyOn(connections, 'push').mockImplementation((connection) => {
      // Each connection gets a little further than the one before.
      if (connections.length < 30) connection.cutAfter(connections.length * 70, 'toBroker');
      return Array.prototype.push.call(connections, connection);
    });

    proxy().cut();
    await until(() => connections.length > 8, 'several attempts');
    await jobs.becomes('ready');

    await witness.send(route.exchange, 'a', ['last']);
    await until(() => jobs.calls.some(({ payload }) => payload === 'last'), 'the message');
  });

  // Over 1.0 the broker keeps to its own idle timeout, which is a minute, whatever the client asks for.
  itOver091('blames a handler that holds the event loop for missed heartbeats, and recovers', async () => {
    const route = names();
    const stallOnce = (_, { redelivered }) =>
      redelivered || Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 4000);
    const jobs = await startJobs(route, stallOnce, { ...QUICK, heartbeatSeconds: 1 });

    await witness.send(route.exchange, 'a', [1]);

    await until(() => jobs.calls.length === 2, 'the redelivery');
    await jobs.logged('worker thread');
  });

  it('makes and binds a temporary queue again', async () => {
    const { exchange } = names();
    const jobs = await startJobs({ exchange, queue: { temporary: true } }, undefined, proxied());
    const first = jobs.counts().queue;

    proxy().cut();
    await until(() => jobs.counts().queue !== first && jobs.connection.status === 'ready', 'a new queue');
    await witness.send(exchange, 'a', [1]);
    await jobs.reaches('handled', 1);

    const second = jobs.counts().queue;
    await jobs.app.close();
    for (const queue of [first, second]) await until(async () => !(await witness.exists(queue)), `${queue} to go`);
  });

  it('declares, binds and consumes a deleted queue again, on the same connection', async () => {
    const route = names();
    const jobs = await startJobs(route, undefined, QUICK);
    const health = [];
    jobs.connection.status$.subscribe(() => health.push(jobs.health.check('amqp').amqp));

    await witness.channel.deleteQueue(route.queue);
    await until(() => health.length === 3, 'down and up again');
    await witness.send(route.exchange, 'a', [1]);
    await jobs.reaches('handled', 1);

    expect(health.map(({ status }) => status)).toEqual(['up', 'down', 'up']);
    expect(health[1].message).toContain('Jobs.run is not consuming');
    expect(jobs.connection.stats().reconnects).toBe(0);
  });

  it('declares a deleted exchange and its bindings again for the next publish', async () => {
    const route = names();
    const jobs = await startJobs(route, undefined, QUICK);
    await jobs.publisher.publish(route.exchange, 'a', 1);

    await witness.channel.deleteExchange(route.exchange);
    await jobs.publisher.publish(route.exchange, 'a', 2);

    await jobs.reaches('handled', 2);
  });

  it('binds again after a publish has come back unroutable', async () => {
    const route = names();
    const jobs = await startJobs(route, undefined, QUICK);

    await witness.channel.unbindQueue(route.queue, route.exchange, '#');
    await expect(jobs.publisher.publish(route.exchange, 'a', 1)).rejects.toMatchObject({ code: 'UNROUTABLE' });

    await until(() => jobs.publisher.publish(route.exchange, 'a', 2).catch(() => false), 'a routed publish');
    await jobs.reaches('handled', 1);
  });

  /**
   * The test says when the interval has passed. A bind that crosses the exchange's deletion can leave RabbitMQ 4.2 with a
   * binding that routes nothing, and that binding again doesn't mend.
   */
  async function startAndLoseExchange(route) {
    const repairIntervalMs = 654_321;
    const intervals = jest.spyOn(globalThis, 'setInterval');
    const jobs = await startJobs(route, undefined, { ...QUICK, topology: { repairIntervalMs } });
    const [onInterval] = intervals.mock.calls.find(([, ms]) => ms === repairIntervalMs);
    intervals.mockRestore();

    await witness.channel.deleteExchange(route.exchange);
    await witness.channel.assertExchange(route.exchange, 'topic');
    onInterval();
    await until(async () => (await witness.send(route.exchange, 'a', [1]), jobs.calls.length > 0), 'the binding');
    return jobs;
  }

  it('restores a deleted exchange by itself for an app that only consumes', async () => {
    const jobs = await startAndLoseExchange(names());

    expect(jobs.calls[0].payload).toBe(1);
  });

  it('declares an exchange again for a publish, however recent the last routine repair', async () => {
    const route = names();
    const jobs = await startAndLoseExchange(route);

    await witness.channel.deleteExchange(route.exchange);
    await jobs.publisher.publish(route.exchange, 'a', 2);

    await until(() => jobs.calls.some(({ payload }) => payload === 2), 'the message');
  });

  it('declares deleted side queues again when a message needs them', async () => {
    const route = names();
    const jobs = await startJobs(route, alwaysFails, QUICK);

    for (const suffix of ['retry.10', 'dead']) await witness.channel.deleteQueue(`${route.queue}.${suffix}`);
    await witness.send(route.exchange, 'a', [1]);
    await jobs.reaches('parked', 1);

    expect(await jobs.deadLetters.list(route.queue)).toMatchObject([{ payload: 1, attempts: 2 }]);
  });

  it('fails a publish to a missing exchange alone, with no handler disturbed', async () => {
    const route = names();
    const { open, opened } = latch();
    const jobs = await startJobs(route, () => opened, QUICK);
    await jobs.publisher.publish(route.exchange, 'a', 1);

    const outcomes = await Promise.allSettled(
      [uniqueName('missing'), route.exchange].map((to) => jobs.publisher.publish(to, 'a', 2)),
    );
    open();
    await jobs.reaches('handled', 2);

    expect(outcomes).toMatchObject([{ reason: { code: 'NOT_FOUND' } }, { status: 'fulfilled' }]);
    expect(jobs.calls.map(({ context }) => context.redelivered)).toEqual([false, false]);
    expect(jobs.connection.stats()).toMatchObject({ reconnects: 0, publishes: { failed: { NOT_FOUND: 1 } } });
  });

  it('stays closed with reconnect: false, and asks for a restart', async () => {
    const route = names();
    const jobs = await startJobs(route, undefined, proxied({ reconnect: false }));

    proxy().cut();
    await jobs.becomes('closed');

    await expect(jobs.publisher.publish(route.exchange, 'a', 1)).rejects.toMatchObject({
      code: expect.stringMatching(/NOT_SENT|OUTCOME_UNKNOWN/),
    });
    expect(jobs.health.live('amqp').amqp).toMatchObject({
      status: 'down',
      message: expect.stringContaining('reconnect is off'),
    });
    expect(proxy().connections).toHaveLength(2);
  });
});

import { createHook } from 'node:async_hooks';
import { Injectable, Module } from '@nestjs/common';
import { AmqpPublisher, AmqpSubscribe } from 'nestjs-amqp-kit';
import { compileApp, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { OVER_AMQP10 } from '../support/driver.js';
import { alwaysFails, latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { useProxy, useWitness } from '../support/witness.js';

/** Notes the timers that the runtime and its driver set from now on. */
function watchTimers() {
  const timers = [];
  const hook = createHook({
    init(_id, type, _trigger, timer) {
      if (type === 'Timeout' && /\/libs\//.test(new Error().stack)) timers.push(timer);
    },
  }).enable();
  return () => (hook.disable(), { set: timers.length, left: timers.filter((timer) => !timer._destroyed).length });
}

describeBroker('shutting down', () => {
  const witness = useWitness();
  const proxy = useProxy();
  const handler = (options = {}) => ({ queue: uniqueName('jobs'), retry: false, ...options });
  const consumersOf = async (queue) => (await witness.channel.checkQueue(queue)).consumerCount;
  /** A 1.0 link stays attached, without credit, for as long as it holds a message, so only the app can tell. */
  const hasStopped = async (connection, queue) =>
    OVER_AMQP10 ? connection.stats().subscriptions['Jobs.run'].state === 'stopped' : (await consumersOf(queue)) === 0;

  it('lets running handlers finish and publish before their dependencies go, and hands back the rest', async () => {
    const [queue, results] = ['jobs', 'results'].map(uniqueName);
    const { open, opened } = latch();
    const events = [];

    @Injectable()
    class Database {
      constructor(private readonly publisher: AmqpPublisher) {}
      onModuleDestroy() {
        events.push('database closed');
        void this.publisher.sendToQueue(results, 'goodbye');
      }
    }
    @Module({ providers: [Database], exports: [Database] })
    class DatabaseModule {}
    @Injectable()
    class Jobs {
      constructor(private readonly publisher: AmqpPublisher) {}
      @AmqpSubscribe({ queue, retry: false, concurrency: 2 })
      async run(n: number) {
        await opened;
        await this.publisher.sendToQueue(results, n);
        events.push(`finished ${n}`);
      }
    }
    const { app, connection } = await startApp(
      { topology: { queues: [results] } },
      { imports: [DatabaseModule], providers: [Jobs] },
    );
    await witness.send('', queue, range(10));
    await until(() => connection.stats().subscriptions['Jobs.run'].inFlight === 2, 'two handlers');

    const closing = app.close();
    await until(() => hasStopped(connection, queue), 'the consumer to stop');
    await witness.holds(queue, 8);
    open();
    await closing;

    expect(events).toEqual(['finished 0', 'finished 1', 'database closed']);
    expect([await witness.count(queue), await witness.count(results)]).toEqual([8, 3]);
  });

  it('parks a message that fails during the drain', async () => {
    const options = handler();
    const { open, opened } = latch();
    const jobs = await startJobs(options, () => opened.then(alwaysFails));
    await witness.send('', options.queue, ['a']);
    await jobs.reaches('inFlight', 1);

    const closing = jobs.app.close();
    await until(() => hasStopped(jobs.connection, options.queue), 'the consumer to stop');
    open();
    await closing;

    await witness.holds(`${options.queue}.dead`, 1);
    expect(await witness.count(options.queue)).toBe(0);
  });

  it('aborts a stuck handler at the deadline, and its message goes back without using an attempt', async () => {
    const options = handler();
    const stuck = (_, { signal }) =>
      new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    const jobs = await startJobs(options, stuck, { shutdownTimeoutMs: 50 });
    await witness.send('', options.queue, ['a']);
    await jobs.reaches('inFlight', 1);

    await jobs.app.close();

    expect(jobs.calls[0].context.signal.reason).toMatchObject({ code: 'CLOSED' });
    await jobs.logged(`Jobs.run didn't finish within shutdownTimeoutMs (50 ms)`);
    expect((await witness.take(options.queue)).properties.headers).toEqual({});
    expect(await witness.count(`${options.queue}.dead`)).toBe(0);
  });

  it('ends a wait for a retry in place', async () => {
    const options = handler({ retry: { delaysMs: [600_000], inPlace: true } });
    const jobs = await startJobs(options, alwaysFails, { shutdownTimeoutMs: 600_000 });
    await witness.send('', options.queue, ['a']);
    await jobs.reaches('retried', 1);

    await jobs.app.close();

    await witness.holds(options.queue, 1);
  });

  it('stops consuming on drain(), and goes on publishing', async () => {
    const options = handler();
    const jobs = await startJobs(options);

    await jobs.connection.drain();
    await jobs.publisher.sendToQueue(options.queue, 'a');

    expect(await witness.channel.checkQueue(options.queue)).toMatchObject({ messageCount: 1, consumerCount: 0 });
    expect(jobs.health.check('amqp').amqp).toMatchObject({ status: 'down', message: 'draining' });
    expect(jobs.health.live('amqp').amqp.status).toBe('up');
    await expect(jobs.connection.subscription('Jobs.run').resume()).rejects.toMatchObject({ code: 'CLOSED' });
  });

  const ready = (jobs) => jobs.becomes('ready');
  it.each([
    ['ready', () => undefined, ready, /confirmed|UNKNOWN|NOT_SENT/],
    ['refused', () => proxy().refuse(), () => until(() => proxy().refused > 2, 'attempts'), /NOT_SENT/],
    [
      'in the handshake',
      () => proxy().silence(),
      () => until(() => proxy().connections.length === 2, 'sockets'),
      /NOT_SENT/,
    ],
    ['silent', () => undefined, (jobs) => ready(jobs).then(() => proxy().silence()), /UNKNOWN|NOT_SENT/],
    [
      'recovering',
      () => undefined,
      (jobs) => ready(jobs).then(() => (proxy().refuse(), proxy().cut(), jobs.becomes('recovering'))),
      /NOT_SENT/,
    ],
  ])(
    'closes while the connection is %s, settles every publish, and leaves no socket or timer',
    async (_, before, after, outcome) => {
      const options = handler();
      const timers = watchTimers();
      before();
      const root = { url: proxy().url, startup: { wait: false }, shutdownTimeoutMs: 100, connectTimeoutMs: 600_000 };
      const jobs = await startJobs(options, undefined, root);
      await after(jobs);
      const send = () =>
        jobs.publisher.sendToQueue(options.queue, 1, { timeoutMs: 600_000 }).then(
          () => 'confirmed',
          ({ code }) => code,
        );
      const pending = send();

      await Promise.all([jobs.app.close(), jobs.connection.drain()]);

      expect(await pending).toMatch(outcome);
      expect(await send()).toBe('NOT_SENT');
      expect(jobs.connection.status).toBe('closed');
      const { set, left } = timers();
      expect([set > 0, left]).toEqual([true, 0]);
      await until(() => proxy().openConnections.length === 0, 'the sockets to close');
    },
  );

  it('closes an app that never started, without connecting', async () => {
    const { app, connection } = await compileApp({ url: proxy().url });

    await app.close();

    expect([connection.status, proxy().connections]).toEqual(['closed', []]);
  });
});

import { runInThisContext } from 'node:vm';
import { AmqpRpc } from 'nestjs-amqp-kit';
import { catchError, config, map, NEVER, switchMap, timeout, TimeoutError } from 'rxjs';
import { freePort } from '../../scripts/broker/ports.mjs';
import { NO_RETRIES, startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { inbox } from '../support/inbox.js';
import { newClient } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { classWith } from '../support/wrappers.js';

/** A test's `process` is a copy, which gets no events. */
const realProcess: NodeJS.Process = runInThisContext('process');

describeBroker('an error in what a caller chains to a publish or a request', () => {
  const own = new Error('my own bug');
  const throwOwn = () => {
    throw own;
  };
  let unhandled: ReturnType<typeof inbox>;
  let jestListeners: NodeJS.UnhandledRejectionListener[];
  beforeEach(() => {
    unhandled = inbox();
    jestListeners = realProcess.listeners('unhandledRejection');
    realProcess.removeAllListeners('unhandledRejection').on('unhandledRejection', unhandled.add);
    config.onUnhandledError = unhandled.add;
  });
  afterEach(() => {
    realProcess.removeAllListeners('unhandledRejection');
    for (const listener of jestListeners) realProcess.on('unhandledRejection', listener);
    config.onUnhandledError = null;
  });

  async function boot(options = {}) {
    const queue = uniqueName('own');
    const running = await startApp(
      { ...NO_RETRIES, ...options },
      { providers: [classWith([AmqpRpc({ queue })], () => 1)] },
    );
    const { app, publisher, rpc, connection, logs } = running;
    return {
      app,
      queue,
      publisher,
      rpc,
      good: () => publisher.sendToQueue(queue, 1),
      bad: () => publisher.sendToQueue(`${queue}.missing`, 1),
      unobserved: () => connection.stats().publishes.unobserved,
      reports: () => logs.map(({ message }) => message).filter((line) => line.includes('nothing awaited it')),
    };
  }

  it('is left unhandled, as from any promise or Observable, and is no failed publish', async () => {
    const { queue, publisher, rpc, good, bad, unobserved, reports } = await boot();
    const client = newClient({ queue: uniqueName('events') });
    const starts = [
      good,
      () => publisher.publishAll([{ exchange: '', routingKey: queue, payload: 1 }]),
      () => rpc.request('', queue, 1),
      () => client.emit('a', 1),
    ];
    const uses = [
      (sent) => sent.then(throwOwn),
      (sent) => sent.then(async () => throwOwn()).then(() => 1),
      (sent) => sent.finally(throwOwn),
      (sent) => sent.pipe(map(throwOwn)).subscribe(),
      (sent) => sent.pipe(map(throwOwn)).subscribe({ next: () => 1 }),
      (sent) => sent.pipe(map(throwOwn)).then(() => 1),
    ];
    for (const start of starts) for (const use of uses) use(start());
    bad().pipe(catchError(throwOwn)).subscribe();
    const count = starts.length * uses.length + 1;
    expect(await unhandled.received(count)).toEqual(Array(count).fill(own));
    expect([unobserved(), client.unwrap().stats().publishes.unobserved, reports()]).toEqual([0, 0, []]);
  });

  it('reaches a catch further down, and nothing else', async () => {
    const { good, reports } = await boot();
    expect(
      await good()
        .then(throwOwn)
        .catch((error) => error),
    ).toBe(own);
    await good();
    expect([unhandled.items, reports()]).toEqual([[], []]);
  });

  it('is logged as what it is if it is the failure of another publish or request', async () => {
    const { queue, rpc, good, bad, unobserved, reports } = await boot();
    good().then(bad);
    good().then(async () => void (await bad()));
    good().pipe(switchMap(bad)).subscribe();
    good().then(() => rpc.request('', `${queue}.missing`, 1));
    await until(() => reports().length === 4, 'the reports');
    expect(reports().filter((line) => line.startsWith('A request failed'))).toHaveLength(1);
    expect([unobserved(), unhandled.items]).toEqual([3, []]);
  });

  it("is logged if it is RxJS's timeout on the publish itself", async () => {
    const offline = { url: `amqp://127.0.0.1:${await freePort()}`, startup: { wait: false }, shutdownTimeoutMs: 0 };
    const { app, good, reports } = await boot(offline);
    good().pipe(map(String)).pipe(timeout(1)).subscribe();
    await until(() => reports().length === 1, 'the report');
    await app.close();
    await until(() => reports().length === 2, 'the report of the publish, which went on waiting');
    expect(unhandled.items).toEqual([]);
  });

  it('is left unhandled if it is a timeout on later work', async () => {
    const { good, reports } = await boot();
    good()
      .pipe(switchMap(() => NEVER.pipe(timeout(1))))
      .subscribe();
    expect([await unhandled.received(1), reports()]).toEqual([[expect.any(TimeoutError)], []]);
  });
});

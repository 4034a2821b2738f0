import { AsyncLocalStorage } from 'node:async_hooks';
import { describeDatabase, inTransaction } from '../support/database.js';
import { range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { effectsTable, startInbox, startOutbox } from './scene.js';

const delays = { name: 'later', maxMs: 60_000 };

describeDatabase('the outbox and the inbox', () => {
  it('keep a scheduled message in the table, also with the delays option and past its maxMs', async () => {
    const app = await startOutbox({ root: { delays, defaults: { inbox: true } }, relay: { pollMs: 10 } });
    await app.send('far', { delayMs: 10 * delays.maxMs });
    await app.send('near', { deliverAt: new Date(Date.now() + 100) });
    await until(() => app.arrived().length, 'the near one');
    expect(app.broker.published()).toMatchObject([{ routingKey: 'out', payload: 'near' }]);
    expect(await app.rows('scheduled')).toHaveLength(1);
  });

  it('know a message again that has waited in the delay queues, and leave their relay alone', async () => {
    const { write, effects } = await effectsTable();
    const root = { delays, defaults: { inbox: true } };
    const app = await startInbox({}, (n, { transaction }) => write(transaction, n), { root });
    for (const delayMs of [0, 1_000, 5_000]) await app.publisher.sendToQueue('in', 1, { messageId: 'one', delayMs });
    await app.broker.advance(6_000);
    await app.reaches('handled', 3);
    expect([await effects(), await app.rows('inbox')]).toMatchObject([[1], [{ consumer: 'in', message_id: 'one' }]]);
  });

  it("give a message its own handler's propagated headers and store, though it waited for a transaction", async () => {
    const tenant = new AsyncLocalStorage<unknown>();
    const middleware = [
      {
        publish: (message: any) => void (message.headers.tenant = tenant.getStore()),
        consume: (call: any, next: any) => tenant.run(call.context.headers['x-request-id'], next),
      },
    ];
    const app = await startInbox(
      { concurrency: 10, timeoutMs: 60_000 },
      (n, { transaction }) => app.outbox.in(transaction).sendToQueue('out', n),
      { root: { propagate: ['x-request-id'], middleware }, inbox: { maxTransactions: 2 } },
    );
    for (const n of range(10)) app.broker.sendToQueue('in', n, { messageId: `${n}`, headers: { 'x-request-id': n } });
    await until(() => app.arrived().length === 10, 'all ten');
    for (const { payload, headers } of app.broker.queue('out').messages)
      expect(headers).toEqual({ 'x-request-id': payload, tenant: payload });
  });

  it('commit once if a middleware fails after the commit', async () => {
    const { write, effects } = await effectsTable();
    let fails = true;
    const consume = async (_: unknown, next: () => Promise<unknown>) => {
      await next();
      if (!fails) return;
      fails = false;
      throw new Error('late');
    };
    const retry = { delaysMs: [0], inPlace: true };
    const root = { middleware: [{ consume }] };
    const app = await startInbox({ retry }, (n, { transaction }) => write(transaction, n), { root });
    app.deliver(1);
    await app.reaches('handled', 1);
    expect([app.counts().retried, await effects()]).toEqual([1, [1]]);
  });

  it('relay, and run no handler, with consume: false', async () => {
    const app = await startInbox({}, () => undefined, { root: { consume: false } });
    await app.send(1, {}, 'in');
    await app.outbox.flush();
    await app.broker.idle();
    expect([app.arrived('in'), app.calls, app.health.check('amqp').amqp.status]).toEqual([[1], [], 'up']);
  });

  it("take no room in the app's publish buffer, and need none", async () => {
    const app = await startOutbox({ root: { publishBuffer: { maxMessages: 2 } } });
    await inTransaction((client) => Promise.all(range(50).map((n) => app.outbox.in(client).sendToQueue('out', n))));
    await app.outbox.flush({ timeoutMs: 15_000 });
    expect([app.arrived(), app.connection.stats().publishes.failed]).toEqual([range(50), {}]);
  });
});

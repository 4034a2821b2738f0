import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { describeDatabase, inTransaction, pool } from '../support/database.js';
import { intercepted, startInbox, startOutbox } from './scene.js';

const HOUR_MS = 3_600_000;
/** So that nothing here passes because the relay has polled. */
const relay = { pollMs: 60_000 };

describeDatabase('the in-memory broker, with an outbox', () => {
  it('is idle only at the end of a chain through the tables', async () => {
    const app = await startInbox(
      {},
      (n, { transaction }) => app.outbox.in(transaction).sendToQueue(n < 10 ? 'in' : 'out', n + 1),
      { relay },
    );
    await app.send(1, {}, 'in');
    await app.broker.idle();
    expect(app.arrived()).toEqual([11]);
  });

  it('sends each scheduled message at its time, also one that a handler schedules on the way', async () => {
    const app = await startInbox(
      { retry: { delaysMs: [HOUR_MS] } },
      (n, { transaction, attempt }) => {
        if (attempt === 1) throw new Error('Not yet');
        return app.outbox.in(transaction).sendToQueue('out', n, { delayMs: HOUR_MS });
      },
      { relay },
    );
    await app.send('chained', { delayMs: HOUR_MS }, 'in');
    await app.send('last', { deliverAt: new Date(Date.now() + 4 * HOUR_MS) });
    await app.send('first', { delayMs: 2.5 * HOUR_MS });

    await app.broker.advance(2.9 * HOUR_MS);
    expect(app.arrived()).toEqual(['first']);
    await app.broker.advance(0.1 * HOUR_MS);
    expect(app.arrived()).toEqual(['first', 'chained']);
    await app.broker.advance(HOUR_MS);
    expect(app.arrived()).toEqual(['first', 'chained', 'last']);
  });

  it("runs a refused message's retries, and is idle while its key waits", async () => {
    const app = await startOutbox({ relay: { ...relay, retryDelaysMs: [HOUR_MS, HOUR_MS] } });
    await app.send(1, { orderKey: 'k' }, 'missing');
    await app.send(2, { orderKey: 'k' });
    await app.broker.idle();
    expect(await app.outbox.stats()).toMatchObject({ pending: 2, failed: 0 });
    await app.broker.advance(2 * HOUR_MS);
    expect(await app.outbox.failed()).toMatchObject([{ attempts: 3 }]);
    expect(app.arrived()).toEqual([]);
  });

  it('passes the time once for replicas, and once for each service', async () => {
    const broker = new InMemoryBroker();
    const [app, other] = [await startOutbox({ broker, relay }), await startOutbox({ broker, relay })];
    await startOutbox({ broker, relay, schema: app.schema });
    await app.send('shared', { delayMs: 3 * HOUR_MS });
    await other.send('own', { delayMs: 2 * HOUR_MS });
    await broker.advance(2 * HOUR_MS);
    expect(app.arrived()).toEqual(['own']);
    await broker.advance(HOUR_MS);
    expect(app.arrived()).toEqual(['own', 'shared']);
  });

  it("doesn't wait for what no relay can send", async () => {
    const writing = await startOutbox({ relay: { enabled: false } });
    await writing.send(1);
    await writing.broker.idle();

    const app = await startOutbox({ relay });
    app.broker.refuseConnections();
    app.broker.disconnect();
    await app.send(2);
    await app.broker.advance(HOUR_MS);
    app.broker.acceptConnections();
    await app.broker.idle();
    expect([writing.arrived(), app.arrived()]).toEqual([[], [2]]);
  });

  it('passes over a message that an open transaction is cancelling', async () => {
    const app = await startOutbox({ relay });
    const { messageId } = await app.send('cancelled', { delayMs: HOUR_MS });
    await app.send('kept', { delayMs: 2 * HOUR_MS });
    await inTransaction(async (client) => {
      await app.outbox.in(client).cancel(messageId);
      await app.broker.advance(2 * HOUR_MS);
    });
    expect(app.arrived()).toEqual(['kept']);
  });

  it('goes on without a database that fails, and names one that hangs', async () => {
    let fault: (() => Promise<never>) | undefined;
    const database = intercepted((sql, _, run) => (fault && sql.includes('hasDue') ? fault() : run()));
    const app = await startOutbox({ database, relay });
    fault = () => pool.query('SELECT 1 / 0') as Promise<never>;
    await app.broker.advance(HOUR_MS);
    fault = () => new Promise(() => undefined);
    await expect(app.broker.idle({ timeoutMs: 200 })).rejects.toThrow(/gave up after 200 ms: the outbox/);
    fault = undefined;
  });
});

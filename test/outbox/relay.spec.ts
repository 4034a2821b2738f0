import { postgres } from 'nestjs-amqp-kit/outbox';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { describeDatabase, inTransaction, newPool, pool } from '../support/database.js';
import { latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { intercepted, startOutbox } from './scene.js';

const NEVER = 3_600_000;
const WRITER = { relay: { enabled: false } };

describeDatabase('the relay', () => {
  it('wakes after a local commit, without waiting for its poll', async () => {
    const app = await startOutbox({ relay: { pollMs: NEVER } });
    for (const n of range(3)) {
      await app.send(n);
      await until(() => app.arrived().includes(n), 'the message');
    }
  });

  it('sends a row that took its id early and committed late', async () => {
    const app = await startOutbox();
    await inTransaction(async (client) => {
      await app.outbox.in(client).sendToQueue('out', 'early');
      await app.send('late');
      await until(() => app.arrived().length === 1, 'the later row');
    });
    await app.outbox.flush();
    expect(app.arrived()).toEqual(['late', 'early']);
  });

  it("sends a key's messages in the order of their commits, not of their writes", async () => {
    const writer = await startOutbox(WRITER);
    await inTransaction(async (client) => {
      await writer.outbox.in(client).sendToQueue('out', 2, { orderKey: 'a' });
      await writer.send(1, { orderKey: 'a' });
      await Promise.all([3, 4].map((n) => writer.outbox.in(client).sendToQueue('out', n, { orderKey: 'a' })));
    });
    const app = await startOutbox({ schema: writer.schema });
    await app.outbox.flush();
    expect(app.arrived()).toEqual([1, 2, 3, 4]);
  });

  it('makes a commit wait for an earlier one of its key that has its id already', async () => {
    const app = await startOutbox();
    let second!: Promise<unknown>;
    await inTransaction(async (client) => {
      await app.outbox.in(client).sendToQueue('out', 1, { orderKey: 'a' });
      await client.query('SET CONSTRAINTS ALL IMMEDIATE');
      second = app.send(2, { orderKey: 'a' });
      const blocked = 'SELECT FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY (pg_blocking_pids(pid))';
      await until(async () => (await client.query(blocked)).rowCount, 'the second commit to wait');
    });
    await second;
    await app.outbox.flush();
    expect(app.arrived()).toEqual([1, 2]);
  });

  it("doesn't deadlock transactions that write two keys in opposite orders", async () => {
    const app = await startOutbox();
    const halfway = [latch(), latch()];
    const write = (keys: string[], me: number) =>
      inTransaction(async (client) => {
        await app.outbox.in(client).sendToQueue('out', [keys[0], me], { orderKey: keys[0] });
        halfway[me].open();
        await halfway[1 - me].opened;
        await app.outbox.in(client).sendToQueue('out', [keys[1], me], { orderKey: keys[1] });
      });
    await Promise.all([write(['a', 'b'], 0), write(['b', 'a'], 1)]);
    await app.outbox.flush();
    const writersOf = (key: string) => app.arrived().flatMap(([one, me]) => (one === key ? [me] : []));
    expect(writersOf('a')).toHaveLength(2);
    expect(writersOf('a')).toEqual(writersOf('b'));
  });

  it('keeps an unroutable message as failed, and holds up only its key until it is retried', async () => {
    const app = await startOutbox({ relay: { retryDelaysMs: [10], pollMs: 20, batchSize: 50 } });
    const { messageId } = await inTransaction(async (client) => {
      const first = await app.outbox.in(client).sendToQueue('missing', 'first', { orderKey: 'a' });
      for (const n of range(250)) await app.outbox.in(client).sendToQueue('out', n, { orderKey: 'a' });
      await app.outbox.in(client).sendToQueue('out', 'other', { orderKey: 'b' });
      return first;
    });
    await expect(app.outbox.flush()).rejects.toMatchObject({ code: 'NOT_SENT' });
    expect(app.arrived()).toEqual(['other']);
    const error = expect.stringContaining('UNROUTABLE');
    expect(await app.outbox.failed()).toEqual([
      { messageId, exchange: '', routingKey: 'missing', orderKey: 'a', attempts: 2, error, failedAt: expect.any(Date) },
    ]);
    expect(await app.outbox.stats()).toMatchObject({ pending: 250, failed: 1 });
    await until(() => app.health.check('amqp').amqp.notices, 'the notice');
    expect(app.health.check('amqp').amqp).toMatchObject({
      status: 'up',
      notices: [expect.stringContaining('1 failed')],
    });

    await startOutbox({ ...WRITER, broker: app.broker, root: { topology: { queues: [{ name: 'missing' }] } } });
    expect(await app.outbox.retry([messageId, 'unknown'])).toBe(1);
    await app.send(250, { orderKey: 'a' });
    await app.outbox.flush();
    expect([app.arrived('missing'), app.arrived()]).toEqual([['first'], ['other', ...range(251)]]);
    await until(() => !app.health.check('amqp').amqp.notices, 'the notice to go');
  });

  it('frees a key whose failed message is discarded', async () => {
    const app = await startOutbox({ relay: { retryDelaysMs: [] } });
    const { messageId } = await app.send(0, { orderKey: 'a' }, 'missing');
    const behind = await app.send(1, { orderKey: 'a' });
    await expect(app.outbox.flush()).rejects.toThrow('failed messages');
    expect(await app.outbox.discard([messageId, behind.messageId])).toBe(1);
    await app.outbox.flush();
    expect(app.arrived()).toEqual([1]);
  });

  it('keeps the order of each key through refusals, with three relays', async () => {
    const relay = { retryDelaysMs: range(100).map(() => 1), pollMs: 5, batchSize: 7 };
    const app = await startOutbox({ relay });
    await Promise.all(range(2).map(() => startOutbox({ relay, schema: app.schema, broker: app.broker })));
    for (const n of range(30)) {
      if (n % 3 === 0) app.broker.nackNext(2);
      await inTransaction(async (client) => {
        for (const key of range(5)) await app.outbox.in(client).sendToQueue('out', [key, n], { orderKey: key });
      });
    }
    await app.outbox.flush();
    for (const key of range(5))
      expect(app.arrived().flatMap(([one, n]) => (one === key ? [n] : []))).toEqual(range(30));
  });

  it('fails no message in an outage of the broker', async () => {
    const app = await startOutbox({ relay: { retryDelaysMs: [], pollMs: 5 }, root: { reconnect: { fastDelayMs: 5 } } });
    app.broker.refuseConnections();
    app.broker.disconnect();
    await app.send(1);
    await expect(app.outbox.flush({ timeoutMs: 200 })).rejects.toMatchObject({ code: 'TIMEOUT' });
    expect(await app.rows()).toMatchObject([{ attempts: 0 }]);
    app.broker.acceptConnections();
    await app.outbox.flush();
    expect(app.arrived()).toEqual([1]);
  });

  it('sends a message again under the same id after dying between the confirm and the delete', async () => {
    const dead = latch();
    let died = false;
    const database = intercepted(async (sql, parameter, run) => {
      died ||= sql.includes('.relay(') && JSON.parse(parameter!).confirmed !== '{}';
      if (!died) return run();
      dead.open();
      throw new Error('gone');
    });
    const first = await startOutbox({ database, relay: { leaseMs: 200 } });
    const { messageId } = await first.send(1);
    await dead.opened;
    const second = await startOutbox({ schema: first.schema, broker: first.broker });
    await second.outbox.flush();
    expect(first.broker.queue('out').messages.map(({ properties }) => properties.messageId)).toEqual([
      messageId,
      messageId,
    ]);
  });

  it('loses nothing and keeps first arrivals in order when a frozen relay wakes after its lease', async () => {
    const writer = await startOutbox(WRITER);
    for (const n of range(10)) await writer.send(n, { orderKey: 'a' });
    const [frozen, thawed] = [latch(), latch()];
    const leases: string[] = [];
    const database = intercepted(async (sql, _, run) => {
      const rows = await run();
      if (sql.includes('.relay(')) leases.push(JSON.parse(rows[0].result).lease);
      if (!sql.includes('.read(')) return rows;
      frozen.open();
      await thawed.opened;
      return rows;
    });
    const { schema, broker } = writer;
    await startOutbox({ schema, broker, database, relay: { leaseMs: 200, batchSize: 5 } });
    await frozen.opened;
    const open = await pool.query(
      `SELECT FROM pg_stat_activity WHERE state = 'idle in transaction' AND query LIKE $1`,
      [`%${schema}%`],
    );
    expect(open.rowCount).toBe(0);
    await (await startOutbox({ schema, broker })).outbox.flush();
    thawed.open();
    await until(() => leases.length > 1, 'its next step');
    expect(leases.slice(0, 2)).toEqual(['mine', 'other']);
    expect([...new Set(writer.arrived())]).toEqual(range(10));
    expect(await writer.rows()).toEqual([]);
  });

  it('sends the last rows in the drain, and makes no query after it', async () => {
    const own = newPool();
    const afterEnd: string[] = [];
    const database = intercepted((sql, _, run) => (own.ending && afterEnd.push(sql), run()), postgres(own));
    const providers = [{ provide: 'pool', useValue: { onModuleDestroy: () => own.end() } }];
    const broker = new InMemoryBroker();
    const app = await startOutbox({ database, providers, broker, relay: { pollMs: NEVER } });
    await (await startOutbox({ ...WRITER, schema: app.schema })).send(1);
    await app.app.close();
    expect([own.ended, afterEnd, app.arrived(), await app.rows()]).toEqual([true, [], [1], []]);
  });

  it('makes one query for each poll when idle, and that writes nothing', async () => {
    const steps: number[] = [];
    const database = intercepted((sql, _, run) => (sql.includes('.relay(') && steps.push(performance.now()), run()));
    const app = await startOutbox({ database });
    const lease = async () => (await pool.query(`SELECT xmin::text, xmax::text FROM ${app.schema}.lease`)).rows;
    const before = await lease();
    await until(() => steps.length >= 6, 'six polls');
    expect(steps[5] - steps[2]).toBeGreaterThan(3 * 190);
    expect(await lease()).toEqual(before);
  });
});

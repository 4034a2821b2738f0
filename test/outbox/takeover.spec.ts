/** What a relay does when the database isn't as it left it. */
import { postgres } from 'nestjs-amqp-kit/outbox';
import { describeDatabase, newPool, pool } from '../support/database.js';
import { latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { intercepted, startOutbox } from './scene.js';

const WRITER = { relay: { enabled: false } };

/** Holds the first step back that has something to delete. */
function heldBeforeDelete() {
  const [reached, release] = [latch(), latch()];
  const database = intercepted(async (sql, parameter, run) => {
    if (!sql.includes('.relay(') || JSON.parse(parameter!).confirmed === '{}') return run();
    reached.open();
    return release.opened.then(run);
  });
  return { database, reached: reached.opened, release: release.open };
}

describeDatabase('a relay', () => {
  it('deletes no new row that got a confirmed id again, after a failover has lost the last commits', async () => {
    const writer = await startOutbox(WRITER);
    const { schema, broker } = writer;
    const { database, reached, release } = heldBeforeDelete();
    await writer.send('before');
    await startOutbox({ schema, broker, database });
    await reached;
    await pool.query(`TRUNCATE ${schema}.outbox RESTART IDENTITY; UPDATE ${schema}.lease SET step = step - 1`);
    await writer.send('after');
    release();
    await writer.outbox.flush();
    expect(writer.arrived()).toEqual(['before', 'after']);
  });

  it('deletes what it has sent, even if it has lost the lease', async () => {
    const { database, reached, release } = heldBeforeDelete();
    const app = await startOutbox({ database });
    await app.send(1, { orderKey: 'a' });
    await reached;
    await pool.query(`UPDATE ${app.schema}.lease SET holder = 'another', expires_at = now() + interval '1 hour'`);
    release();
    await app.outbox.flush();
    expect(app.arrived()).toEqual([1]);
  });

  it.each([1, 2])('keeps no other from the lease if it freezes before reading answer %i', async (nth) => {
    const writer = await startOutbox(WRITER);
    const { schema, broker } = writer;
    // More than the sockets hold, so that the server has to wait for its reader.
    for (const n of range(4)) await writer.send(Buffer.alloc(3_000_000, n));
    const client = await newPool().connect();
    const socket = (client as any).connection.stream;
    const frozen = latch();
    let statements = 0;
    const database = intercepted(async (sql, parameter, run) => {
      if (!/\.(relay|read)\(/.test(sql) || ++statements !== nth) return run();
      socket.pause();
      const answer = postgres(pool).queryIn(client, sql, parameter);
      frozen.open();
      return answer;
    });
    await startOutbox({ schema, broker, database, relay: { leaseMs: 200 } });
    try {
      await frozen.opened;
      await until(async () => (await writer.rows('lease'))[0].holder, 'it to have the lease');
      await (await startOutbox({ schema, broker })).outbox.flush({ timeoutMs: 15_000 });
      expect(writer.arrived()).toHaveLength(4);
    } finally {
      socket.resume();
      await client.query('SELECT');
      client.release();
    }
  });

  it('writes nothing while another has the lease', async () => {
    let steps = 0;
    const writer = await startOutbox(WRITER);
    const { schema } = writer;
    await writer.send(1);
    await pool.query(`UPDATE ${schema}.lease SET holder = 'another', expires_at = now() + interval '1 hour'`);
    const database = intercepted((sql, _, run) => run().finally(() => sql.includes('.relay(') && steps++));
    await startOutbox({ schema, database, relay: { pollMs: 5 } });
    await until(() => steps > 2, 'its polls');
    expect((await pool.query(`SELECT xmax::text FROM ${schema}.lease`)).rows).toEqual([{ xmax: '0' }]);
  });

  it('keeps a row that it cannot read as failed, and lists it', async () => {
    const app = await startOutbox({ relay: { retryDelaysMs: [] } });
    await pool.query(`INSERT INTO ${app.schema}.outbox (message_id, envelope, body) VALUES ('bad', '{"exch', '')`);
    await app.send(1);
    await expect(app.outbox.flush()).rejects.toMatchObject({ code: 'NOT_SENT' });
    expect(await app.outbox.failed()).toMatchObject([{ messageId: 'bad', error: expect.stringContaining('JSON') }]);
    expect(app.arrived()).toEqual([1]);
  });

  it("isn't waited for by flush() past its timeout, if the database doesn't answer", async () => {
    const database = intercepted((sql, _, run) => (sql.includes('.unsent(') ? latch().opened : run()));
    const app = await startOutbox({ database });
    await expect(app.outbox.flush({ timeoutMs: 50 })).rejects.toThrow('after 50 ms');
  });
});

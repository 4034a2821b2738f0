import { setImmediate as nextTurn } from 'node:timers/promises';
import { effectsTable, startInbox, startOutbox } from '../../outbox/scene.js';
import { databaseUrl, describeDatabase, pool, uniqueSchema } from '../../support/database.js';
import { range } from '../../support/handlers.js';
import { until } from '../../support/wait.js';
import { LIBRARIES, type Library } from './libraries.js';

for (const [name, open] of Object.entries(LIBRARIES)) {
  describeDatabase(`the adapter for ${name}`, () => {
    let library: Library;
    beforeAll(async () => void (library = await open(databaseUrl)));
    afterAll(() => library.close());

    it('makes the tables and sends what commits, whatever the schema, the key and the body hold', async () => {
      const hostile = `'"; ? $1 :a \\? ü😀`;
      const app = await startOutbox({ database: library.database, schema: uniqueSchema(hostile) });
      const body = Buffer.from(range(256));
      const send = (transaction: unknown, payload: unknown) =>
        app.outbox
          .in(transaction)
          .sendToQueue('out', payload, { orderKey: hostile, headers: { [hostile]: `\0${hostile}` } });
      const undone = library.transaction((transaction) =>
        send(transaction, 1).then(() => Promise.reject(new Error('undo'))),
      );
      await expect(undone).rejects.toThrow('undo');
      await library.transaction((transaction) => send(transaction, body));
      await app.outbox.flush();
      expect(app.broker.queue('out').messages).toMatchObject([{ body, headers: { [hostile]: `\0${hostile}` } }]);

      const later = { delayMs: 3_600_000 };
      await library.transaction((transaction) => app.outbox.in(transaction).sendToQueue('out', 'later', later));
      await app.broker.advance(later.delayMs);
      expect(app.arrived().at(-1)).toBe('later');
    });

    it('refuses what is no transaction, and one that has ended', async () => {
      const app = await startOutbox({ database: library.database, relay: { enabled: false } });
      let ended: unknown;
      await library.transaction(async (transaction) => void (ended = transaction));
      for (const handle of [library.root, ended, {}])
        await expect(app.outbox.in(handle).sendToQueue('out', 1)).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
      expect(await app.rows()).toEqual([]);
    });

    it("keeps a message's content out of the error of a write that fails", async () => {
      const app = await startOutbox({ database: library.database, relay: { enabled: false } });
      await pool.query(`ALTER TABLE ${app.schema}.outbox RENAME TO elsewhere`);
      const write = (transaction: unknown) =>
        app.outbox.in(transaction).sendToQueue('out', 1, { headers: { token: 's3cret' } });
      const error: any = await library.transaction(write).catch((thrown) => thrown);
      expect(error).toMatchObject({ code: 'NOT_SENT', message: expect.stringContaining('does not exist') });
      expect(`${error.stack} ${error.cause?.stack}`).not.toContain('s3cret');
    });

    it('handles each message once, and fails a handler that swallows an SQL error', async () => {
      const { table, effects } = await effectsTable();
      const app = await startInbox(
        {},
        async (n, { transaction }) => {
          await library.run(transaction, `INSERT INTO ${table} VALUES (${n})`);
          await app.outbox.in(transaction).sendToQueue('out', n);
          if (n === 99) await library.run(transaction, 'SELECT 1 / 0').then(undefined, () => undefined);
        },
        { database: library.database },
      );
      for (const n of [...range(20), 99, ...range(20)]) app.deliver(n);
      await app.reaches('handled', 40);
      await app.reaches('parked', 1);
      await app.outbox.flush();
      expect([await effects(), app.arrived().sort((a, b) => a - b)]).toEqual([range(20), range(20)]);
    });

    it("keeps each handler's async context, while more of them run than the pool has connections", async () => {
      const app = await startInbox(
        { concurrency: 32 },
        async (n, { transaction }) => {
          await library.run(transaction, 'SELECT 1');
          await app.outbox.in(transaction).sendToQueue('out', n);
        },
        { database: library.database, root: { propagate: ['n'] }, inbox: { maxTransactions: 32 } },
      );
      for (const n of range(32)) app.broker.sendToQueue('in', n, { messageId: `${n}`, headers: { n } });
      await until(() => app.arrived().length === 32, 'every message');
      expect(app.broker.queue('out').messages.map(({ headers }) => headers.n)).toEqual(app.arrived());
    });

    it('fails the message, and goes on, when a connection is lost between two statements', async () => {
      const name = uniqueSchema();
      const kill = 'SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = $1';
      const app = await startInbox(
        { concurrency: 1 },
        async (n, { transaction }) => {
          if (n > 0) return;
          await library.run(transaction, `SET LOCAL application_name = ${name}`);
          await pool.query(kill, [name]);
        },
        { database: library.database },
      );
      for (const n of range(3)) app.deliver(n);
      await app.reaches('handled', 2);
      await app.reaches('parked', 1);
    });

    it('commits nothing of a handler that keeps writing through its timeout', async () => {
      const { table, effects } = await effectsTable();
      const writes: Promise<unknown>[] = [];
      let stop = false;
      const app = await startInbox(
        { timeoutMs: 200 },
        async (n, { transaction }) => {
          const write = async () => library.run(transaction, `INSERT INTO ${table} VALUES (${n})`);
          for (; !stop; await nextTurn())
            await Promise.allSettled([write(), write()].map((one) => (writes.push(one), one)));
        },
        { database: library.database },
      );
      app.deliver(1);
      await app.reaches('parked', 1).finally(async () => {
        const before = writes.length;
        await until(() => writes.length > before + 4, 'late writes');
        stop = true;
      });
      expect((await Promise.allSettled(writes)).at(-1)!.status).toBe('rejected');
      expect([await effects(), await app.rows('inbox')]).toEqual([[], []]);
    });
  });
}

import { defineMessage, typed } from 'nestjs-amqp-kit';
import { AmqpOutboxModule, postgres } from 'nestjs-amqp-kit/outbox';
import { escapeIdentifier } from 'pg';
import { z } from 'zod';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { describeDatabase, inTransaction, pool, uniqueSchema } from '../support/database.js';
import { jobsProvider, latch, range } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { intercepted, startOutbox } from './scene.js';

const invalid = (text: string) => ({ code: 'INVALID_MESSAGE', message: expect.stringContaining(text) });

describeDatabase('writing to the outbox', () => {
  it('sends what commits under the id that it gave, and nothing that rolls back', async () => {
    const app = await startOutbox();
    const undone = inTransaction(async (client) => {
      await app.outbox.in(client).sendToQueue('out', 'undone');
      throw new Error('no stock');
    });
    await expect(undone).rejects.toThrow('no stock');
    const { messageId } = await app.send('kept');
    await app.outbox.flush();
    expect(app.broker.queue('out').messages).toMatchObject([{ payload: 'kept', properties: { messageId } }]);
    expect(await app.rows()).toEqual([]);
  });

  it('refuses a pool, an ended transaction and none at all', async () => {
    const app = await startOutbox({ relay: { enabled: false } });
    const ended = await inTransaction(async (client) => client);
    for (const writer of [
      app.outbox.in(pool),
      app.outbox.in(ended),
      app.outbox.in({}),
      app.outbox.in(null),
      app.outbox,
    ]) {
      await expect(writer.sendToQueue('out', 1)).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
      await expect(writer.cancel('id')).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
    }
    expect(await app.rows()).toEqual([]);
  });

  it("stores nothing for a call that wasn't awaited before the rollback", async () => {
    const probed = latch();
    const rolledBack = latch();
    const database = intercepted(async (sql, _, run) => {
      if (!sql.includes('.write(')) return run();
      probed.open();
      return rolledBack.opened.then(run);
    });
    const app = await startOutbox({ database, relay: { enabled: false } });
    let late!: Promise<unknown>;
    await inTransaction(async (client) => {
      late = app.outbox.in(client).sendToQueue('out', 1);
      await probed.opened;
      throw new Error('undo');
    }).catch(rolledBack.open);
    await expect(late).rejects.toMatchObject({ code: 'CONFIG_INVALID' });
    expect(await app.rows()).toEqual([]);
  });

  it('takes two round trips, and notifies no one', async () => {
    const statements: string[] = [];
    const app = await startOutbox({
      relay: { enabled: false },
      database: intercepted((sql, _, run) => (statements.push(sql), run())),
    });
    await until(() => statements.some((sql) => sql.includes('.forget(')), 'the boot to end');
    statements.length = 0;
    await app.send(1, { orderKey: 'a' });
    expect(statements).toHaveLength(2);
    const { rows } = await pool.query('SELECT prosrc FROM pg_proc WHERE pronamespace = $1::regnamespace', [app.schema]);
    expect(JSON.stringify([statements, rows])).not.toMatch(/notify|listen/i);
  });

  it.each([
    [{ orderKey: {} }, 'orderKey must be'],
    [{ orderKey: 'a\0' }, 'orderKey must be'],
    [{ messageId: 'a\0' }, 'messageId must be'],
    [{ delayMs: NaN }, 'delayMs must be'],
    [{ deliverAt: new Date('soon') }, 'deliverAt must be'],
    [{ deliverAt: new Date(), delayMs: 1 }, 'not both'],
    [{ timeoutMs: 5 }, 'timeoutMs is not an option'],
    [{ priority: 999 }, 'priority'],
    [{ headers: { bad: () => 1 } }, 'bad'],
  ])('refuses %p at the call, and leaves the transaction usable', async (options, text) => {
    const app = await startOutbox();
    await inTransaction(async (client) => {
      await expect(app.outbox.in(client).sendToQueue('out', 1, options as any)).rejects.toMatchObject(invalid(text));
      await app.outbox.in(client).sendToQueue('out', 2);
    });
    await app.outbox.flush();
    expect(app.arrived()).toEqual([2]);
  });

  it('checks a contract at the call, also an asynchronous one, and runs middleware once', async () => {
    const schema = z.object({ n: z.number() }).refine(async ({ n }) => n > 0);
    const contract = defineMessage({ exchange: 'orders', routingKey: 'order.{region}', schema });
    const publish = jest.fn((message) => void (message.headers.tenant = 'acme'));
    const providers = [jobsProvider({ exchange: 'orders', routingKey: '#', queue: 'all' })];
    const app = await startOutbox({ root: { middleware: [{ publish }] }, providers });
    const send = (n: number) =>
      inTransaction((client) =>
        app.outbox.in(client).publish(contract, { n }, { params: { region: 'eu' }, orderKey: 7 }),
      );
    await expect(send(0)).rejects.toMatchObject(invalid('breaks its contract'));
    await send(1);
    await app.outbox.flush();
    expect(app.broker.published()).toMatchObject([
      { routingKey: 'order.eu', payload: { n: 1 }, headers: { tenant: 'acme' } },
    ]);
    expect(publish).toHaveBeenCalledTimes(2);
  });

  it("keeps a delayed message in the database, also with the module's delays and past their maxMs", async () => {
    const app = await startOutbox({ root: { delays: { name: 'shop', maxMs: 1_000 } } });
    await app.send('later', { delayMs: 3_600_000 });
    await app.send('soon', { delayMs: 300 });

    await until(() => app.arrived().includes('soon'), 'the short delay');
    expect(await app.outbox.stats()).toMatchObject({ scheduled: 1 });
    expect(app.connection.stats().subscriptions['shop.due'].handled).toBe(0);
  });

  it('takes a message for a delayed-message exchange as sent, though no queue has it yet', async () => {
    const broker = new InMemoryBroker();
    await startApp({ driver: broker, topology: { exchanges: [{ name: 'later' }] } });
    const topology = { mode: 'skip', exchanges: [{ name: 'later', type: 'x-delayed-message' }] };
    const { outbox } = await startOutbox({ broker, root: { topology }, relay: { retryDelaysMs: [] } });
    await inTransaction((client) => outbox.in(client).publish('later', 'key', 1, { headers: { 'x-delay': 5_000 } }));

    await outbox.flush();
    expect(broker.published()).toHaveLength(1);
  });

  it('sends a scheduled message when it is due, unless it is cancelled', async () => {
    const app = await startOutbox({ relay: { pollMs: 20 } });
    const later = await app.send('cancelled', { delayMs: 3_600_000 });
    const due = Date.now() + 300;
    await app.send('due', { delayMs: 300, orderKey: 'a' });
    const sent = await app.send('past', { deliverAt: new Date(0), orderKey: 'a' });
    await until(() => app.arrived().length === 2, 'the due message');
    expect(Date.now()).toBeGreaterThanOrEqual(due);
    await app.outbox.flush();
    expect(await app.outbox.stats()).toEqual({ pending: 0, scheduled: 1, failed: 0, oldestPendingMs: 0 });
    await inTransaction(async (client) => {
      const writer = app.outbox.in(client);
      const own = await writer.sendToQueue('out', 'own', { orderKey: 'a' });
      const answers = [
        await writer.cancel(later.messageId),
        await writer.cancel(own.messageId),
        await writer.cancel(sent.messageId),
      ];
      expect(answers).toEqual([true, true, false]);
    });
    await app.outbox.flush();
    expect(app.arrived().sort()).toEqual(['due', 'past']);
    expect(await app.rows('scheduled')).toEqual([]);
  });

  it("goes by the database's clock", async () => {
    const app = await startOutbox();
    const wrong = jest.spyOn(Date, 'now').mockReturnValue(Date.now() - 86_400_000);
    await app.send('later', { delayMs: 60_000 });
    wrong.mockReturnValue(Date.now() + 3 * 86_400_000);
    await app.send('now');
    await app.outbox.flush().finally(() => wrong.mockRestore());
    expect(app.arrived()).toEqual(['now']);
  });

  it('keeps quotes in a schema, a key and an id as text', async () => {
    const hostile = `'"; ? $1 $body$ \\ ü😀--`;
    const app = await startOutbox({ schema: uniqueSchema(hostile), relay: { enabled: false } });
    await app.send(1, { orderKey: hostile, messageId: hostile });
    const { rows } = await pool.query(`SELECT order_key, message_id FROM ${escapeIdentifier(app.schema)}.outbox`);
    expect(rows).toEqual([{ order_key: hostile, message_id: hostile }]);
  });

  describeBroker('on a real broker', () => {
    it('delivers the very bytes and header types of a direct publish', async () => {
      const queue = uniqueName('outbox');
      const seen: any[] = [];
      const providers = [
        jobsProvider({ queue, retry: false }, (_, { body, properties }) => seen.push({ body, properties })),
      ];
      const app = await startOutbox({ broker: null, providers });
      const headers = {
        big: 2n ** 60n,
        at: new Date(5_000),
        raw: Buffer.of(0, 255),
        nul: '\0',
        short: typed('int16', 3),
        nested: { list: ['date', 1.5, null] },
      };
      const options = {
        headers,
        messageId: 'same',
        timestamp: new Date(9_000),
        priority: 2,
        contentType: 'application/json',
      };
      const body = Buffer.from('{"b":1.0,"a":"\\u0000","n":12345678901234567890}');
      await app.publisher.sendToQueue(queue, body, options);
      await app.send(body, options, queue);
      await until(() => seen.length === 2, 'both messages');
      expect(seen[1]).toEqual(seen[0]);
    });
  });
});

describeDatabase("the outbox's tables", () => {
  it('are made once by replicas that boot together', async () => {
    const schema = uniqueSchema();
    const [app] = await Promise.all(range(4).map(() => startOutbox({ schema })));
    expect(await app.rows('version')).toEqual([{ version: 1, oldest_supported: 1 }]);
    await startOutbox({ schema, migrate: false });
  });

  it('fail the boot if they are missing and must not be made', async () => {
    await expect(startOutbox({ migrate: false })).rejects.toThrow(/are missing.*outbox sql/);
  });

  it('may be newer, as long as they support this version', async () => {
    const { schema } = await startOutbox();
    await pool.query(`UPDATE ${schema}.version SET version = 2`);
    await startOutbox({ schema });
    await pool.query(`UPDATE ${schema}.version SET oldest_supported = 2`);
    await expect(startOutbox({ schema })).rejects.toThrow('upgrade nestjs-amqp-kit');
  });
});

describe('AmqpOutboxModule', () => {
  it.each([
    [{ database: pool }, 'database must be'],
    [{ schema: 'x'.repeat(64) }, 'schema must be'],
    [{ relay: { pollMS: 5 } }, 'did you mean pollMs'],
    [{ connection: 'audit' }, 'audit'],
  ])('refuses wrong options at boot', async (options, text) => {
    await expect(startOutbox(options as any)).rejects.toThrow(text);
  });

  it('refuses to be set up twice', async () => {
    const imports = range(2).map(() => AmqpOutboxModule.forRoot({ database: postgres(pool) }));
    await expect(startApp({}, { imports })).rejects.toThrow('set up twice');
  });

  it('is named by a handler that has inbox without it', async () => {
    const providers = [jobsProvider({ queue: 'in', inbox: true })];
    await expect(startApp({}, { providers })).rejects.toThrow('Jobs.run: inbox needs AmqpOutboxModule');
  });
});

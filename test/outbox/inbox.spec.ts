import { Catch, Controller, Injectable, ParseIntPipe, UseFilters } from '@nestjs/common';
import { Ctx, EventPattern, MessagePattern, Payload } from '@nestjs/microservices';
import { AmqpModule, AmqpRpc, AmqpSubscribe, type AmqpContext, type AmqpServerContext } from 'nestjs-amqp-kit';
import { AmqpOutboxModule, AmqpTransaction, postgres } from 'nestjs-amqp-kit/outbox';
import { firstValueFrom, of } from 'rxjs';
import { brokerOptions } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { describeDatabase, newPool, pool, uniqueSchema } from '../support/database.js';
import { latch, range } from '../support/handlers.js';
import { newClient, startServer } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { effectsTable, intercepted, startInbox, startOutbox } from './scene.js';

@Catch()
class Swallow {
  catch() {
    return of('handled');
  }
}

const AT_ONCE = { retry: { delaysMs: [0] } };

describeDatabase('the inbox', () => {
  let { write, effects } = {} as Awaited<ReturnType<typeof effectsTable>>;
  beforeEach(async () => void ({ write, effects } = await effectsTable()));
  const apply = (n: number, { transaction }: AmqpContext) => write(transaction, n);
  const applyAll = async (ns: number[], [{ transaction }]: AmqpContext[]) => {
    for (const n of ns) await write(transaction, n);
  };

  it("commits a handler's writes and messages once, and acks a duplicate without a call", async () => {
    const app = await startInbox(
      {},
      async (n, { transaction }) => {
        await write(transaction, n);
        await app.outbox.in(transaction).sendToQueue('out', n);
      },
      { relay: { pollMs: 3_600_000 } },
    );
    for (const n of [1, 1, 2, 1]) app.deliver(n);
    await app.reaches('handled', 4);
    await until(() => app.arrived().length === 2, 'both messages');
    expect([app.calls.length, await effects(), app.arrived().sort()]).toEqual([2, [1, 2], [1, 2]]);
  });

  it.each([
    ['commits', 1],
    ['rolls back', 2],
  ])('makes a second replica wait for the first, which %s', async (outcome, calls) => {
    const release = latch();
    const first = await startInbox({}, async (n, context) => {
      await apply(n, context);
      await release.opened;
      if (outcome === 'rolls back') throw new Error('no');
    });
    const second = await startInbox({}, apply, { schema: first.schema });
    first.deliver(1);
    await until(() => first.calls.length, 'the first call');
    second.deliver(1);
    const waiting = `SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock' AND query LIKE '%${first.schema}%'`;
    await until(async () => (await pool.query(waiting)).rowCount, 'the second to wait');
    release.open();
    await second.reaches('handled', 1);
    expect([first.calls.length + second.calls.length, await effects()]).toEqual([calls, [1]]);
  });

  it("gives up waiting for a replica that doesn't end its transaction, and sets a handler no limit", async () => {
    const release = latch();
    const first = await startInbox({}, () => release.opened);
    const real = postgres(pool);
    const queryIn: typeof real.queryIn = (on, sql, parameter) =>
      real.queryIn(on, sql, parameter?.replace('"waitMs":60000', '"waitMs":50'));
    const limits: string[] = [];
    const second = await startInbox(
      {},
      async (_, { transaction }) => limits.push((await transaction.query('SHOW lock_timeout')).rows[0].lock_timeout),
      { schema: first.schema, database: { ...real, queryIn } },
    );
    first.deliver(1);
    await until(() => first.calls.length, 'the first call');
    for (const n of [1, 2]) second.deliver(n);
    await second.reaches('parked', 1).finally(release.open);
    await second.reaches('handled', 1);
    expect(JSON.stringify(await second.deadLetters.list('in'))).toContain('lock timeout');
    expect([second.calls, limits]).toEqual([[2], ['0']]);
  });

  it("commits the messages that a handler didn't await", async () => {
    const app = await startInbox({}, (_, { transaction }) => {
      for (const n of range(5)) void app.outbox.in(transaction).sendToQueue('out', n);
    });
    app.deliver(1);
    await app.reaches('handled', 1);
    await app.outbox.flush();
    expect(app.arrived()).toEqual(range(5));
  });

  it("doesn't ack if a statement that wasn't awaited fails just before the commit", async () => {
    let client: any;
    const database = intercepted(async (sql, _, run) => {
      const rows = await run();
      if (sql.includes('pg_current_xact_id')) await client.query('SELECT 1 / 0').catch(() => undefined);
      return rows;
    });
    const app = await startInbox({}, (_, { transaction }) => void (client = transaction), { database });
    app.deliver(1);
    await app.reaches('parked', 1);
    expect(app.counts().handled).toBe(0);
  });

  it("ends a statement at timeoutMs, so that it doesn't keep the transaction open", async () => {
    const app = await startInbox({ timeoutMs: 100 }, (_, { transaction }) => transaction.query('SELECT pg_sleep(600)'));
    app.deliver(1);
    await app.reaches('parked', 1);
  });

  it('runs a replayed dead letter, since a failure recorded nothing', async () => {
    const app = await startInbox({}, async (n, context) => {
      await apply(n, context);
      if (app.calls.length === 1) throw new Error('no');
    });
    app.deliver(1);
    await app.reaches('parked', 1);
    expect([await effects(), await app.rows('inbox')]).toEqual([[], []]);
    await app.deadLetters.replay('in');
    await app.reaches('handled', 1);
    expect(await effects()).toEqual([1]);
  });

  it.each<[string, (context: any) => unknown, string]>([
    ['catches an SQL error', ({ transaction }) => transaction.query('SELECT 1 / 0').catch(() => 0), "can't commit"],
    ['acks and then throws', (context) => (context.ack(), Promise.reject(new Error('late'))), 'late'],
    ['gives the message up', (context) => context.deadLetter('mine'), 'mine'],
    ['ends the transaction', ({ transaction }) => transaction.query('ROLLBACK'), 'has ended'],
    [
      'loses its connection',
      ({ transaction }) => transaction.query('SELECT pg_terminate_backend(pg_backend_pid())'),
      'terminat',
    ],
  ])('neither acks nor commits when a handler %s', async (_, then, text) => {
    const app = await startInbox({}, (n, context) => apply(n, context).then(() => then(context)));
    app.deliver(1);
    await app.reaches('parked', 1);
    await app.reaches('inFlight', 0);
    expect(JSON.stringify((await app.deadLetters.list('in'))[0].error)).toContain(text);
    expect([app.counts().handled, await effects(), await app.rows('inbox')]).toEqual([0, [], []]);
  });

  it('holds a manual ack back until the commit', async () => {
    const [acked, release] = [latch(), latch()];
    const app = await startInbox({ ack: 'manual' }, async (n, context) => {
      context.ack();
      acked.open();
      await release.opened;
      await apply(n, context);
    });
    app.deliver(1);
    await acked.opened;
    expect(app.counts().handled).toBe(0);
    release.open();
    app.deliver(1);
    await app.reaches('handled', 2);
    expect(await effects()).toEqual([1]);
  });

  it('rolls back at timeoutMs, and lets the late handler neither write nor ack', async () => {
    const release = latch();
    let late: unknown;
    const app = await startInbox({ timeoutMs: 5_000 }, async (n, context) => {
      await apply(n, context);
      app.calls.push('wrote');
      await release.opened;
      context.ack();
      late = await (async () => apply(2, context))().catch((error) => error);
    });
    app.deliver(1);
    await until(() => app.calls.includes('wrote'), 'the write');
    await app.broker.advance(5_000);
    await app.reaches('parked', 1);
    release.open();
    expect(await until(() => late, 'the late write')).toMatchObject({ code: 'CONFIG_INVALID' });
    expect([app.counts().handled, await effects()]).toEqual([0, []]);
  });

  it('decides on a message whose channel was lost while its handler ran', async () => {
    const release = latch();
    const app = await startInbox({}, (n, context) => apply(n, context).then(() => release.opened));
    app.deliver(1);
    await until(() => app.calls.length, 'the call');
    app.broker.disconnect();
    release.open();
    await app.reaches('handled', 1);
    expect([app.calls, await effects()]).toEqual([[1], [1]]);
  });

  it("retries when the commit's answer is lost, and then finds the message done", async () => {
    const real = postgres(pool);
    let lose = false;
    const transaction = async (work: any): Promise<any> => {
      const result = await real.transaction(work);
      if (!lose) return result;
      lose = false;
      throw new Error('Connection terminated unexpectedly');
    };
    const app = await startInbox({ retry: { delaysMs: [0], inPlace: true } }, apply, {
      database: { ...real, transaction },
    });
    lose = true;
    app.deliver(1);
    await app.reaches('handled', 1);
    expect([app.counts().retried, app.calls, await effects()]).toEqual([1, [1], [1]]);
  });

  it('leaves connections for the relay and for handlers that use the pool', async () => {
    const small = newPool({ max: 10 });
    const release = latch();
    const app = await startInbox(
      { concurrency: 32 },
      async (n, context) => {
        await release.opened;
        await small.query('SELECT 1');
        await apply(n, context);
      },
      { database: postgres(small) },
    );
    for (const n of range(64)) app.deliver(n);
    await until(() => app.calls.length >= 8, 'the transactions');
    await app.send('relayed');
    await app.outbox.flush();
    release.open();
    await app.reaches('handled', 64);
    expect(await effects()).toEqual(range(64));
  });

  it('parks a message with no id as invalid, unless a key gives one', async () => {
    const app = await startInbox(AT_ONCE, apply);
    app.deliver(1, '');
    await app.reaches('parked', 1);
    expect(await app.deadLetters.list('in')).toMatchObject([{ reason: 'invalid' }]);
    const keyed = await startInbox({ inbox: { key: ({ body }) => `\0${String(body).repeat(9_000)}` } }, apply);
    for (const n of [1, 1, 2]) keyed.deliver(n, '');
    await keyed.reaches('handled', 3);
    expect(await effects()).toEqual([1, 2]);
  });

  it('gives a batch only its new messages, in one transaction', async () => {
    const app = await startInbox({ batch: { size: 4, waitMs: 60_000 }, concurrency: 1 }, applyAll);
    for (const n of [1, 2, 2, 3, 3, 4, 1]) app.deliver(n);
    app.deliver(5, '');
    await app.reaches('handled', 7);
    await app.reaches('parked', 1);
    expect([app.calls, await effects()]).toEqual([
      [[1, 2, 3], [4]],
      [1, 2, 3, 4],
    ]);
  });

  it('runs a batch again without the item that its handler gave up', async () => {
    const app = await startInbox({ batch: { size: 3, waitMs: 60_000 } }, async (ns, contexts) => {
      await applyAll(ns, contexts);
      contexts[ns.indexOf(2)]?.deadLetter();
    });
    for (const n of [1, 2, 3]) app.deliver(n);
    await app.reaches('handled', 2);
    expect([await effects(), (await app.rows('inbox')).length]).toEqual([[1, 3], 2]);
  });

  it('records no item that a pipe refuses, and keeps no write of one whose error a filter swallows', async () => {
    @Injectable()
    class Batches {
      @UseFilters(Swallow)
      @AmqpSubscribe({ queue: 'in', inbox: true, batch: { size: 3, waitMs: 60_000 }, concurrency: 1 })
      async run(@Payload(ParseIntPipe) ns: number[], @AmqpTransaction() transaction: unknown) {
        for (const n of ns) await write(transaction, n);
        if (ns.includes(4)) throw new Error('halfway');
      }
    }
    const app = await startOutbox({ providers: [Batches] });
    for (const n of [1, 'x', 2, 3, 4, 5]) app.broker.sendToQueue('in', n, { messageId: `${n}` });
    await until(() => app.connection.stats().subscriptions['Batches.run'].handled === 5, 'five acks');
    expect(await effects()).toEqual([1, 2, 3, 5]);
    expect((await app.rows('inbox')).map((row) => row.message_id).sort()).toEqual(['1', '2', '3', '5']);
  });

  it("takes a stream's offset as the id, for each reader by itself", async () => {
    const reader = (name: string) =>
      ({ name, queue: { name: 'in', type: 'stream' }, stream: { from: 'first' }, retry: undefined }) as const;
    const read = async (name: string, scene = {}) => {
      const app = await startInbox(reader(name), apply, scene);
      if (!('broker' in scene)) for (const n of [1, 2]) app.deliver(n, '');
      await until(() => app.connection.stats().subscriptions[name].handled === 2, 'both messages');
      return app;
    };
    const { schema, broker } = await read('a');
    expect((await read('a', { schema, broker })).calls).toEqual([]);
    expect((await read('b', { schema, broker })).calls).toEqual([1, 2]);
  });

  it('forgets old ids, however many, and keeps new ones', async () => {
    const first = await startOutbox();
    await pool.query(`INSERT INTO ${first.schema}.inbox SELECT 'in', n, now() - interval '8 days' FROM generate_series(1, 2500) n;
      INSERT INTO ${first.schema}.inbox VALUES ('in', 'new', now() - interval '6 days')`);
    await startOutbox({ schema: first.schema });
    await until(async () => (await first.rows('inbox')).length <= 1, 'the clean-up');
    expect(await first.rows('inbox')).toMatchObject([{ message_id: 'new' }]);
  });

  it('applies from defaults to all but RPC handlers, and is refused on those', async () => {
    @Injectable()
    class Both {
      @AmqpRpc({ queue: 'ask' })
      ask(_: unknown, context: AmqpContext) {
        return context.transaction === undefined;
      }

      @AmqpSubscribe({ queue: 'in' })
      run(n: number, context: AmqpContext) {
        return apply(n, context);
      }
    }
    const app = await startOutbox({ providers: [Both], root: { defaults: { inbox: true } } });
    await app.publisher.sendToQueue('in', 1);
    await until(async () => (await effects()).length, 'the write');
    expect(await app.rpc.request('', 'ask', 1)).toBe(true);
    const root = { subscriptions: { 'Both.ask': { inbox: true } } };
    await expect(startOutbox({ providers: [Both], root })).rejects.toThrow('an RPC handler has no inbox');
  });

  describeBroker('on an AmqpServer', () => {
    it('serves events, holds their acks back, and leaves requests alone', async () => {
      @Controller()
      class Events {
        @EventPattern('ok')
        async ok(@Payload() n: number, @Ctx() context: AmqpServerContext, @AmqpTransaction() transaction: unknown) {
          context.getChannelRef().ack(context.getMessage());
          await write(transaction, n);
          if (n === 2) throw new Error('after the ack');
        }

        @UseFilters(Swallow)
        @EventPattern('swallowed')
        async swallowed(@Payload() n: number, @AmqpTransaction() transaction: unknown) {
          await write(transaction, n);
          throw new Error('halfway');
        }

        @MessagePattern('ask')
        ask(@Ctx() context: AmqpServerContext) {
          return context.getAmqpContext().transaction === undefined;
        }
      }
      const queue = uniqueName('inbox');
      const imports = [
        AmqpModule.forRoot(brokerOptions()),
        AmqpOutboxModule.forRoot({ database: postgres(pool), schema: uniqueSchema() }),
      ];
      const inbox = { key: ({ body }: AmqpContext) => String(body) };
      const { counts } = await startServer(
        { queue, inbox, retry: false, noAck: false },
        { imports, controllers: [Events] },
      );
      const client = newClient({ queue });
      for (const [pattern, n] of [
        ['ok', 1],
        ['ok', 1],
        ['ok', 2],
        ['swallowed', 3],
      ])
        await firstValueFrom(client.emit(pattern, n));
      await until(() => counts().handled === 3 && counts().parked === 1, 'all four');
      expect(await effects()).toEqual([1]);
      expect(await firstValueFrom(client.send('ask', 1))).toBe(true);
    });
  });
});

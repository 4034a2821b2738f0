/**
 * Each opens with `{ pool, databaseUrl, url, queue }`, and gives `write(client, payload, key)`, which stores a message in
 * the client's transaction, `relay()`, which starts sending, and the `table` that it reads. The peers send with amqplib's
 * confirms, and only the first keeps a key's order.
 */
import { randomUUID } from 'node:crypto';

async function confirmingSender({ url, queue }) {
  const { connect } = await import('amqplib');
  const channel = await (await connect(url, { noDelay: true })).createConfirmChannel();
  return (body, messageId) =>
    new Promise((resolve, reject) => {
      const options = { persistent: true, mandatory: true, contentType: 'application/json', messageId };
      channel.sendToQueue(queue, body, options, (error) => (error ? reject(error) : resolve()));
    });
}

const json = (payload) => Buffer.from(JSON.stringify(payload));

export async function bootKit({ pool, url }, enabled) {
  await import('reflect-metadata');
  const { NestFactory } = await import('@nestjs/core');
  const { AmqpConnection, AmqpModule } = await import('nestjs-amqp-kit');
  const { AmqpOutbox, AmqpOutboxModule, postgres } = await import('nestjs-amqp-kit/outbox');
  const imports = [
    AmqpModule.forRoot({ url }),
    AmqpOutboxModule.forRoot({ database: postgres(pool), relay: { enabled } }),
  ];
  const app = await NestFactory.createApplicationContext({ module: class Bench {}, imports }, { logger: ['error'] });
  return { app, outbox: app.get(AmqpOutbox), connection: app.get(AmqpConnection) };
}

/** With `local`, the app that relays also writes. Otherwise it learns of a write only by polling, as another process does. */
const kit = (local) => async (setting) => {
  let { outbox } = await bootKit(setting, false);
  return {
    table: 'amqp_kit.outbox',
    write: (client, payload, orderKey) => outbox.in(client).sendToQueue(setting.queue, payload, { orderKey }),
    async relay() {
      const relaying = await bootKit(setting, true);
      if (local) ({ outbox } = relaying);
    },
  };
};

export const contenders = {
  kit: kit(true),
  'kit-remote': kit(false),

  /** Selects a batch, publishes it pipelined, and deletes it in one statement. It has no order, no lease and no retries. */
  async 'bare-loop'(setting) {
    const { pool } = setting;
    const send = await confirmingSender(setting);
    await pool.query('CREATE TABLE outbox (id bigserial PRIMARY KEY, body bytea NOT NULL)');
    async function loop() {
      for (;;) {
        const { rows } = await pool.query('SELECT id, body FROM outbox ORDER BY id LIMIT 1000');
        await Promise.all(rows.map(({ id, body }) => send(body, id)));
        if (rows.length > 0) await pool.query('DELETE FROM outbox WHERE id = ANY ($1)', [rows.map(({ id }) => id)]);
        else await new Promise((resolve) => setTimeout(resolve, 1));
      }
    }
    return {
      table: 'outbox',
      write: (client, payload) => client.query('INSERT INTO outbox (body) VALUES ($1)', [json(payload)]),
      relay: () => void loop(),
    };
  },

  async 'pg-transactional-outbox'(setting) {
    const { default: library } = await import('pg-transactional-outbox');
    const send = await confirmingSender(setting);
    const setup = { outboxOrInbox: 'outbox', schema: 'peer', table: 'outbox', nextMessagesName: 'next_messages' };
    for (const step of ['dropAndCreateTable', 'createPollingFunction', 'setupPollingIndexes'])
      await setting.pool.query(library.DatabaseSetup[step](setup));
    const settings = {
      dbSchema: 'peer',
      dbTable: 'outbox',
      nextMessagesFunctionSchema: 'peer',
      nextMessagesFunctionName: 'next_messages',
      nextMessagesBatchSize: 100,
      nextMessagesPollingIntervalInMs: 10,
      enableMaxAttemptsProtection: false,
      enablePoisonousMessageProtection: false,
    };
    const config = {
      outboxOrInbox: 'outbox',
      dbListenerConfig: { connectionString: setting.databaseUrl, max: 30 },
      settings,
    };
    const logger = library.getDisabledLogger();
    const store = library.initializeMessageStorage(config, logger);
    const handler = { handle: ({ id, payload }) => send(json(payload), id) };
    return {
      table: 'peer.outbox',
      write(client, payload, segment) {
        const concurrency = segment === undefined ? 'parallel' : 'sequential';
        const names = { aggregateType: 'bench', aggregateId: 'bench', messageType: 'bench' };
        return store({ id: randomUUID(), ...names, segment, concurrency, payload }, client);
      },
      relay: () => void library.initializePollingMessageListener(config, handler, logger),
    };
  },

  async 'graphile-worker'(setting) {
    const { Logger, run, runMigrations } = await import('graphile-worker');
    const send = await confirmingSender(setting);
    const options = { connectionString: setting.databaseUrl, logger: new Logger(() => () => undefined) };
    await runMigrations(options);
    const worker = { concurrentJobs: 200, localQueue: { size: 1000 }, completeJobBatchDelay: 0, failJobBatchDelay: 0 };
    const taskList = { send: (payload, { job }) => send(json(payload), job.id) };
    return {
      table: 'graphile_worker._private_jobs',
      write: (client, payload) =>
        client.query(`SELECT graphile_worker.add_job('send', $1::json)`, [JSON.stringify(payload)]),
      relay: () => run({ ...options, noHandleSignals: true, taskList, preset: { worker } }),
    };
  },

  async 'pg-boss'(setting) {
    const { default: PgBoss } = await import('pg-boss');
    const send = await confirmingSender(setting);
    const boss = await new PgBoss(setting.databaseUrl).start();
    await boss.createQueue('send');
    const sendAll = (jobs) => Promise.all(jobs.map(({ id, data }) => send(json(data), id))).then(() => undefined);
    return {
      table: 'pgboss.job',
      write: (client, payload) =>
        boss.send('send', payload, { db: { executeSql: (sql, values) => client.query(sql, values) } }),
      // Half a second is its shortest interval, also between full batches.
      relay: () => boss.work('send', { batchSize: 10_000, pollingIntervalSeconds: 0.5 }, sendAll),
    };
  },
};

/** Apps with an outbox, on the in-memory broker and the real database. */
import type { ModuleMetadata } from '@nestjs/common';
import type { AmqpModuleOptions, SubscribeOptions } from 'nestjs-amqp-kit';
import {
  AmqpOutbox,
  AmqpOutboxModule,
  postgres,
  type AmqpOutboxOptions,
  type OutboxDatabase,
  type OutboxPublishOptions,
} from 'nestjs-amqp-kit/outbox';
import { AmqpTestingModule, InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { startApp } from '../support/app.js';
import { inTransaction, pool, uniqueSchema } from '../support/database.js';
import { jobsProvider } from '../support/handlers.js';
import { until } from '../support/wait.js';

export interface Scene extends Partial<AmqpOutboxOptions> {
  /** `null` for the real one. */
  broker?: InMemoryBroker | null;
  root?: Partial<AmqpModuleOptions>;
  providers?: ModuleMetadata['providers'];
}

export async function startOutbox({ broker = new InMemoryBroker(), root, providers, ...options }: Scene = {}) {
  const { schema = uniqueSchema() } = options;
  const imports = [AmqpOutboxModule.forRoot({ database: postgres(pool), ...options, schema })];
  const topology = broker ? { queues: [{ name: 'out' }] } : undefined;
  if (broker) imports.push(AmqpTestingModule.forRoot(broker));
  const built = await startApp({ topology, ...root }, { imports, providers });
  const outbox = built.app.get(AmqpOutbox);
  return Object.assign(built, {
    outbox,
    schema,
    broker: broker!,
    /** Commits one message. */
    send: (payload: unknown, options?: OutboxPublishOptions, queue = 'out') =>
      inTransaction((client) => outbox.in(client).sendToQueue(queue, payload, options)),
    arrived: (queue = 'out') => broker!.queue(queue).messages.map(({ payload }) => payload as any),
    rows: async (table = 'outbox') => (await pool.query(`SELECT * FROM ${schema}.${table}`)).rows,
  });
}

/** A table for handlers to write to. */
export async function effectsTable() {
  const schema = uniqueSchema();
  const table = `${schema}.effects`;
  await pool.query(`CREATE SCHEMA ${schema}; CREATE TABLE ${table} (n integer)`);
  return {
    table,
    write: (client: any, n: number) => client.query(`INSERT INTO ${table} VALUES (${n})`),
    effects: async () => (await pool.query(`SELECT n FROM ${table} ORDER BY n`)).rows.map(({ n }) => n),
  };
}

/** An app with one handler on the queue `in`. A failure parks at once, unless `options` say otherwise. */
export async function startInbox(
  options: SubscribeOptions,
  handle: (payload: any, context: any) => unknown,
  scene: Scene = {},
) {
  const calls: any[] = [];
  const provider = jobsProvider({ queue: 'in', inbox: true, retry: false, ...options }, (payload, context) => {
    calls.push(payload);
    return handle(payload, context);
  });
  const app = await startOutbox({ ...scene, providers: [provider] });
  const counts = () => app.connection.stats().subscriptions['Jobs.run'];
  return Object.assign(app, {
    calls,
    counts,
    deliver: (n: number, messageId = `id-${n}`) => app.broker.sendToQueue('in', n, { messageId }),
    reaches: (count: 'handled' | 'parked' | 'inFlight' | 'retried', wanted: number) =>
      until(() => counts()[count] === wanted, `${count} to be ${wanted}`),
  });
}

type Around = (sql: string, parameter: string | undefined, run: () => Promise<any>) => Promise<any>;

/** The real database, with `around` wrapped around each statement but those that make the tables. */
export function intercepted(around: Around, database: OutboxDatabase = postgres(pool)): OutboxDatabase {
  return {
    ...database,
    query: (sql, parameter) => around(sql, parameter, () => database.query(sql, parameter)),
    queryIn(on, sql, parameter) {
      const run = () => database.queryIn(on, sql, parameter);
      return sql.startsWith('CREATE') ? run() : around(sql, parameter, run);
    },
  };
}

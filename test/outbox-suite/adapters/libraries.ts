/** Each library as an app would use it. This file is type-checked, which holds each adapter to its transaction's type. */
import { MikroORM, type EntityManager as MikroManager } from '@mikro-orm/postgresql';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle as openDrizzle } from 'drizzle-orm/node-postgres';
import { knex as openKnex, type Knex } from 'knex';
import { Kysely, PostgresDialect, sql as kyselySql, type Transaction } from 'kysely';
import {
  drizzle,
  knex,
  kysely,
  mikroOrm,
  postgres,
  prisma,
  typeorm,
  type OutboxDatabase,
} from 'nestjs-amqp-kit/outbox';
import { Pool, type PoolClient } from 'pg';
import { DataSource, type EntityManager } from 'typeorm';
import { PrismaClient, type Prisma } from '../../../.cache/prisma-client/index.js';

export interface Library<T = unknown> {
  database: OutboxDatabase<T>;
  /** What is not a transaction, but is easily passed for one. */
  root: unknown;
  /** The library's own way, not the adapter's. */
  transaction(work: (transaction: T) => Promise<unknown>): Promise<unknown>;
  run(transaction: T, sql: string): PromiseLike<unknown>;
  close(): Promise<unknown>;
}

type TransactionOf<Database> = Database extends OutboxDatabase<infer T> ? T : never;
type IsTyped<T> = unknown extends T ? never : true;

/** Compiles only if the adapter has worked out a type by itself. */
function typed<Database>(database: Database, _: IsTyped<TransactionOf<Database>>): Database {
  return database;
}

export const LIBRARIES: Record<string, (url: string) => Promise<Library>> = {
  async pg(connectionString): Promise<Library<PoolClient>> {
    const pool = new Pool({ connectionString });
    const database = postgres(pool);
    return {
      database: typed(database, true),
      root: pool,
      transaction: (work) => database.transaction(work),
      run: (client, sql) => client.query(sql),
      close: () => pool.end(),
    };
  },

  async TypeORM(url): Promise<Library<EntityManager>> {
    const source = await new DataSource({ type: 'postgres', url }).initialize();
    const database = typeorm(source);
    return {
      database: typed(database, true),
      root: source.manager,
      transaction: (work) => source.transaction(work),
      run: (manager, sql) => manager.query(sql),
      close: () => source.destroy(),
    };
  },

  async Prisma(connectionString) {
    const client = new PrismaClient({ adapter: new PrismaPg({ connectionString }) });
    const database = prisma(client);
    const library: Library<TransactionOf<typeof database>> = {
      database: typed(database, true),
      root: client,
      transaction: (work) => client.$transaction((transaction: Prisma.TransactionClient) => work(transaction)),
      run: (transaction, sql) => transaction.$executeRawUnsafe(sql),
      close: () => client.$disconnect(),
    };
    return library;
  },

  async Drizzle(connectionString) {
    const db = openDrizzle(new Pool({ connectionString }));
    const database = drizzle(db);
    const library: Library<TransactionOf<typeof database>> = {
      database: typed(database, true),
      root: db,
      transaction: (work) => db.transaction(work),
      run: (transaction, sql) => transaction.execute(drizzleSql.raw(sql)),
      close: () => db.$client.end(),
    };
    return library;
  },

  async Kysely(connectionString): Promise<Library<Transaction<{ orders: { id: string } }>>> {
    // As the manual says, since the adapter can't reach Kysely's pool.
    const pool = new Pool({ connectionString }).on('connect', (client) => client.on('error', () => undefined));
    const dialect = new PostgresDialect({ pool });
    const db = new Kysely<{ orders: { id: string } }>({ dialect });
    const database = kysely(db);
    return {
      database: typed(database, true),
      root: db,
      transaction: (work) => db.transaction().execute(work),
      run: (transaction, sql) => kyselySql.raw(sql).execute(transaction),
      close: () => db.destroy(),
    };
  },

  async Knex(connection): Promise<Library<Knex.Transaction>> {
    const db = openKnex({ client: 'pg', connection });
    const database = knex(db);
    return {
      database: typed(database, true),
      root: db,
      transaction: (work) => db.transaction(work),
      run: (transaction, sql) => transaction.raw(sql),
      close: () => db.destroy(),
    };
  },

  async MikroORM(clientUrl): Promise<Library<MikroManager>> {
    const orm = await MikroORM.init({ clientUrl, entities: [], discovery: { warnWhenNoEntities: false } });
    const database = mikroOrm(orm);
    return {
      database: typed(database, true),
      root: orm.em.fork(),
      transaction: (work) => orm.em.fork().transactional(work),
      run: (manager, sql) => manager.execute(sql),
      close: () => orm.close(),
    };
  },
};

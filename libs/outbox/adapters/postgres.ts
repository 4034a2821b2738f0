import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, guarded, parametersOf, whileOpen, withClient, type PooledClient } from './support.js';

interface PgQueryable {
  query(sql: string, values?: string[]): Promise<{ rows: OutboxRows; command?: string }>;
}

interface PgClient extends PgQueryable, PooledClient {}

interface PgPool<Client> extends PgQueryable {
  readonly totalCount: number;
  readonly options?: { readonly max?: number };
  connect(): Promise<Client>;
  /** Never called. TypeScript infers from overloads by their position, and `pg` has this one last. */
  connect(callback: never): void;
}

/** For a `Pool` of `pg`. A transaction is a client on which `BEGIN` has run. */
export function postgres<Client extends PgClient>(pool: PgPool<Client>): OutboxDatabase<Client> {
  expectMethods(pool?.totalCount === undefined ? undefined : pool, ['connect'], 'postgres() needs a Pool of pg');
  const queryIn = async (on: PgQueryable, sql: string, parameter?: string) =>
    (await on.query(sql, parametersOf(parameter))).rows;
  return {
    poolSize: pool.options?.max,
    query: (sql, parameter) => queryIn(pool, sql, parameter),
    queryIn,
    transaction: (work) =>
      withClient({ connect: () => pool.connect() }, async (client, discard) => {
        try {
          await client.query('BEGIN');
          const result = await whileOpen((assertOpen) => work(guarded(client, assertOpen)));
          const { command } = await client.query('COMMIT');
          if (command === 'ROLLBACK') throw new Error('The transaction was rolled back, since a statement had failed');
          return result;
        } catch (error) {
          await client.query('ROLLBACK').catch(discard);
          throw error;
        }
      }),
  };
}

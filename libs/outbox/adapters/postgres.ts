import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, guarded, parametersOf, whileOpen } from './support.js';

interface PgQueryable {
  query(sql: string, values?: string[]): Promise<{ rows: OutboxRows }>;
}

interface PgClient extends PgQueryable {
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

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
    async transaction(work) {
      const client = await pool.connect();
      let broken = false;
      // Without a listener, a connection that is lost between two statements would end the process.
      const onError = () => void (broken = true);
      client.on('error', onError);
      try {
        await client.query('BEGIN');
        const result = await whileOpen((assertOpen) => work(guarded(client, assertOpen)));
        await client.query('COMMIT');
        return result;
      } catch (error) {
        await client.query('ROLLBACK').catch(onError);
        throw error;
      } finally {
        if (!broken) client.off('error', onError);
        client.release(broken);
      }
    },
  };
}

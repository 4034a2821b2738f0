import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, parametersOf } from './support.js';

interface Queryable {
  raw(sql: string, bindings: string[]): PromiseLike<{ rows: OutboxRows }>;
}

interface Knex<Transaction> {
  readonly client: { readonly pool?: { readonly max?: number } };
  transactionProvider(): () => Promise<Transaction>;
  transaction<Result>(work: (transaction: NoInfer<Transaction>) => Promise<Result>): Promise<Result>;
}

/** For a Knex instance on `pg`. A transaction is what `db.transaction()` hands over. */
export function knex<Transaction>(db: Knex<Transaction>): OutboxDatabase<Transaction> {
  expectMethods(db, ['transaction', 'raw'], 'knex() needs a Knex instance');
  const queryIn = async (on: unknown, sql: string, parameter?: string) =>
    (await (on as Queryable).raw(sql.replace('$1', '?'), parametersOf(parameter))).rows;
  return {
    poolSize: db.client.pool?.max,
    query: (sql, parameter) => queryIn(db, sql, parameter),
    queryIn,
    transaction: (work) => db.transaction(work),
  };
}

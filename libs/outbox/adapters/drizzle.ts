import { invalidConfig } from '../../core/errors.js';
import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, parametersOf, whileOpen, withClient, type PooledClient } from './support.js';

interface Drizzle<Transaction> {
  transaction<Result>(work: (transaction: Transaction) => Promise<Result>): Promise<Result>;
}

/** `execute()` takes a parameter only through Drizzle's `sql` tag, which this package can't import. */
interface Session {
  prepareQuery(
    query: { sql: string; params: string[] },
    ...rest: unknown[]
  ): { execute(): Promise<{ rows: OutboxRows }> };
}

interface Internals {
  readonly _: { readonly session: Session };
  readonly $client?: {
    readonly totalCount?: number;
    readonly options?: { readonly max?: number };
    connect(): Promise<PooledClient>;
  };
}

/** For Drizzle on a `Pool` of `pg` (`drizzle-orm/node-postgres`). A transaction is what `db.transaction()` hands over. */
export function drizzle<Transaction>(db: Drizzle<Transaction>): OutboxDatabase<Transaction> {
  const expected = "drizzle() needs a database from 'drizzle-orm/node-postgres', on a Pool";
  expectMethods(db, ['transaction'], expected);
  const { $client: pool } = db as unknown as Internals;
  if (pool?.totalCount === undefined) throw invalidConfig(expected);
  const queryIn = async (on: unknown, sql: string, parameter?: string) => {
    const query = { sql, params: parametersOf(parameter) };
    return (await (on as Internals)._.session.prepareQuery(query, undefined, undefined, false).execute()).rows;
  };
  return {
    poolSize: pool.options?.max,
    query: (sql, parameter) => queryIn(db, sql, parameter),
    queryIn,
    // Left to take a client itself, Drizzle ends the process if that is lost, and never releases one on which BEGIN fails.
    transaction: (work) =>
      withClient(pool, (client) => {
        const shared = (db as unknown as Internals)._.session;
        const session = Object.create(shared, { client: { value: client } }) as Session & Drizzle<Transaction>;
        return session.transaction((transaction) =>
          whileOpen((assertOpen) => {
            guard(session, assertOpen);
            return work(transaction);
          }),
        );
      }),
  };
}

/** A transaction's session would go on using its connection after the end. */
function guard(session: Session, assertOpen: () => void): void {
  const prepare = session.prepareQuery.bind(session);
  session.prepareQuery = (query, ...rest) => {
    if (query.sql !== 'commit' && query.sql !== 'rollback') assertOpen();
    return prepare(query, ...rest);
  };
}

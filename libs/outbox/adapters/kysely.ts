import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, parametersOf, whileOpen } from './support.js';

interface Kysely<Transaction> {
  transaction(): { execute<Result>(work: (transaction: Transaction) => Promise<Result>): Promise<Result> };
}

interface Executor {
  executeQuery(compiled: object): Promise<{ rows: OutboxRows }>;
  withPlugin(plugin: object): unknown;
}

/** For a `Kysely` instance. A transaction is what `db.transaction().execute()` hands over. */
export function kysely<Transaction>(db: Kysely<Transaction>): OutboxDatabase<Transaction> {
  expectMethods(db, ['transaction', 'executeQuery'], 'kysely() needs a Kysely instance');
  const queryIn = async (on: unknown, sql: string, parameter?: string) => {
    // What `CompiledQuery.raw()` makes.
    const query = { kind: 'RawNode', sqlFragments: [sql], parameters: [] };
    const compiled = { sql, query, parameters: parametersOf(parameter), queryId: { queryId: 'amqp-kit' } };
    return (await (on as Executor).executeQuery(compiled)).rows;
  };
  return {
    query: (sql, parameter) => queryIn(db, sql, parameter),
    queryIn,
    transaction: (work) =>
      db.transaction().execute((transaction) =>
        whileOpen((assertOpen) => {
          // Kysely takes statements until the rollback is answered, and they would run after it, in autocommit.
          const plugin = {
            transformQuery: ({ node }: { node: unknown }) => (assertOpen(), node),
            transformResult: ({ result }: { result: unknown }) => Promise.resolve(result),
          };
          return work((transaction as Executor).withPlugin(plugin) as Transaction);
        }),
      ),
  };
}

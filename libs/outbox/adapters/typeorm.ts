import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, parametersOf, transactionEnded } from './support.js';

interface Queryable {
  query(sql: string, parameters?: string[], ...rest: never[]): Promise<unknown>;
}

interface EntityManager extends Queryable {
  readonly queryRunner?: Queryable;
}

interface DataSource<Manager> extends Queryable {
  readonly manager: Manager;
  readonly options: object;
  transaction<Result>(work: (manager: NoInfer<Manager>) => Promise<Result>): Promise<Result>;
}

/** For TypeORM's `DataSource`. A transaction is the `EntityManager` that `source.transaction()` hands over. */
export function typeorm<Manager extends EntityManager>(source: DataSource<Manager>): OutboxDatabase<Manager> {
  expectMethods(source, ['transaction', 'createQueryRunner'], "typeorm() needs TypeORM's DataSource");
  const { poolSize, extra } = source.options as { poolSize?: number; extra?: { max?: number } };
  const queryIn = (on: Queryable, sql: string, parameter?: string) =>
    on.query(sql, parametersOf(parameter)) as Promise<OutboxRows>;
  return {
    poolSize: extra?.max ?? poolSize,
    query: (sql, parameter) => queryIn(source, sql, parameter),
    queryIn,
    transaction: (work) =>
      source.transaction((manager) =>
        work(manager).catch((error: unknown) => {
          allowOnlyRollback(manager.queryRunner as Queryable);
          throw error;
        }),
      ),
  };
}

/** TypeORM takes statements until the rollback is answered, and they would run after it, in autocommit. */
function allowOnlyRollback(runner: Queryable): void {
  const query = runner.query.bind(runner);
  // Inside a nested transaction, TypeORM would roll back only to the savepoint, and release the connection as it is.
  runner.query = (sql) => (sql.startsWith('ROLLBACK') ? query('ROLLBACK') : Promise.reject(transactionEnded()));
}

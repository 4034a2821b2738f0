import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, parametersOf } from './support.js';

interface EntityManager {
  fork(): this;
  execute(sql: string, parameters: string[]): Promise<unknown>;
  transactional<Result>(work: (manager: this) => Promise<Result>): Promise<Result>;
}

interface MikroOrm<Manager> {
  readonly em: Manager;
  readonly config: { get(key: 'pool'): { readonly max?: number } | undefined };
}

/** For a `MikroORM` on PostgreSQL. A transaction is the `EntityManager` that `em.transactional()` hands over. */
export function mikroOrm<Manager extends EntityManager>(orm: MikroOrm<Manager>): OutboxDatabase<Manager> {
  expectMethods(orm?.em, ['transactional', 'execute'], 'mikroOrm() needs a MikroORM instance with an SQL driver');
  const queryIn = (on: EntityManager, sql: string, parameter?: string) =>
    on.execute(sql.replace('$1', '?'), parametersOf(parameter)) as Promise<OutboxRows>;
  return {
    poolSize: orm.config.get('pool')?.max,
    query: (sql, parameter) => queryIn(orm.em.fork(), sql, parameter),
    queryIn,
    transaction: (work) => orm.em.fork().transactional(work),
  };
}

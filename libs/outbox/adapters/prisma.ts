import { MAX_TIMER_MS } from '../../core/schema.js';
import type { OutboxDatabase, OutboxRows } from '../database.js';
import { expectMethods, guarded, parametersOf, whileOpen } from './support.js';

interface Queryable {
  $queryRawUnsafe(sql: string, ...values: string[]): PromiseLike<unknown>;
}

interface PrismaClient extends Queryable {
  $transaction<Result>(
    work: (transaction: Queryable) => Promise<Result>,
    options: { maxWait: number; timeout: number },
  ): Promise<Result>;
}

type PrismaTransaction<Client> = Omit<
  Client,
  '$connect' | '$disconnect' | '$on' | '$transaction' | '$use' | '$extends'
>;

/** Prisma's own limits, 2 s for a connection and 5 s in all, would fail handlers that have no `timeoutMs`. */
const LIMITS = { maxWait: 30_000, timeout: MAX_TIMER_MS };

/** For a `PrismaClient`. A transaction is the client that an interactive `$transaction()` hands over. */
export function prisma<Client extends PrismaClient>(client: Client): OutboxDatabase<PrismaTransaction<Client>> {
  expectMethods(client, ['$transaction', '$queryRawUnsafe'], 'prisma() needs a PrismaClient');
  const queryIn = async (on: unknown, sql: string, parameter?: string) =>
    (await (on as Queryable).$queryRawUnsafe(sql, ...parametersOf(parameter))) as OutboxRows;
  return {
    query: (sql, parameter) => queryIn(client, sql, parameter),
    queryIn,
    transaction: (work) =>
      // Prisma lets statements that it has batched resolve even after the end.
      client.$transaction(
        (transaction) => whileOpen((assertOpen) => work(guarded(transaction as Client, assertOpen, isModel))),
        LIMITS,
      ),
  };
}

function isModel(key: PropertyKey): boolean {
  return typeof key === 'string' && /^[a-z]/i.test(key);
}

/** The database that all test files share. It may be someone's own, so a test touches only schemas from `uniqueSchema`. */
import { randomBytes } from 'node:crypto';
import { escapeIdentifier, Pool, type PoolClient, type PoolConfig } from 'pg';

/** Means something only inside `describeDatabase`. */
export const databaseUrl = process.env.DATABASE_URL || 'postgres://no-database.invalid';

const schemas: string[] = [];
const pools: Pool[] = [];

/** Ended after this file's tests. */
export function newPool(config: PoolConfig = {}): Pool {
  const made = new Pool({ connectionString: databaseUrl, idleTimeoutMillis: 1_000, ...config });
  pools.push(made.on('error', () => undefined));
  return made;
}

export const pool = newPool();

afterAll(async () => {
  for (const schema of schemas) await pool.query(`DROP SCHEMA IF EXISTS ${escapeIdentifier(schema)} CASCADE`);
  await Promise.all(pools.filter((one) => !one.ending).map((one) => one.end()));
});

/** A `describe` that is skipped, and reported as such, when there is no database. */
export function describeDatabase(name: string, body: () => void): void {
  if (process.env.DATABASE_URL) describe(name, body);
  else describe.skip(`${name} [needs a database]`, body);
}

export function uniqueSchema(suffix = ''): string {
  schemas.push(`test_${randomBytes(6).toString('hex')}${suffix}`);
  return schemas.at(-1)!;
}

/** Runs `work` in a transaction, as an app on `pg` would. */
export async function inTransaction<T>(work: (client: PoolClient) => Promise<T>, from = pool): Promise<T> {
  const client = await from.connect();
  try {
    await client.query('BEGIN');
    const result = await work(client);
    await client.query('COMMIT');
    return result;
  } catch (error) {
    await client.query('ROLLBACK');
    throw error;
  } finally {
    client.release();
  }
}

import { invalidConfig } from '../../core/errors.js';
import { convert } from '../../core/schema.js';
import type { OutboxDatabase, OutboxRows } from '../database.js';
import { version1 } from './version-1.js';

export const DEFAULT_SCHEMA = 'amqp_kit';

/** Each leads from the version before it. */
const MIGRATIONS = [version1];
export const VERSION = MIGRATIONS.length;

/** PostgreSQL would cut a longer name short. */
export const schemaName = convert('a name of 1 to 63 bytes', (value) =>
  typeof value === 'string' && value !== '' && Buffer.byteLength(value) <= 63 && !/[\0\p{Cs}]/u.test(value)
    ? value
    : undefined,
);

/** Anything but plain letters is escaped, since libraries look for `?` and `$1` inside quotes too. */
export function quoted(schema: string): string {
  if (/^\w+$/.test(schema)) return `"${schema}"`;
  const escape = (char: string) => `\\+${(char.codePointAt(0) as number).toString(16).padStart(6, '0')}`;
  return `U&"${schema.replace(/\W/gu, escape)}"`;
}

/** The statements that lead from version `from` to today's. */
export function migrationStatements(schema: string, from: number, hasSchema = false): string[] {
  const statements = MIGRATIONS.slice(from).flatMap((migration) => migration(quoted(schema)));
  // Even with IF NOT EXISTS, it needs a privilege that the schema's owner may lack.
  return from > 0 || hasSchema ? statements : [`CREATE SCHEMA IF NOT EXISTS ${quoted(schema)}`, ...statements];
}

/** Brings the tables to today's version or, without `migrate`, only checks that they are. */
export async function prepareTables(database: OutboxDatabase, schema: string, migrate: boolean): Promise<void> {
  const { version } = await inspect((sql, parameter) => database.query(sql, parameter), schema);
  if (version >= VERSION) return;
  if (!migrate) {
    const state = version === 0 ? 'are missing' : `have version ${version}, and ${VERSION} is needed`;
    const fix = 'Run what `nestjs-amqp-kit outbox sql` prints, or boot the app with migrate: true';
    throw invalidConfig(`The outbox's tables in schema '${schema}' ${state}. ${fix}`);
  }
  await database.transaction(async (transaction) => {
    const query = (sql: string, parameter?: string) => database.queryIn(transaction, sql, parameter);
    // So that a replica that had to wait for the lock sees what the first one made.
    await query('SET TRANSACTION ISOLATION LEVEL READ COMMITTED');
    await query(`SET LOCAL lock_timeout = '60s'`);
    await query('SELECT pg_advisory_xact_lock(1634562417, hashtext($1::text))::text AS result', schema);
    const now = await inspect(query, schema);
    for (const statement of migrationStatements(schema, now.version, now.hasSchema)) await query(statement);
  });
}

async function inspect(query: (sql: string, parameter?: string) => Promise<OutboxRows>, schema: string) {
  const [found] = await query(
    `SELECT c.relname::text AS result FROM pg_namespace n
     LEFT JOIN pg_class c ON c.relnamespace = n.oid AND c.relname = 'version' WHERE n.nspname = $1::text`,
    schema,
  );
  if (!found?.result) return { hasSchema: found !== undefined, version: 0 };
  const [row] = await query(`SELECT version::text, oldest_supported::text AS oldest FROM ${quoted(schema)}.version`);
  const version = Number(row.version);
  if (Number(row.oldest) > VERSION) {
    throw invalidConfig(`The outbox's tables in schema '${schema}' have version ${version}; upgrade nestjs-amqp-kit`);
  }
  return { hasSchema: true, version };
}

import { createRequire } from 'node:module';
import { join } from 'node:path';
import { hasCode, orElse } from '../../core/errors.js';
import { integer, type Schema } from '../../core/schema.js';
import { postgres } from '../../outbox/adapters/postgres.js';
import { DEFAULT_SCHEMA, migrationStatements, schemaName } from '../../outbox/tables/migrations.js';
import { reasonOf, Tables } from '../../outbox/tables/tables.js';
import type { Invocation } from '../arguments.js';
import { CommandError, EXIT_CODE, usageError } from '../exit.js';
import type { OptionValues } from '../options.js';
import type { Terminal } from '../terminal.js';
import { formatCount, printableJson } from '../text.js';

const CONNECT_TIMEOUT_MS = 10_000;
const DEFAULT_LIMIT = 100;

type Pool = Parameters<typeof postgres>[0] & { end(): Promise<void>; on(event: 'error', listener: () => void): void };

export async function runOutboxCommand({ command, values }: Invocation, terminal: Terminal): Promise<number> {
  const schema = checked(schemaName, values.schema ?? DEFAULT_SCHEMA, '--schema');
  if (command === 'outbox sql') {
    await terminal.print(migrationStatements(schema, 0).flatMap((statement) => `${statement};\n`.split('\n')));
  } else if (command === 'outbox status') {
    const limit =
      values.limit === 'all' ? Number.MAX_SAFE_INTEGER : checked(integer(1), values.limit ?? DEFAULT_LIMIT, '--limit');
    await terminal.print(await withTables(values, schema, (tables) => status(tables, limit, values)));
  } else {
    if ((values.id === undefined) === (values.all === undefined)) throw usageError('Give either --id or --all');
    const selection = { all: values.all, messageIds: values.id === undefined ? [] : [values.id] };
    const retried = await withTables(values, schema, (tables) => tables.call<number>('retry', selection));
    await terminal.print([
      values.json ? printableJson({ retried }) : `Retrying ${formatCount(retried, 'failed message')}.`,
    ]);
  }
  return EXIT_CODE.success;
}

async function status(tables: Tables, limit: number, { json }: OptionValues): Promise<string[]> {
  const [stats, failedMessages] = [await tables.stats(), await tables.failed(limit)];
  if (json) return printableJson({ ...stats, failedMessages }, 2).split('\n');
  const age = stats.pending > 0 ? `, the oldest for ${Math.round(stats.oldestPendingMs / 1000)} s` : '';
  return [
    `Pending:   ${stats.pending}${age}`,
    `Scheduled: ${stats.scheduled}`,
    `Failed:    ${stats.failed}`,
    ...failedMessages.flatMap(({ messageId, orderKey, attempts, failedAt, error }) => [
      '',
      `${messageId}  ${failedAt.toISOString()}  ${formatCount(attempts, 'attempt')}${orderKey === undefined ? '' : `  key ${orderKey}`}`,
      `  ${error}`,
    ]),
  ];
}

function checked<T>(schema: Schema<T>, value: unknown, option: string): T {
  const problems: string[] = [];
  const result = schema(value, option, problems);
  if (problems.length > 0) throw usageError(problems[0]);
  return result;
}

async function withTables<T>(values: OptionValues, schema: string, use: (tables: Tables) => Promise<T>): Promise<T> {
  const pool = openPool(values['database-url'] ?? process.env.DATABASE_URL);
  try {
    const tables = new Tables(postgres(pool), schema, false);
    await tables.prepare();
    return await use(tables);
  } catch (error) {
    const context = hasCode(error, 'CONFIG_INVALID') ? '' : "Can't use the database: ";
    throw new CommandError(EXIT_CODE.brokerFailed, `${context}${reasonOf(error)}`);
  } finally {
    // Not awaited, since it would wait for a query that has timed out.
    void pool.end();
  }
}

/** With the app's own `pg`, since this package depends on no database library. */
function openPool(connectionString: string | undefined): Pool {
  if (!connectionString) throw usageError('Name the database with --database-url or DATABASE_URL');
  if (!/^postgres(ql)?:\/\//.test(connectionString)) throw usageError(`The database's URL must start with postgres://`);
  const load = createRequire(join(process.cwd(), 'package.json'));
  const pg = orElse(() => load('pg') as { Pool: new (options: object) => Pool }, undefined);
  if (pg === undefined)
    throw usageError(`This command needs the package pg. Run it in your app's folder, or install pg`);
  const pool = new pg.Pool({ connectionString, connectionTimeoutMillis: CONNECT_TIMEOUT_MS, max: 1 });
  // The next query reports it.
  pool.on('error', () => undefined);
  return pool;
}

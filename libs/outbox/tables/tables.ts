import { AmqpError, messageOf, orElse, propertyOf } from '../../core/errors.js';
import { within } from '../../runtime/index.js';
import type { BacklogState } from '../backlog.js';
import type { OutboxDatabase } from '../database.js';
import { readEnvelope } from './envelope.js';
import { prepareTables, quoted } from './migrations.js';

/** What is in the outbox, whichever replica wrote it. */
export interface OutboxStats {
  /** Due, and neither sent nor failed. */
  readonly pending: number;
  /** Not due yet. */
  readonly scheduled: number;
  readonly failed: number;
  /** For how long the oldest pending message has waited, or 0. */
  readonly oldestPendingMs: number;
}

/** A message that the broker kept refusing or couldn't route. */
export interface OutboxFailedMessage {
  readonly messageId: string;
  readonly exchange: string;
  readonly routingKey: string;
  /** Later messages with this key wait until this one is sent or discarded. */
  readonly orderKey: string | undefined;
  readonly attempts: number;
  /** The last failure's code and text. */
  readonly error: string;
  readonly failedAt: Date;
}

type Address = Pick<OutboxFailedMessage, 'exchange' | 'routingKey'>;
type FailedRow = Pick<OutboxFailedMessage, 'messageId' | 'attempts' | 'error'> & {
  orderKey: string | null;
  envelope: string;
  failedAt: number;
};

/** A message as the relay reads it. The body is in base64. */
export type Row = Readonly<Record<'id' | 'attempts' | 'envelope' | 'body', string> & { key: string | null }>;

const QUERY_TIMEOUT_MS = 30_000;
const MIGRATION_TIMEOUT_MS = 120_000;

/** Whether PostgreSQL's `text` holds this as it is, and an index takes it. */
export function isStorable(text: string): boolean {
  return Buffer.byteLength(text) <= 255 && !/[\0\p{Cs}]/u.test(text);
}

/** Why a statement failed. Some libraries quote its SQL and parameter, which holds a message, and keep the reason aside. */
export function reasonOf(error: unknown): string {
  const cause = propertyOf(error, 'cause');
  const text = messageOf(cause !== undefined && !(error instanceof AmqpError) ? cause : error);
  return text.replace(/^SELECT .*(AS result|::jsonb\)) - /s, '');
}

/** Calls the functions of one schema. Each takes JSON and gives JSON, which every library passes alike. */
export class Tables {
  readonly #quoted: string;
  #prepared: Promise<void> | undefined;

  constructor(
    readonly database: OutboxDatabase,
    private readonly schema: string,
    private readonly migrate: boolean,
  ) {
    this.#quoted = quoted(schema);
  }

  prepare(): Promise<void> {
    return (this.#prepared ??= inTime(prepareTables(this.database, this.schema, this.migrate), MIGRATION_TIMEOUT_MS));
  }

  async call<Result>(name: string, argument: object = {}): Promise<Result> {
    const [row] = await inTime(this.database.query(this.#sqlOf(name), JSON.stringify(argument)), QUERY_TIMEOUT_MS);
    return JSON.parse(row.result as string) as Result;
  }

  async callIn<Result>(transaction: unknown, name: string, argument: object): Promise<Result> {
    const [row] = await this.database.queryIn(transaction, this.#sqlOf(name), JSON.stringify(argument));
    return JSON.parse(row.result as string) as Result;
  }

  /** The rows with these ids, in order, as far as `bytes` allows. The last one may go beyond it. */
  async read(ids: string, bytes: number): Promise<readonly Row[]> {
    const sql = `SELECT * FROM ${this.#quoted}.read($1::text::jsonb)`;
    return (await inTime(this.database.query(sql, JSON.stringify({ ids, bytes })), QUERY_TIMEOUT_MS)) as Row[];
  }

  /** Outside a transaction, each statement has another. Fails if the transaction has been aborted. */
  async idOf(transaction: unknown): Promise<string> {
    const [row] = await this.database.queryIn(transaction, 'SELECT pg_current_xact_id()::text AS result');
    return row.result as string;
  }

  stats(): Promise<OutboxStats> {
    return this.call('stats');
  }

  async failed(limit: number): Promise<OutboxFailedMessage[]> {
    const rows = await this.call<FailedRow[]>('list_failed', { limit });
    return rows.map(({ envelope, orderKey, failedAt, ...rest }) => {
      // An envelope that can't be read may be why it has failed.
      const { exchange, routingKey } = orElse<Address>(() => readEnvelope(envelope), { exchange: '', routingKey: '' });
      return { ...rest, exchange, routingKey, orderKey: orderKey ?? undefined, failedAt: new Date(failedAt) };
    });
  }

  async backlog(): Promise<BacklogState> {
    const s = this.#quoted;
    const sql = `SELECT json_build_object(
      'tablesId', concat_ws('/', extract(epoch FROM pg_postmaster_start_time()), current_database(), $1::text),
      'hasDue', count(*) FILTER (WHERE due_at <= now()) > 0,
      'nextInMs', ceil(extract(epoch FROM min(due_at) FILTER (WHERE due_at > now()) - now()) * 1000))::text AS result
    FROM (
      SELECT due_at FROM ${s}.scheduled
      UNION ALL SELECT retry_at FROM ${s}.outbox WHERE state = 'waiting'
      UNION ALL SELECT now() FROM ${s}.outbox WHERE state = 'ready') AS unsent`;
    const [row] = await this.database.query(sql, this.schema);
    return JSON.parse(row.result as string) as BacklogState;
  }

  /** For tests. It passes over rows that a transaction holds, since that may be one which the test lets hang. */
  async advance(ms: number): Promise<void> {
    const s = this.#quoted;
    const sql = `WITH step AS (SELECT $1::text::float8 * interval '1 millisecond' AS length), scheduled AS (
      UPDATE ${s}.scheduled SET due_at = due_at - step.length FROM step
      WHERE id IN (SELECT id FROM ${s}.scheduled FOR UPDATE SKIP LOCKED))
    UPDATE ${s}.outbox SET retry_at = retry_at - step.length FROM step
    WHERE id IN (SELECT id FROM ${s}.outbox WHERE state = 'waiting' FOR UPDATE SKIP LOCKED)`;
    await this.database.query(sql, String(ms));
  }

  #sqlOf(name: string): string {
    return `SELECT ${this.#quoted}.${name}($1::text::jsonb) AS result`;
  }
}

function inTime<T>(work: Promise<T>, timeoutMs: number): Promise<T> {
  const late = () => new AmqpError('TIMEOUT', `The database didn't answer within ${timeoutMs} ms`);
  return within(work, timeoutMs, undefined, late, { keepsProcessAlive: false });
}

/** The rows that a statement gives. Every column that the outbox reads is text. */
export type OutboxRows = readonly Record<string, unknown>[];

/**
 * How the outbox reaches PostgreSQL through the app's own library and pool. A statement has at most one parameter, which
 * is text. It stands in the SQL once, as `$1`, and the SQL has no question mark.
 */
export interface OutboxDatabase<Transaction = unknown> {
  /** Runs a statement outside any transaction. */
  query(sql: string, parameter?: string): Promise<OutboxRows>;
  /** Runs a statement in `transaction`. */
  queryIn(transaction: Transaction, sql: string, parameter?: string): Promise<OutboxRows>;
  /** Commits if `work` resolves, and rolls back if it rejects. From then on, the handle must refuse every statement. */
  transaction<Result>(work: (transaction: Transaction) => Promise<Result>): Promise<Result>;
  /** How many connections the pool may open. Default: 10. */
  readonly poolSize?: number;
}

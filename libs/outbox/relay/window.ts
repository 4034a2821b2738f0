import { randomUUID } from 'node:crypto';
import { asAmqpError, hasCode, type AmqpError } from '../../core/errors.js';
import { Fifo, type Publisher } from '../../runtime/index.js';
import { readEnvelope } from '../tables/envelope.js';
import type { Row } from '../tables/tables.js';

export interface Failure {
  readonly id: string;
  readonly key: string | null;
  readonly attempts: number;
  /** Missing if it has failed for good. */
  readonly retryMs: number | undefined;
  readonly error: string;
}

export interface WindowListener {
  onSending(messageId: string | undefined): void;
  onConfirmed(): void;
  onFailed(failure: Failure): void;
}

const CONFIRM_TIMEOUT_MS = 15_000;
const OUTAGE_RETRY_MS = 1_000;
const MAX_ERROR_LENGTH = 2_000;

/**
 * The rows that a relay has taken under one lease. Keys are sent side by side, and a key's next row only once the one
 * before is confirmed. That alone keeps first arrivals in order, even if a relay that has lost its lease goes on sending.
 */
export class Window {
  /** Names the lease. It is never used again, which fences off a relay that was frozen. */
  readonly holder = randomUUID();
  /** The ids of the rows that are sent or wait for their turn. */
  readonly taken = new Set<string>();
  bytes = 0;
  /** Confirmed, and not deleted yet. */
  readonly confirmed: Pick<Row, 'id' | 'envelope'>[] = [];
  /** Those that the database doesn't know of yet. Until it does, no later row of their keys is taken. */
  readonly failures: Failure[] = [];

  /** For each key with a row on its way: the rows behind that one. */
  readonly #behind = new Map<string, Fifo<Row>>();
  readonly #abort = new AbortController();

  constructor(
    private readonly publisher: Publisher,
    private readonly retryDelaysMs: readonly number[],
    private readonly listener: WindowListener,
  ) {}

  add(rows: readonly Row[]): void {
    const failedKeys = new Set(this.failures.map(({ key }) => key));
    const first: Row[] = [];
    for (const row of rows) {
      const { id, key } = row;
      if (key !== null && failedKeys.has(key)) continue;
      this.taken.add(id);
      this.bytes += sizeOf(row);
      const behind = key === null ? undefined : this.#behind.get(key);
      if (behind) behind.push(row);
      else first.push(row);
      if (key !== null && !behind) this.#behind.set(key, new Fifo());
    }
    // Only now, since a send can fail at once, and must then find the rows behind it.
    for (const row of first) this.#send(row);
  }

  /** Sends nothing more. The rows stay in the table as they are. */
  close(): void {
    this.#abort.abort();
  }

  #send(row: Row): void {
    try {
      const message = Object.assign(readEnvelope(row.envelope), { body: Buffer.from(row.body, 'base64') });
      this.listener.onSending(message.properties.messageId);
      this.publisher.sendEncoded(message, CONFIRM_TIMEOUT_MS, this.#abort.signal, (error) => this.#settle(row, error));
    } catch (error) {
      this.#settle(row, asAmqpError(error, 'INVALID_MESSAGE'));
    }
  }

  #settle(row: Row, error: AmqpError | undefined): void {
    const { id, key, envelope } = row;
    const behind = key === null ? undefined : this.#behind.get(key);
    const stops = error !== undefined || this.#abort.signal.aborted;
    this.#remove(row);
    let next = behind?.shift();
    for (; stops && next; next = behind?.shift()) this.#remove(next);
    if (next) this.#send(next);
    else if (key !== null) this.#behind.delete(key);

    if (error === undefined) {
      this.confirmed.push({ id, envelope });
      return this.listener.onConfirmed();
    }
    if (this.#abort.signal.aborted) return;
    const failure = this.#failureOf(row, error);
    this.failures.push(failure);
    this.listener.onFailed(failure);
  }

  #remove(row: Row): void {
    this.taken.delete(row.id);
    this.bytes -= sizeOf(row);
  }

  #failureOf({ id, key, ...row }: Row, cause: AmqpError): Failure {
    const attempts = Number(row.attempts);
    const error = `${cause.code}: ${cause.message}`.slice(0, MAX_ERROR_LENGTH).replace(/[\0\p{Cs}]/gu, '\ufffd');
    // These say nothing about the message, so they cost it no attempt.
    if (hasCode(cause, 'NOT_SENT', 'OUTCOME_UNKNOWN', 'CLOSED', 'CONNECTION_LOST', 'TIMEOUT'))
      return { id, key, attempts, retryMs: OUTAGE_RETRY_MS, error };
    return { id, key, attempts: attempts + 1, retryMs: this.retryDelaysMs[attempts], error };
  }
}

function sizeOf(row: Row): number {
  return row.envelope.length + row.body.length;
}

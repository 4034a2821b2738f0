/** Turns what a broker refuses into errors that name the handler, the cause and the fix. */
import { AmqpError, asAmqpError, wrapError, type AmqpErrorCode } from '../../core/errors.js';

/** As permissions name it. */
export const DEFAULT_EXCHANGE = `the default exchange (amq.default), whose name is empty on LavinMQ`;
export const WITHOUT_SIDE_QUEUES = `do without side queues: retry: { inPlace: true } and deadLetter: 'broker' or false`;

export type Fixes = Partial<Record<AmqpErrorCode, string>>;

/** An error that isn't about `attempt` itself, such as a lost connection, is left as it is. */
export function explain(thrown: unknown, owner: string, attempt: string, fixes: Fixes): AmqpError {
  const error = asAmqpError(thrown, 'PROTOCOL_ERROR');
  if (error.code === 'CONNECTION_LOST' || error.code === 'CLOSED') return error;
  const fix = fixes[error.code];
  const cause = error.replyText ?? error.message;
  return wrapError(error.code, `${owner}: can't ${attempt}: ${cause}${fix ? `. ${fix}` : ''}`, error);
}

export function withRetryable(error: AmqpError, retryable: boolean, code = error.code): AmqpError {
  const { cause, replyCode, replyText } = error;
  return new AmqpError(code, error.message, { cause, replyCode, replyText, retryable });
}

/** One error for several. If some are refusals, the temporary faults are left out: only refusals need someone to act. */
export function combine(errors: readonly AmqpError[]): AmqpError {
  const refusals = errors.filter((error) => !error.retryable);
  if (refusals.length === 0) return errors[0];
  const lines = [
    ...new Set(refusals.flatMap((error) => error.message.split('\n- ').slice(error.message.includes('\n- ') ? 1 : 0))),
  ];
  if (lines.length === 1) return refusals[0];
  return wrapError(refusals[0].code, [`${lines.length} problems:`, ...lines].join('\n- '), refusals[0]);
}

/** Waits for all of `work`, so that every conflict is reported together. */
export async function allOrCombined(work: readonly Promise<unknown>[]): Promise<void> {
  const results = await Promise.allSettled(work);
  const errors = results.flatMap((result) =>
    result.status === 'rejected' ? [asAmqpError(result.reason, 'PROTOCOL_ERROR')] : [],
  );
  if (errors.length > 0) throw combine(errors);
}

/**
 * What lies behind an error. Of each cause only the name, the code and the message are read: an HTTP client's error also
 * holds its request, with the secrets in it. Nothing here throws, whatever the error is.
 */
import { orElse, propertyOf } from '../../core/errors.js';
import { describeError } from './unprocessable.js';

const MAX_VISITED = 1_000;
const MAX_CAUSES = 10;
const MAX_CAUSE_LENGTH = 500;
/** Of a name or a code. */
const MAX_WORD_LENGTH = 100;
/** Leaves room in a log line for the causes. */
const MAX_LEAD_LENGTH = 1_000;

interface Cause {
  readonly code: string | undefined;
  readonly message: string;
  readonly line: string;
}

export function codeOf(error: unknown): string | undefined {
  return textOf(propertyOf(error, 'code'), MAX_WORD_LENGTH);
}

/** One line for each cause, outermost first, such as `Error [ECONNRESET]: socket hang up`. */
export function causeLinesOf(error: unknown): string[] {
  return causesOf(error).map(({ line }) => line);
}

/** For a log: the error in one line, with its code and causes where they say more than its message. */
export function describeWithCauses(error: unknown, message = describeError(error)): string {
  const code = codeOf(error);
  const lead = message.slice(0, MAX_LEAD_LENGTH);
  let text = code === undefined || lead.includes(code) ? lead : `${lead} [${code}]`;
  for (const cause of causesOf(error)) {
    if (!cause.message || !text.includes(cause.message) || !text.includes(cause.code ?? '')) {
      text += `; caused by ${cause.line}`;
    }
  }
  return text === lead ? message : text;
}

/** Of too many, the first ones and the last, which in a chain is the root cause. */
function causesOf(error: unknown): Cause[] {
  const found = new Set([error]);
  const byLine = new Map<string, Cause>();
  // A Set's loop also visits what is added during it.
  for (const current of found) {
    for (const inner of directCausesOf(current)) if (found.size < MAX_VISITED) found.add(inner);
    const cause = Object.is(current, error) ? undefined : readCause(current);
    if (cause?.line) byLine.set(cause.line, cause);
  }
  const causes = [...byLine.values()];
  causes.splice(MAX_CAUSES - 1, causes.length - MAX_CAUSES);
  return causes;
}

/** Its `cause`, an `AggregateError`'s members, and the two errors of a failed `using`. */
function directCausesOf(error: unknown): unknown[] {
  const names = propertyOf(error, 'name') === 'SuppressedError' ? ['error', 'suppressed'] : ['cause'];
  const errors = propertyOf(error, 'errors');
  const count = orElse(() => (Array.isArray(errors) ? Math.min(errors.length, MAX_VISITED) : 0), 0);
  const members = Array.from({ length: count }, (_, index) => propertyOf(errors, index));
  return [...names.map((name) => propertyOf(error, name)), ...members];
}

function readCause(cause: unknown): Cause {
  const isObject = typeof cause === 'object';
  const name = isObject ? textOf(propertyOf(cause, 'name'), MAX_WORD_LENGTH) : undefined;
  const code = codeOf(cause);
  const message = textOf(isObject ? propertyOf(cause, 'message') : cause, MAX_CAUSE_LENGTH) ?? '';
  const label = [name, code && `[${code}]`].filter(Boolean).join(' ');
  return { code, message, line: [label, message].filter(Boolean).join(': ') };
}

/** On one line. `undefined` for an object, which is never printed. */
function textOf(value: unknown, maxLength: number): string | undefined {
  if (!['string', 'number', 'bigint', 'symbol'].includes(typeof value)) return undefined;
  return String(value).slice(0, maxLength).replace(/\s+/g, ' ').trim() || undefined;
}

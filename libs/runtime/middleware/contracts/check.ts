/** Runs a schema, and puts what it finds into words. */
import { AmqpError } from '../../../core/errors.js';
import type { SchemaIssue, SchemaResult, StandardSchema } from '../../../core/standard-schema.js';
import { isThenable, within } from '../../support/promises.js';

const MAX_LISTED_ISSUES = 10;
const MAX_ISSUE_LENGTH = 200;
const MAX_UNCHECKED_REPLIES = 10_000;

/** A schema's answer: at once, unless the schema is asynchronous. */
export type Eventually<T> = T | Promise<T>;

/** A value's way out of a schema, or why it has none. */
export type Checked =
  { readonly value: unknown; readonly problems?: undefined } | { readonly problems: readonly string[] };

/** Throws or rejects only if the schema itself does. */
export function check(schema: StandardSchema, value: unknown): Eventually<Checked> {
  return andThen(schema['~standard'].validate(value), read);
}

/** `then` for what may be there already, so that a synchronous schema costs no promise. */
export function andThen<T, U>(value: Eventually<T>, next: (value: T) => Eventually<U>): Eventually<U> {
  return isThenable(value) ? Promise.resolve(value).then(next) : next(value);
}

/** Fails with `TIMEOUT` if the answer takes longer than `timeoutMs`, and with the signal's reason if that aborts. */
export function inTime<T>(answer: Eventually<T>, timeoutMs: number, signal?: AbortSignal): Eventually<T> {
  if (!isThenable(answer)) return answer;
  const late = (): Error =>
    signal?.aborted
      ? (signal.reason as Error)
      : new AmqpError('TIMEOUT', `the schema gave no answer within ${timeoutMs} ms`);
  return within(answer, timeoutMs, signal, late, { keepsProcessAlive: false });
}

/** A stream of replies can't be slowed down to an asynchronous schema's pace. Throws if too many wait already. */
export function limitUnchecked(waiting: number): void {
  if (waiting < MAX_UNCHECKED_REPLIES) return;
  throw new AmqpError('BUFFER_FULL', `${waiting} replies wait for their schema; slow the stream`);
}

function read(result: SchemaResult): Checked {
  if (!result.issues) return { value: result.value };
  const problems = [...result.issues].slice(0, MAX_LISTED_ISSUES).map(describe);
  const more = result.issues.length - problems.length;
  return { problems: more > 0 ? [...problems, `and ${more} more`] : problems };
}

/** As `stops[2].lat: Expected a number`. A key or a message may quote the payload, so it is cut short. */
function describe({ path = [], message }: SchemaIssue): string {
  const steps = Array.from(path, (segment, index) => {
    const key = typeof segment === 'object' ? segment.key : segment;
    return typeof key === 'number' ? `[${key}]` : `${index > 0 ? '.' : ''}${String(key)}`;
  });
  const text = steps.length > 0 ? `${steps.join('')}: ${message}` : message;
  return text.length > MAX_ISSUE_LENGTH ? `${text.slice(0, MAX_ISSUE_LENGTH)}…` : text;
}

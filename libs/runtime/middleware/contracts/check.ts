/** Runs a Standard Schema. */
import { AmqpError } from '../../../core/errors.js';
import type { SchemaIssue, SchemaResult, StandardSchema } from '../../../core/standard-schema.js';
import { andThen, isThenable, within, type Eventually } from '../../support/promises.js';

const MAX_LISTED_ISSUES = 10;
const MAX_ISSUE_LENGTH = 200;

/** A schema's output, or its problems in words. */
export type Checked =
  { readonly value: unknown; readonly problems?: undefined } | { readonly problems: readonly string[] };

/** Throws or rejects only if the schema itself does. */
export function check(schema: StandardSchema, value: unknown): Eventually<Checked> {
  return andThen(schema['~standard'].validate(value), read);
}

/** As `check`, but fails with `TIMEOUT` after `timeoutMs`, and with a signal's reason if one of `signals` aborts. */
export function checkInTime(
  schema: StandardSchema,
  value: unknown,
  timeoutMs: number,
  signals: readonly (AbortSignal | undefined)[] = [],
): Eventually<Checked> {
  const answer = check(schema, value);
  if (!isThenable(answer)) return answer;
  const late = (): Error =>
    (signals.find((signal) => signal?.aborted)?.reason as Error | undefined) ??
    new AmqpError('TIMEOUT', `the schema gave no answer within ${timeoutMs} ms`);
  return within(answer, timeoutMs, signals, late, { keepsProcessAlive: false });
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

import { AmqpError, messageOf } from '../../core/errors.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import { within } from '../support/promises.js';

export interface Credentials {
  /** Default: the `username` option, else the URL's. */
  username?: string;
  password: string;
  /** When the password stops working: a date, or milliseconds or seconds since 1970. */
  expiresAt?: Date | number;
}

export type CredentialsProvider = () => Credentials | PromiseLike<Credentials>;

export interface Lease {
  readonly username: string | undefined;
  readonly password: string;
  readonly expiresAtMs: number | undefined;
}

/** As milliseconds this is 1973, as seconds the year 5138; a token's `exp` claim is in seconds. */
const SECONDS_BELOW = 1e11;
const MIN_RENEWAL_DELAY_MS = 250;

export async function fetchLease(
  provider: CredentialsProvider,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Lease> {
  let given: Partial<Credentials> | undefined;
  try {
    given = await within(
      Promise.resolve().then(provider),
      timeoutMs,
      signal,
      () => new Error(`no answer in ${timeoutMs} ms`),
    );
  } catch (error) {
    // No cause: an HTTP client's error holds the request, and with it the secret that asked for the token.
    throw new AmqpError('CONNECT_FAILED', `The credentials function failed: ${messageOf(error)}`);
  }
  const { username, password, expiresAt } = given ?? {};
  const time = expiresAt === undefined ? undefined : Number(expiresAt);
  if (typeof password !== 'string' || typeof (username ?? '') !== 'string' || Number.isNaN(time)) {
    const expected = '{ username?: string, password: string, expiresAt?: Date | number }';
    throw new AmqpError('CONFIG_INVALID', `The credentials function must return ${expected}`);
  }
  return { username, password, expiresAtMs: time !== undefined && time < SECONDS_BELOW ? time * 1000 : time };
}

/** Two thirds of the time left, so that a failed or unchanged answer leaves time to ask again. */
export function renewalDelayMs(expiresAtMs: number): number {
  return Math.min(MAX_TIMER_MS, Math.max(MIN_RENEWAL_DELAY_MS, ((expiresAtMs - Date.now()) * 2) / 3));
}

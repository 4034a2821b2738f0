import { AmqpError, invalidConfig, propertyOf } from '../../core/errors.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import { describeWithCauses } from '../message/causes.js';
import type { Credentials, CredentialsProvider } from '../options/runtime-options.js';
import { epochMsOf } from '../support/clock.js';
import { within } from '../support/promises.js';

export interface IssuedCredentials {
  readonly username: string | undefined;
  readonly password: string;
  readonly expiresAtMs: number | undefined;
}

/** As seconds this is the year 2001. A smaller number is a token's `expires_in`, which would cause endless renewals. */
const DURATION_BELOW = 1e9;
const MIN_RENEWAL_DELAY_MS = 250;

export async function fetchCredentials(
  provider: CredentialsProvider,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<IssuedCredentials> {
  let given: Partial<Credentials> | undefined;
  try {
    const late = () => new Error(`no answer in ${timeoutMs} ms`);
    given = await within(Promise.resolve().then(provider), timeoutMs, signal, late);
  } catch (error) {
    // Only text: an HTTP client's error holds the request, and with it the secret that asked for the token.
    const message = propertyOf(error, 'message');
    const text = typeof error === 'string' ? error : typeof message === 'string' ? message : 'it threw no Error';
    throw new AmqpError('CONNECT_FAILED', `The credentials function failed: ${describeWithCauses(error, text)}`);
  }
  const { username, password, expiresAt } = given ?? {};
  const time = Number(expiresAt ?? Infinity);
  if (typeof password !== 'string' || typeof (username ?? '') !== 'string' || Number.isNaN(time)) {
    const expected = '{ username?: string, password: string, expiresAt?: Date | number }';
    throw invalidConfig(`The credentials function must return ${expected}`);
  }
  if (time < DURATION_BELOW) {
    throw invalidConfig(`The credentials' expiresAt must be a point in time, not a lifetime`);
  }
  return { username, password, expiresAtMs: time === Infinity ? undefined : epochMsOf(time) };
}

/** Two thirds of the time left, so that a failed or unchanged answer leaves time to ask again. */
export function renewalDelayMs(expiresAtMs: number): number {
  return Math.min(MAX_TIMER_MS, Math.max(MIN_RENEWAL_DELAY_MS, ((expiresAtMs - Date.now()) * 2) / 3));
}

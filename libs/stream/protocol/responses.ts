import { AmqpError, type AmqpErrorCode } from '../../core/errors.js';

export const Code = {
  ok: 0x01,
  noSuchStream: 0x02,
  streamExists: 0x05,
  streamUnavailable: 0x06,
  accessRefused: 0x10,
  preconditionFailed: 0x11,
  noSuchPublisher: 0x12,
  noOffset: 0x13,
} as const;

const MEANINGS: Partial<Record<number, readonly [code: AmqpErrorCode, text: string, retryable?: boolean]>> = {
  [Code.noSuchStream]: ['NOT_FOUND', 'there is no such stream'],
  0x03: ['PROTOCOL_ERROR', 'the subscription id is taken'],
  0x04: ['PROTOCOL_ERROR', 'there is no such subscription'],
  [Code.streamExists]: ['TOPOLOGY_MISMATCH', 'the name is taken'],
  [Code.streamUnavailable]: ['CONNECTION_LOST', 'the stream is not available'],
  0x07: ['AUTH_FAILED', 'the mechanism is not supported'],
  0x08: ['AUTH_FAILED', 'the credentials were refused'],
  0x09: ['AUTH_FAILED', 'the SASL exchange failed'],
  0x0a: ['AUTH_FAILED', 'the broker sent a challenge, which this mechanism cannot answer'],
  0x0b: ['AUTH_FAILED', 'the user may log in only over loopback'],
  0x0c: ['ACCESS_REFUSED', 'the vhost does not exist, or the user may not use it'],
  0x0d: ['PROTOCOL_ERROR', 'the broker does not know a frame'],
  0x0e: ['PROTOCOL_ERROR', 'a frame is too large'],
  0x0f: ['PROTOCOL_ERROR', 'the broker had an internal error', true],
  [Code.accessRefused]: ['ACCESS_REFUSED', 'the user lacks the permission'],
  [Code.preconditionFailed]: ['PRECONDITION_FAILED', "a precondition failed; the broker's log says which"],
  [Code.noSuchPublisher]: ['CONNECTION_LOST', 'the broker has dropped the publisher'],
  [Code.noOffset]: ['NOT_FOUND', 'no offset is stored'],
  0x14: ['AUTH_FAILED', 'a live connection cannot change its mechanism'],
  0x15: ['AUTH_FAILED', 'a live connection cannot change its user'],
};

/** A response carries a code and no words. `action` completes "Cannot …". */
export function responseError(replyCode: number, action: string): AmqpError {
  const [code, replyText, retryable] = MEANINGS[replyCode] ?? ['PROTOCOL_ERROR', `the response code is ${replyCode}`];
  return new AmqpError(code, `Cannot ${action}: ${replyText}`, { replyCode, replyText, retryable });
}

export function answeredWith(error: unknown, ...codes: number[]): error is AmqpError {
  return error instanceof AmqpError && error.replyCode !== undefined && codes.includes(error.replyCode);
}

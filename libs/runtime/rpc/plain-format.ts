import { messageOf, orElse } from '../../core/errors.js';
import { causeOf } from '../message/unprocessable.js';
import { RPC_HEADER } from './headers.js';
import type { ReplyFormat } from './reply-writer.js';
import { isUnhandled } from './unhandled.js';

const GENERIC_ERROR = { message: 'Internal server error' };
const MAX_SUMMARY_LENGTH = 500;

/**
 * Writes replies in the plain format: a bare body, with errors and the end of a stream in headers. `disclose` gives what
 * a caller may learn of an error, or `undefined` for nothing.
 */
export function plainFormat(disclose: (error: unknown) => unknown): ReplyFormat {
  const disclosed = (error: unknown) => orElse(() => disclose(causeOf(error)), undefined);
  return {
    takesStream: (request) => Boolean(request.properties.headers?.[RPC_HEADER.stream]),
    value: (payload) => ({ payload }),
    result: (payload) => ({ payload }),
    count: (count) => ({ payload: undefined, headers: { [RPC_HEADER.end]: count } }),
    isExpected: (error) => !isUnhandled(error) && disclosed(error) !== undefined,
    error(error) {
      const payload = (isUnhandled(error) ? { message: error.message } : disclosed(error)) ?? GENERIC_ERROR;
      return { payload, headers: { [RPC_HEADER.error]: summaryOf(payload) }, untransformed: true };
    },
  };
}

function summaryOf(content: unknown): string {
  const { message } = content as { message?: unknown };
  const summary = Array.isArray(message) ? message.map(messageOf).join('; ') : messageOf(content);
  return summary.slice(0, MAX_SUMMARY_LENGTH);
}

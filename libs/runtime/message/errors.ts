import { AmqpError, wrapError, type AmqpErrorCode } from '../../core/errors.js';

export function invalidMessage(problem: string): AmqpError {
  return new AmqpError('INVALID_MESSAGE', problem);
}

const FIXES: Partial<Record<AmqpErrorCode, string>> = {
  NOT_FOUND: 'Publishing declares nothing: add the exchange to topology.exchanges',
  ACCESS_REFUSED: 'The user needs write permission on the exchange and the key',
};

/** For a message that we or the broker refuse because of its content or its address. */
export function refused(destination: string, cause: AmqpError, fixes = FIXES): AmqpError {
  const fix = fixes[cause.code];
  const code = fix || cause.code === 'UNSUPPORTED' ? cause.code : 'INVALID_MESSAGE';
  const problem = `Can't publish to ${destination}: ${cause.replyText ?? cause.message}`;
  return wrapError(code, fix ? `${problem}. ${fix}` : problem, cause);
}

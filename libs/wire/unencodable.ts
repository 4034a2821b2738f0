import { AmqpError, type AmqpErrorCode, messageOf } from '../core/errors.js';

/** A value that the wire can't carry or the broker would refuse. It gathers its path on the way up. */
export class Unencodable extends Error {
  path: string;

  constructor(problem: string, path = '') {
    super(problem);
    this.path = path;
  }
}

/** Puts `step` in front of the error's path. */
export function within(step: string | number, error: unknown): unknown {
  if (error instanceof Unencodable) {
    const rest = error.path === '' || error.path.startsWith('[') ? error.path : `.${error.path}`;
    error.path = (typeof step === 'number' ? `[${step}]` : step) + rest;
  }
  return error;
}

const LONGEST_PATH = 80;

/** The error for the caller. It names the field and never shows the value, which may be a secret. */
export function refusal(code: AmqpErrorCode, action: string, error: unknown): AmqpError {
  if (!(error instanceof Unencodable)) return new AmqpError(code, `${action}: ${messageOf(error)}`, { cause: error });
  const path = error.path.length > LONGEST_PATH ? `${error.path.slice(0, LONGEST_PATH)}…` : error.path;
  return new AmqpError(code, `${action}: ${path} ${error.message}`);
}

export function checkInteger(value: unknown, min: number, max: number, path?: string): number {
  if (typeof value === 'number' && Number.isInteger(value) && value >= min && value <= max) return value;
  throw new Unencodable(`must be a whole number from ${min} to ${max}`, path);
}

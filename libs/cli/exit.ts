import { AmqpError, messageOf } from '../core/errors.js';

/** Scripts depend on these. docs/cli.md lists them. */
export const EXIT = {
  done: 0,
  different: 1,
  usage: 2,
  module: 3,
  broker: 4,
  unconfirmed: 5,
  unexpected: 70,
  SIGINT: 130,
  SIGTERM: 143,
} as const;

/** Ends the command with a message that says all, so no stack is shown. */
export class Failure extends Error {
  constructor(
    readonly exitCode: number,
    message: string,
  ) {
    super(message);
  }
}

export function usageError(message: string): Failure {
  return new Failure(EXIT.usage, message);
}

export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  if (!(error instanceof AmqpError)) {
    return new Failure(EXIT.unexpected, (error instanceof Error && error.stack) || messageOf(error));
  }
  return new Failure(error.code === 'TOPOLOGY_MISMATCH' ? EXIT.different : EXIT.broker, error.message);
}

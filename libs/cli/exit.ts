import { AmqpError, messageOf } from '../core/errors.js';

/** Scripts depend on these. docs/cli.md lists them. */
export const EXIT_CODE = {
  success: 0,
  topologyDiffers: 1,
  usage: 2,
  moduleFailed: 3,
  brokerFailed: 4,
  notConfirmed: 5,
  badFile: 6,
  unexpected: 70,
  SIGINT: 130,
  SIGTERM: 143,
} as const;

/** Ends the command with an exit code. The message explains the failure in full, so no stack trace is printed. */
export class CommandError extends Error {
  constructor(
    readonly exitCode: number,
    message: string,
  ) {
    super(message);
  }
}

export function usageError(message: string): CommandError {
  return new CommandError(EXIT_CODE.usage, message);
}

export function toCommandError(error: unknown): CommandError {
  if (error instanceof CommandError) return error;
  if (!(error instanceof AmqpError)) {
    return new CommandError(EXIT_CODE.unexpected, (error instanceof Error && error.stack) || messageOf(error));
  }
  return new CommandError(
    error.code === 'TOPOLOGY_MISMATCH' ? EXIT_CODE.topologyDiffers : EXIT_CODE.brokerFailed,
    error.message,
  );
}

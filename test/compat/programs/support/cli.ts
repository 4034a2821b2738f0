import assert from 'node:assert/strict';
import { spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { record } from './trail.js';

const COMMAND_TIMEOUT_MS = 60_000;

interface Options {
  exitCode?: number;
  env?: NodeJS.ProcessEnv;
  /** A file descriptor, in place of a pipe. */
  stdout?: number;
  meanwhile?: (child: ChildProcess) => Promise<unknown>;
}

/** Runs the command line, checks its exit code, and resolves with its stdout. `AMQP_URL` is not passed on. */
export async function cli(args: string[], { exitCode = 0, env, stdout, meanwhile }: Options = {}): Promise<string> {
  const child = spawn(process.execPath, [process.env.COMPAT_BIN!, ...args], {
    env: { ...process.env, AMQP_URL: undefined, ...env },
    stdio: ['ignore', stdout ?? 'pipe', 'pipe'],
    timeout: COMMAND_TIMEOUT_MS,
    killSignal: 'SIGKILL',
  });
  const printed = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name]?.setEncoding('utf8').on('data', (text: string) => (printed[name] += text));
  }
  await Promise.all([once(child, 'close'), meanwhile?.(child)]);
  assert.equal(child.exitCode, exitCode, `${args.join(' ')} ended with ${child.exitCode}:\n${printed.stderr}`);
  record({ args, exitCode: child.exitCode });
  return printed.stdout;
}

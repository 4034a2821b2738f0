/**
 * The app's code runs in a child process, the worker. That way everything it writes, even straight to a file
 * descriptor, ends up on stderr, and neither its open handles nor its calls to `process.exit` decide how the command
 * ends.
 */
import { fork } from 'node:child_process';
import type { Readable } from 'node:stream';
import { stripVTControlCharacters } from 'node:util';
import { messageOf } from '../../core/errors.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import { parseDurationMs, type Invocation } from '../arguments.js';
import { toCommandError, EXIT_CODE, CommandError } from '../exit.js';
import type { Terminal } from '../terminal.js';

const WORKER_FLAG = '--as-topology-worker';
export const DEFAULT_LOAD_TIMEOUT_MS = 60_000;
/** How long to wait for the worker's last output. A process that the app started may keep the pipes open forever. */
const LOG_DRAIN_TIMEOUT_MS = 500;
const MAX_LOG_LINE_LENGTH = 65_536;

export interface CommandResult {
  readonly lines: readonly string[];
  readonly exitCode: number;
}

export interface Reporter {
  /** The module has loaded, so the load timeout ends. Every later wait has a deadline of its own. */
  loaded(): void;
  log(line: string): void;
  progress(line: string, fraction?: number): void;
  /** Shows the lines and asks. Resolves on a yes; otherwise the command ends. */
  confirm(lines: readonly string[], question: string): Promise<void>;
  /** Sets what the user is told after a Ctrl-C, which ends the worker at once. */
  ifInterrupted(line: string): void;
}

/** Everything is nested under one key, since the app may call `process.send` too. */
interface IpcMessage {
  readonly amqpKit?: {
    readonly loaded?: true;
    readonly log?: string;
    readonly progress?: { readonly line: string; readonly fraction?: number };
    readonly confirm?: { readonly lines: readonly string[]; readonly question: string };
    readonly ifInterrupted?: string;
    readonly result?: CommandResult;
    readonly failure?: Pick<CommandError, 'exitCode' | 'message'>;
  };
}

export function isWorker(): boolean {
  return process.argv[2] === WORKER_FLAG && process.send !== undefined;
}

export function runAsWorker(run: (invocation: Invocation, reporter: Reporter) => Promise<CommandResult>): void {
  // Hide the worker flag from an app that reads its own arguments.
  process.argv.length = 2;
  const send = (amqpKit: IpcMessage['amqpKit']) => void process.send?.({ amqpKit });
  const fail = ({ exitCode, message }: CommandError) => send({ failure: { exitCode, message } });
  const reporter: Reporter = {
    loaded: () => send({ loaded: true }),
    log: (line) => send({ log: line }),
    progress: (line, fraction) =>
      send({ progress: { line, fraction: Number.isFinite(fraction) ? fraction : undefined } }),
    confirm: (lines, question) =>
      new Promise((resolve) => {
        process.once('message', () => resolve());
        send({ confirm: { lines, question } });
      }),
    ifInterrupted: (line) => send({ ifInterrupted: line }),
  };
  process.on('disconnect', () => process.exit());
  process.on('uncaughtException', (error) =>
    fail(new CommandError(EXIT_CODE.moduleFailed, `The app crashed: ${messageOf(error)}`)),
  );
  process.once('message', (invocation) => {
    run(invocation as Invocation, reporter).then(
      (result) => send({ result }),
      (error: unknown) => fail(toCommandError(error)),
    );
  });
}

export async function runInWorker(invocation: Invocation, terminal: Terminal): Promise<number> {
  const timeoutMs = Math.min(
    parseDurationMs(invocation.values, 'load-timeout') ?? DEFAULT_LOAD_TIMEOUT_MS,
    MAX_TIMER_MS,
  );
  const worker = fork(process.argv[1], [WORKER_FLAG], { stdio: ['ignore', 'pipe', 'pipe', 'ipc'] });
  const closed = new Promise((resolve) => worker.once('close', resolve));
  for (const stream of [worker.stdout, worker.stderr]) if (stream) relayOutput(stream, terminal);
  process.once('exit', () => worker.kill('SIGKILL'));

  const outcome = new Promise<CommandResult>((resolve, reject) => {
    const timeoutMessage = `The module didn't load in ${timeoutMs} ms. A provider may be waiting for a service; see --load-timeout`;
    const timer = setTimeout(() => reject(new CommandError(EXIT_CODE.moduleFailed, timeoutMessage)), timeoutMs);
    let partingLine: string | undefined;
    const stop = () => {
      if (partingLine) terminal.log(partingLine);
      partingLine = undefined;
      resolve({ lines: [], exitCode: EXIT_CODE.SIGINT });
    };
    terminal.abortSignal.addEventListener('abort', stop);
    worker.on('error', reject);
    worker.on('exit', (code, signal) => {
      // Ctrl-C reaches both processes, in either order.
      if (signal === 'SIGINT') return stop();
      const exitedEarly = new CommandError(
        EXIT_CODE.moduleFailed,
        `The app ended the process (${signal ?? `exit code ${code}`})`,
      );
      setImmediate(() => reject(exitedEarly));
    });
    worker.on('message', (message) => {
      const { loaded, log, progress, confirm, ifInterrupted, result, failure } =
        (message as IpcMessage | null)?.amqpKit ?? {};
      if (loaded) clearTimeout(timer);
      if (log) terminal.log(log);
      if (progress) terminal.showProgress(() => progress.line, progress.fraction);
      if (confirm) ask(confirm.lines, confirm.question, terminal).then(() => worker.send('confirmed'), reject);
      partingLine = ifInterrupted ?? partingLine;
      if (result) resolve(result);
      if (failure) reject(new CommandError(failure.exitCode, failure.message));
    });
    worker.send(invocation);
  });
  const { lines, exitCode } = await outcome.finally(() => {
    worker.kill('SIGKILL');
    return Promise.race([closed, new Promise((resolve) => setTimeout(resolve, LOG_DRAIN_TIMEOUT_MS))]);
  });
  await terminal.print(lines);
  return exitCode;
}

async function ask(lines: readonly string[], question: string, terminal: Terminal): Promise<void> {
  for (const line of lines) terminal.log(line);
  if (terminal.isInteractive && (await terminal.confirm(question))) return;
  const why = terminal.isInteractive ? 'Not confirmed' : 'There is no terminal to ask on; pass --yes';
  throw new CommandError(EXIT_CODE.notConfirmed, `${why}. Nothing was changed there`);
}

function relayOutput(stream: Readable, terminal: Terminal): void {
  const show = (line: string) => terminal.log(stripVTControlCharacters(line).replaceAll('\t', '  ').trimEnd());
  let partialLine = '';
  stream.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = (partialLine + chunk).split('\n').map((line) => line.slice(0, MAX_LOG_LINE_LENGTH));
    partialLine = lines.pop() ?? '';
    lines.forEach(show);
  });
  stream.on('end', () => partialLine && show(partialLine));
}

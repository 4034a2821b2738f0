/**
 * The app's code runs in a process of its own. So whatever it writes, even straight to a file descriptor, ends up on
 * stderr, and neither its open handles nor its own `process.exit` decide how the command ends.
 */
import { fork } from 'node:child_process';
import type { Readable } from 'node:stream';
import { stripVTControlCharacters } from 'node:util';
import { messageOf } from '../../core/errors.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import { durationMs, type Invocation } from '../arguments.js';
import { asFailure, EXIT, Failure } from '../exit.js';
import type { Terminal } from '../terminal.js';

const WORKER_FLAG = '--as-topology-worker';
const DEFAULT_LOAD_TIMEOUT_MS = 60_000;
/** A process that the app has started may hold the pipes open for ever. */
const LAST_LOGS_MS = 500;
const MAX_LOG_LINE_LENGTH = 65_536;

export interface Result {
  readonly lines: readonly string[];
  readonly exitCode: number;
}

export interface Reporter {
  /** The module has loaded. From here on each wait has a deadline of its own. */
  loaded(): void;
  note(line: string): void;
  progress(line: string): void;
}

/** Under one key, since the app may call `process.send` too. */
interface Message {
  readonly amqpKit?: {
    readonly loaded?: true;
    readonly note?: string;
    readonly progress?: string;
    readonly result?: Result;
    readonly failure?: Pick<Failure, 'exitCode' | 'message'>;
  };
}

export function isWorker(): boolean {
  return process.argv[2] === WORKER_FLAG && process.send !== undefined;
}

export function serveAsWorker(run: (invocation: Invocation, reporter: Reporter) => Promise<Result>): void {
  // An app that reads its own arguments finds none.
  process.argv.length = 2;
  const send = (amqpKit: Message['amqpKit']) => void process.send?.({ amqpKit });
  const fail = ({ exitCode, message }: Failure) => send({ failure: { exitCode, message } });
  const reporter: Reporter = {
    loaded: () => send({ loaded: true }),
    note: (note) => send({ note }),
    progress: (progress) => send({ progress }),
  };
  process.on('disconnect', () => process.exit());
  process.on('uncaughtException', (error) => fail(new Failure(EXIT.module, `The app crashed: ${messageOf(error)}`)));
  process.once('message', (invocation) => {
    run(invocation as Invocation, reporter).then(
      (result) => send({ result }),
      (error: unknown) => fail(asFailure(error)),
    );
  });
}

export async function runInWorker(invocation: Invocation, terminal: Terminal): Promise<number> {
  const timeoutMs = Math.min(durationMs(invocation.values, 'load-timeout') ?? DEFAULT_LOAD_TIMEOUT_MS, MAX_TIMER_MS);
  const worker = fork(process.argv[1], [WORKER_FLAG], { stdio: ['ignore', 'pipe', 'pipe', 'ipc'] });
  const closed = new Promise((resolve) => worker.once('close', resolve));
  for (const stream of [worker.stdout, worker.stderr]) if (stream) relay(stream, terminal);
  process.once('exit', () => worker.kill('SIGKILL'));

  const outcome = new Promise<Result>((resolve, reject) => {
    const late = `The module didn't load in ${timeoutMs} ms. A provider may be waiting for a service; see --load-timeout`;
    const timer = setTimeout(() => reject(new Failure(EXIT.module, late)), timeoutMs);
    const stop = () => resolve({ lines: [], exitCode: EXIT.SIGINT });
    terminal.signal.addEventListener('abort', stop);
    worker.on('error', reject);
    worker.on('exit', (code, signal) => {
      // Ctrl-C reaches both processes, in either order.
      if (signal === 'SIGINT') return stop();
      const early = new Failure(EXIT.module, `The app ended the process (${signal ?? `exit code ${code}`})`);
      setImmediate(() => reject(early));
    });
    worker.on('message', (message) => {
      const { loaded, note, progress, result, failure } = (message as Message | null)?.amqpKit ?? {};
      if (loaded) clearTimeout(timer);
      if (note) terminal.note(note);
      if (progress) terminal.progress(() => progress);
      if (result) resolve(result);
      if (failure) reject(new Failure(failure.exitCode, failure.message));
    });
    worker.send(invocation);
  });
  const { lines, exitCode } = await outcome.finally(() => {
    worker.kill('SIGKILL');
    return Promise.race([closed, new Promise((resolve) => setTimeout(resolve, LAST_LOGS_MS))]);
  });
  await terminal.print(lines);
  return exitCode;
}

function relay(stream: Readable, terminal: Terminal): void {
  const show = (line: string) => terminal.note(stripVTControlCharacters(line).replaceAll('\t', '  ').trimEnd());
  let rest = '';
  stream.setEncoding('utf8').on('data', (chunk: string) => {
    const lines = (rest + chunk).split('\n').map((line) => line.slice(0, MAX_LOG_LINE_LENGTH));
    rest = lines.pop() ?? '';
    lines.forEach(show);
  });
  stream.on('end', () => rest && show(rest));
}

/** `console`: the web console, for an app that doesn't serve it. It declares nothing and runs no handler. */
import { once } from 'node:events';
import { WebConsole } from '../../console/console.js';
import type { WatchedConnection } from '../../console/state/watched.js';
import { messageOf } from '../../core/errors.js';
import { integer, MAX_TIMER_MS, type Schema } from '../../core/schema.js';
import type { PlannedConnection } from '../../nest/registry.js';
import { name, Runtime, unlessAborted, within, type LogSink } from '../../runtime/index.js';
import { parseDurationMs, type Invocation } from '../arguments.js';
import { EMPTY_PLAN, namedBroker, withConnection, type BrokerTarget } from '../broker-target.js';
import { CommandError, EXIT_CODE, usageError } from '../exit.js';
import type { Terminal } from '../terminal.js';
import { loadSelected } from '../topology/command.js';
import { DEFAULT_LOAD_TIMEOUT_MS } from '../topology/worker.js';
import { LoopbackServer } from './server.js';

interface Target {
  readonly connection: Pick<PlannedConnection, 'name' | 'plan'> & Partial<Pick<PlannedConnection, 'options'>>;
  readonly broker: BrokerTarget;
  readonly queues?: readonly string[];
}

export async function runConsoleCommand(invocation: Invocation, terminal: Terminal): Promise<number> {
  const { values } = invocation;
  const { abortSignal } = terminal;
  const port = checked(integer(0, 65_535), values.port ?? 0, '--port');
  const targets = values.queues ? [namedQueues(invocation)] : await unlessAborted(load(invocation), abortSignal);
  // A wrong URL or password ends the command, where a later outage only shows on the page.
  for (const { broker } of targets ?? []) await withConnection(broker, () => Promise.resolve(), abortSignal);
  if (targets === undefined || abortSignal.aborted) return EXIT_CODE.success;

  const write = (line: string) => terminal.log(`${new Date().toISOString()} ${line}`);
  const log = { log: write, warn: write, error: write };
  const connections = await Promise.all(targets.map((target) => watch(target, log)));
  const webConsole = new WebConsole({ connections: () => connections, readOnly: values['read-only'] === true, log });
  const server = new LoopbackServer(webConsole);
  try {
    const link = await server.listen(port).catch((error: unknown) => {
      throw usageError(`Can't listen on port ${port}: ${messageOf(error)}`);
    });
    terminal.log('Open this link, which works once. Ctrl-C ends the console.');
    await terminal.print([link]);
    if (!abortSignal.aborted) await once(abortSignal, 'abort');
  } finally {
    await webConsole.close();
    server.close();
    await Promise.all(connections.map(({ runtime }) => runtime.close()));
  }
  return EXIT_CODE.success;
}

function namedQueues({ operand, values }: Invocation): Target {
  const forModule = (['export', 'bundle', 'connection'] as const).some((option) => values[option] !== undefined);
  if (operand !== undefined || forModule) throw usageError('Give either a module or --queues');
  const queues = (values.queues ?? '').split(',').map((queue) => checked(name, queue.trim(), 'a name in --queues'));
  return { connection: { name: 'default', plan: EMPTY_PLAN }, broker: namedBroker(values), queues };
}

/** In this process, since the app's codecs and its `credentials` function are needed for as long as the console runs. */
function load({ operand, values }: Invocation): Promise<Target[]> {
  const timeoutMs = Math.min(parseDurationMs(values, 'load-timeout') ?? DEFAULT_LOAD_TIMEOUT_MS, MAX_TIMER_MS);
  const late = () =>
    new CommandError(EXIT_CODE.moduleFailed, `The module didn't load in ${timeoutMs} ms; see --load-timeout`);
  return within(loadSelected(operand, values), timeoutMs, undefined, late);
}

async function watch({ connection, broker, queues = [] }: Target, log: LogSink): Promise<WatchedConnection> {
  const { codecs, defaults, limits } = connection.options ?? {};
  const own = { reconnect: true, startup: { wait: false }, sideQueues: { declare: 'onDemand' } } as const;
  const runtime = new Runtime({ codecs, defaults, limits, ...broker.options, ...own }, broker.driver, log);
  await runtime.start(EMPTY_PLAN);
  await runtime.consume();
  return { name: connection.name, runtime, remote: { plan: connection.plan, queues } };
}

function checked<T>(schema: Schema<T>, value: unknown, what: string): T {
  const problems: string[] = [];
  const result = schema(value, what, problems);
  if (problems.length > 0) throw usageError(problems[0]);
  return result;
}

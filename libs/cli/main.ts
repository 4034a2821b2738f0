#!/usr/bin/env node
import { readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { parseCommandLine } from './arguments.js';
import { CommandError, EXIT_CODE, toCommandError } from './exit.js';
import { helpFor } from './help.js';
import { Terminal } from './terminal.js';
import { isWorker, runAsWorker, runInWorker } from './topology/worker.js';

async function run(args: string[], terminal: Terminal): Promise<number> {
  const invocation = parseCommandLine(args);
  const { command, values } = invocation;
  if (values.help ?? values.version) {
    await terminal.print(values.help ? helpFor(command) : [version()]);
    return EXIT_CODE.success;
  }
  if (/^(topology|status|queue)/.test(command)) return runInWorker(invocation, terminal);
  // Imported on demand, since the runtime takes longer to load than the rest of the CLI.
  if (command.startsWith('outbox')) return (await import('./outbox/command.js')).runOutboxCommand(invocation, terminal);
  if (command === 'console') return (await import('./console/command.js')).runConsoleCommand(invocation, terminal);
  const { runDeadCommand } = await import('./dead/command.js');
  return runDeadCommand(invocation, terminal);
}

function version(): string {
  const packageJsonPath = join(realpathSync(process.argv[1]), '../../../../package.json');
  return (JSON.parse(readFileSync(packageJsonPath, 'utf8')) as { version: string }).version;
}

async function main(): Promise<void> {
  const terminal = new Terminal();
  const fail = (error: unknown): void => {
    const { message, exitCode } = toCommandError(error);
    for (const line of `error: ${message}`.split('\n')) terminal.log(line);
    if (exitCode === EXIT_CODE.usage) terminal.log('See nestjs-amqp-kit --help');
    terminal.exit(exitCode);
  };
  // By default Node exits with 1 on a crash, which here would mean that the topology differs.
  process.on('uncaughtException', fail);
  try {
    const exitCode = await run(process.argv.slice(2), terminal);
    if (terminal.outputError)
      throw new CommandError(EXIT_CODE.unexpected, `Can't write the output: ${terminal.outputError.message}`);
    terminal.exit(terminal.signalExitCode ?? exitCode);
  } catch (error) {
    fail(error);
  }
}

if (isWorker()) runAsWorker(async (...args) => (await import('./topology/command.js')).runTopologyCommand(...args));
else void main();

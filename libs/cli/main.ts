#!/usr/bin/env node
import { readFileSync, realpathSync } from 'node:fs';
import { join } from 'node:path';
import { readArguments } from './arguments.js';
import { asFailure, EXIT, Failure } from './exit.js';
import { helpFor } from './help.js';
import { Terminal } from './terminal.js';
import { isWorker, runInWorker, serveAsWorker } from './topology/worker.js';

async function run(args: string[], terminal: Terminal): Promise<number> {
  const invocation = readArguments(args);
  const { command, values } = invocation;
  if (values.help ?? values.version) {
    await terminal.print(values.help ? helpFor(command) : [version()]);
    return EXIT.done;
  }
  if (command.startsWith('topology')) return runInWorker(invocation, terminal);
  // Imported late, since the runtime takes longer to load than all the rest.
  const { runDead } = await import('./dead/command.js');
  return runDead(invocation, terminal);
}

function version(): string {
  const manifest = join(realpathSync(process.argv[1]), '../../../../package.json');
  return (JSON.parse(readFileSync(manifest, 'utf8')) as { version: string }).version;
}

async function main(): Promise<void> {
  const terminal = new Terminal();
  const fail = (error: unknown): void => {
    const { message, exitCode } = asFailure(error);
    for (const line of `error: ${message}`.split('\n')) terminal.note(line);
    if (exitCode === EXIT.usage) terminal.note('See nestjs-amqp-kit --help');
    terminal.exit(exitCode);
  };
  // Node's own exit code for a crash is the one that means a difference.
  process.on('uncaughtException', fail);
  try {
    const exitCode = await run(process.argv.slice(2), terminal);
    if (terminal.outputError)
      throw new Failure(EXIT.unexpected, `Can't write the output: ${terminal.outputError.message}`);
    terminal.exit(terminal.interruption ?? exitCode);
  } catch (error) {
    fail(error);
  }
}

if (isWorker()) serveAsWorker(async (...args) => (await import('./topology/command.js')).runTopology(...args));
else void main();

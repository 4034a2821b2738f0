import { transformFileSync } from '@swc/core';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { AmqpModuleOptions } from 'nestjs-amqp-kit';
import { CHILD_ENV, compileProgram, SWC } from '../../support/compile.js';
import { temporaryFolder } from '../../support/temporary-folder.js';
import { afterScenario } from './stage.js';

const folder = temporaryFolder();
let program: string | undefined;

function compile(): string {
  const main = compileProgram(folder, 'libs/cli/main');
  // It imports the app by its URL, which `require` can't.
  const load = 'libs/cli/topology/load';
  const options = { ...SWC, module: { type: 'commonjs', ignoreDynamic: true } } as const;
  writeFileSync(join(folder, `${load}.js`), transformFileSync(join(__dirname, '../../..', `${load}.ts`), options).code);
  return main;
}

/** A module file for the command line. */
export function moduleFile(options: AmqpModuleOptions): string {
  const file = join(folder, 'app.module.js');
  const imports = `require('reflect-metadata'); const { AmqpModule } = require('nestjs-amqp-kit');`;
  writeFileSync(file, `${imports} exports.AppModule = AmqpModule.forRoot(${JSON.stringify(options)});`);
  return file;
}

/** Starts the command line in a process group of its own, so that a kill reaches its worker too. */
export function startCommand(...args: string[]) {
  const child = spawn(process.execPath, [(program ??= compile()), ...args], { env: CHILD_ENV, detached: true });
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const ended = once(child, 'close').then(([code, signal]) => ({ end: code ?? signal, output }));
  const kill = () => {
    if ((child.exitCode ?? child.signalCode) === null) process.kill(-child.pid!, 'SIGKILL');
    return ended;
  };
  afterScenario(kill);
  return { ended, kill };
}

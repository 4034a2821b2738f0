import { fork, type ChildProcess } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CHILD_ENV, compileProgram } from '../../support/compile.js';
import { temporaryFolder } from '../../support/temporary-folder.js';
import { until } from '../../support/wait.js';
import type { ChildSettings } from './child-app.js';
import type { Ledger } from './ledger.js';
import { afterScenario } from './stage.js';

const folder = temporaryFolder();
/** Compiled once, so that a dozen restarts don't each pay for it. */
let program: string | undefined;
let children = 0;

/** One run of `child-app.ts`. */
export class Child {
  readonly #journal = join(folder, `journal${++children}`);
  readonly #process: ChildProcess;
  #booked = 0;

  constructor(
    private readonly ledger: Ledger,
    settings: ChildSettings,
  ) {
    program ??= compileProgram(folder, 'test/chaos/harness/child-app');
    writeFileSync(this.#journal, '');
    this.#process = fork(program, [JSON.stringify(settings), this.#journal], {
      env: CHILD_ENV,
      execArgv: [],
    });
    afterScenario(() => this.#process.kill('SIGKILL'));
  }

  /** The signal or the exit code, once it has ended. */
  get end(): string | undefined {
    return this.#process.signalCode ?? this.#process.exitCode?.toString();
  }

  /** Whole lines only. */
  get journal(): string[][] {
    const lines = readFileSync(this.#journal, 'utf8').split('\n');
    return lines.slice(0, -1).map((line) => line.split(' '));
  }

  details(event: string): string[] {
    return this.journal.filter(([name]) => name === event).map(([, detail]) => detail);
  }

  async notes(event: string, times = 1): Promise<void> {
    await until(() => this.details(event).length >= times, `the child to note '${event}' ${times} times`, 90_000);
  }

  async reaches(status: string): Promise<void> {
    await until(() => this.details('status').at(-1) === status, `the child's status ${status}`, 60_000);
  }

  /** Enters what it has handled since the last call in the ledger. */
  book(): void {
    const handled = this.details('handled');
    for (const n of handled.slice(this.#booked)) this.ledger.handled.push(Number(n));
    this.#booked = handled.length;
  }

  async ended(): Promise<string> {
    const end = await until(() => this.end, 'the child to end', 90_000);
    this.book();
    return end;
  }

  async kill(signal: NodeJS.Signals): Promise<string> {
    // Before that it has no shutdown hooks.
    await this.notes('booted');
    this.#process.kill(signal);
    return this.ended();
  }

  /** Makes it publish one message, and doesn't wait for the outcome. */
  async publish(): Promise<void> {
    const before = this.details('publishing').length;
    this.#process.send('publish');
    await this.notes('publishing', before + 1);
  }

  /** Makes it call `app.close()`. */
  close(): Promise<string> {
    this.#process.disconnect();
    return this.ended();
  }
}

import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import amqplib from 'amqplib';
import { manage } from '../support/management.js';
import type { PrivateBroker } from '../support/private-broker.js';
import { until } from '../support/wait.js';
import type { Installed } from './install.js';

/** What must never reach a terminal: controls but the line feed, and the bidi marks. */
// eslint-disable-next-line no-control-regex
export const UNSAFE = /[\u0000-\u0009\u000b-\u001f\u007f-\u009f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/;
export const HOSTILE = '\u001b[2J\u009b31m\u0007\u202egnp\u200f\u2066';

export interface Run {
  readonly child: ChildProcessWithoutNullStreams;
  /** Grow as the process writes. */
  stdout: string;
  stderr: string;
  /** The exit code, or the signal that ended it. */
  code?: number | string;
  readonly json: any;
}

export interface Setting {
  readonly env?: Record<string, string>;
  readonly cwd?: string;
  /** For `fixtures/configured.module.ts`. */
  readonly app?: object;
  /** For `probe.cjs`. */
  readonly probe?: object;
}

export class Scene {
  broker!: PrivateBroker;
  installed!: Installed;
  readonly #connections: { close(): Promise<void> }[] = [];
  readonly #children: ChildProcessWithoutNullStreams[] = [];

  get managementUrl(): string {
    return `http://127.0.0.1:${this.broker.ports.management}`;
  }

  /** Runs the command to its end. */
  kit(args: string[], setting?: Setting): Promise<Run> {
    return this.start(args, setting).ended;
  }

  start(args: string[], setting: Setting = {}) {
    const probe = setting.probe ? ['--expose-gc', '--require', join(__dirname, 'probe.cjs')] : [];
    return this.spawn(process.execPath, [...probe, this.installed.bin, ...args], setting);
  }

  /** The process sees none of this one's variables, so it knows of no broker but the test's. */
  spawn(command: string, args: string[], { env, cwd = this.installed.nest11, app, probe }: Setting = {}) {
    const variables = { PATH: process.env.PATH, APP: JSON.stringify(app), PROBE: JSON.stringify(probe), ...env };
    const child = spawn(command, args, { cwd, env: variables, timeout: 100_000, killSignal: 'SIGKILL' });
    this.#children.push(child);
    const run: Run = {
      child,
      stdout: '',
      stderr: '',
      get json() {
        if (this.stdout === '') throw new Error(`It printed nothing but: ${this.stderr}`);
        return JSON.parse(this.stdout);
      },
    };
    child.stdout.setEncoding('utf8').on('data', (text) => (run.stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (run.stderr += text));
    const ended = new Promise<Run>((resolve, reject) => {
      child.on('error', reject).on('close', (code, signal) => resolve(Object.assign(run, { code: code ?? signal })));
    });
    return { run, ended };
  }

  /** Runs the command on a terminal, which script(1) provides. All that it shows there is in `stdout`. */
  onTerminal(words: string, { env, ...setting }: Setting = {}) {
    const command = `exec "$NODE" "$BIN" ${words}`;
    const args =
      process.platform === 'darwin' ? ['-q', '/dev/null', 'sh', '-c', command] : ['-qec', command, '/dev/null'];
    return this.spawn('script', args, { ...setting, env: { NODE: process.execPath, BIN: this.installed.bin, ...env } });
  }

  /** Resolves when the command has asked its question, with a function that answers it. */
  async asked(words: string, setting?: Setting) {
    const { run, ended } = this.onTerminal(words, setting);
    await until(() => run.stdout.includes('[y/N]'), 'the question', 60_000);
    return (keys: string) => {
      run.child.stdin.write(keys);
      return ended;
    };
  }

  /** An empty vhost, and a channel into it. */
  async vhost(settings = {}) {
    const name = randomUUID();
    await manage(this.broker, 'PUT', `vhosts/${name}`, settings);
    await manage(this.broker, 'PUT', `permissions/${name}/guest`, { configure: '.*', write: '.*', read: '.*' });
    const url = `${this.broker.url}/${name}`;
    const connection = await amqplib.connect(url, { noDelay: true });
    this.#connections.push(connection);
    const contents = async () => {
      const { exchanges, queues, bindings } = await manage(this.broker, 'GET', `definitions/${name}`);
      return { exchanges, queues, bindings };
    };
    return { name, url, contents, channel: await connection.createConfirmChannel() };
  }

  async close(): Promise<void> {
    for (const child of this.#children) child.kill('SIGKILL');
    await Promise.allSettled(this.#connections.map((connection) => connection.close()));
    await this.broker?.close();
  }
}

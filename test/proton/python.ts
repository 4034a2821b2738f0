/** These tests need Debian's python3-qpid-proton, libsasl2-modules and sasl2-bin, which are for the system's Python. */
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const children: ChildProcess[] = [];

afterAll(() => Promise.all(children.map((child) => child.kill() && once(child, 'exit'))));

/** Runs a script of this folder until the file's tests are over, and talks to it in lines. */
export function python(script: string, args: string[] = [], env = {}) {
  const child = spawn(process.env.PROTON_PYTHON ?? '/usr/bin/python3', ['-u', join(__dirname, script), ...args], {
    stdio: ['pipe', 'pipe', 'inherit'],
    env: { ...process.env, ...env },
  });
  children.push(child);
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();

  async function nextLine(): Promise<string> {
    const { done, value } = await lines.next();
    if (done) throw new Error(`${script} has ended. Are python3-qpid-proton and libsasl2-modules installed?`);
    return value;
  }
  return { nextLine, ask: (line: string) => (child.stdin.write(`${line}\n`), nextLine()) };
}

/** Runs a client in another language, and talks to it in lines of JSON: an answer for each command, and events between them. */
import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { until } from '../../support/wait.js';

const ANSWER_TIMEOUT_MS = 60_000;

/** Call it in a `describe` body. The program gets `url` in `BROKER_URL`, and lasts for the file. */
export function usePeer(name: 'spring' | 'stream' | 'pika' | 'celery', url: string) {
  let child: ChildProcessWithoutNullStreams;
  let errors = '';
  const answers: any[] = [];
  const events: any[] = [];

  beforeAll(() => {
    if (!process.env.PEERS) throw new Error('Run these tests with npm run test:peers.');
    const { command, args, env } = JSON.parse(process.env.PEERS)[name];
    child = spawn(command, args, { env: { ...process.env, ...env, BROKER_URL: url } });
    child.stdin.on('error', () => undefined);
    child.stderr.setEncoding('utf8').on('data', (text) => (errors = (errors + text).slice(-4000)));
    createInterface(child.stdout).on('line', (line) => {
      const { event, ...answer } = JSON.parse(line);
      if (event === undefined) answers.push(answer);
      else events.push(event);
    });
  });
  beforeEach(() => void events.splice(0));
  afterAll(() => child?.kill('SIGKILL') && once(child, 'exit'));

  async function waitFor<T>(condition: () => T | false | undefined, what: string): Promise<T> {
    const check = () => {
      if ((child.exitCode ?? child.signalCode) !== null) throw new Error('The peer has ended.');
      return condition();
    };
    return until(check, what, ANSWER_TIMEOUT_MS).catch((error) => {
      throw new Error(`${error.message}\nThe peer's last output:\n${errors}`);
    });
  }

  return {
    /** One at a time. */
    async ask(command: string, args: object = {}): Promise<any> {
      child.stdin.write(`${JSON.stringify({ command, ...args })}\n`);
      const { result, error } = await waitFor(() => answers.shift(), `the answer to ${command}`);
      if (error !== undefined) throw new Error(`${command} failed: ${error}`);
      return result;
    },
    /** This test's events, once there are at least `count`. */
    events: (count: number) => waitFor(() => events.length >= count && events, `${count} events`),
  };
}

/** Runs a `Replica` in a process of its own. This file is both ends. */
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { Replica } from './replica.js';

const CALL_TIMEOUT_MS = 60_000;

export type Remote = ReturnType<typeof startReplica>;

/** `app` is the folder with the build to run on. Calls must not overlap. */
export function startReplica(app: string) {
  const child = fork(join(app, 'dist/side-by-side/remote.js'), { execArgv: [], serialization: 'advanced' });
  return {
    async call<Method extends keyof Replica>(
      method: Method,
      ...args: Parameters<Replica[Method]>
    ): Promise<Awaited<ReturnType<Replica[Method]>>> {
      child.send({ method, args });
      const [{ result, error }] = await once(child, 'message', { signal: AbortSignal.timeout(CALL_TIMEOUT_MS) });
      if (error) throw new Error(`${method} failed in ${app}: ${error}`);
      return result;
    },
    close: () => child.kill(),
  };
}

if (require.main === module) {
  const replica: any = new Replica();
  process.on('disconnect', () => process.exit());
  process.on('message', ({ method, args }: { method: string; args: unknown[] }) => {
    replica[method](...args).then(
      (result: unknown) => process.send!({ result }),
      (error: unknown) => process.send!({ error: inspect(error) }),
    );
  });
}

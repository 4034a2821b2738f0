import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

/** Waits a turn first, since a `WeakRef` keeps its target until the current one ends. */
export async function collectGarbage(): Promise<void> {
  await new Promise(setImmediate);
  setFlagsFromString('--expose-gc');
  runInNewContext('gc')();
}

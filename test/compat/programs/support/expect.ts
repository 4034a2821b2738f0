/** Assertions whose expected value is typed by the actual one, so that the compiler checks its names too. */
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { AmqpError, type AmqpErrorCode } from 'nestjs-amqp-kit';
import { record } from './trail.js';

const WAIT_MS = 20_000;

type Part<T> = T extends Date | Uint8Array
  ? T
  : T extends readonly (infer Item)[]
    ? readonly Part<Item>[]
    : T extends object
      ? { [Key in keyof T]?: Part<T[Key]> }
      : T;

export function equal<T>(actual: T, expected: NoInfer<T>): void {
  assert.deepEqual(actual, expected);
}

/** Like `equal`, but objects may have more members, as a later release's may. */
export function has<T>(actual: T, expected: NoInfer<Part<T>>): void {
  assert.deepEqual(cutTo(actual, expected), expected);
}

function cutTo(actual: any, shape: any): unknown {
  if (Array.isArray(shape) && Array.isArray(actual)) return actual.map((item, index) => cutTo(item, shape[index]));
  if (shape?.constructor !== Object || typeof actual !== 'object' || actual === null) return actual;
  return Object.fromEntries(Object.keys(shape).map((key) => [key, cutTo(actual[key], shape[key])]));
}

export async function failsWith(code: AmqpErrorCode, work: PromiseLike<unknown>): Promise<AmqpError> {
  const error = await work.then(
    () => assert.fail(`It succeeded, and should have failed with ${code}.`),
    (thrown: unknown) => thrown,
  );
  if (!(error instanceof AmqpError) || error.code !== code) throw new Error(`Expected ${code}.`, { cause: error });
  record({ errorCode: error.code });
  return error;
}

/** Polls until `condition` gives something truthy, and resolves with that. */
export async function until<T>(condition: () => T | Promise<T>, what: string): Promise<NonNullable<T>> {
  const deadline = performance.now() + WAIT_MS;
  while (performance.now() < deadline) {
    const result = await condition();
    if (result) return result;
    await sleep(10);
  }
  throw new Error(`Gave up waiting for ${what} after ${WAIT_MS} ms.`);
}

/** Resolves with a list, or with what a function lists, once that has `count` items. */
export function filled<T>(count: number, list: T[] | (() => Promise<T[]>)): Promise<T[]> {
  return until(async () => {
    const items = Array.isArray(list) ? list : await list();
    return items.length >= count ? items : undefined;
  }, `${count} items`);
}

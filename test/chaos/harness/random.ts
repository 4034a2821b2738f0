import { createHash, randomInt } from 'node:crypto';

export const seed = process.env.CHAOS_SEED || String(randomInt(1e9));

/** The current test's own sequence, so that it draws the same numbers when it runs alone. */
export function seededRandom() {
  const test = expect.getState().currentTestName;
  let draws = 0;
  const between = (min: number, max: number) =>
    min + (createHash('sha256').update(`${seed} ${test} ${draws++}`).digest().readUInt32BE() % (max - min + 1));
  return { between, pick: <T>(choices: readonly T[]) => choices[between(0, choices.length - 1)] };
}

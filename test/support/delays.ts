import { cleanedUp, retryDelays, uniqueName } from './broker.js';

/** The ladder's levels, as the stored format records them. */
export const LEVELS_MS = [
  250, 1_000, 4_000, 15_000, 60_000, 240_000, 900_000, 3_600_000, 14_400_000, 43_200_000, 86_400_000, 345_600_000,
  1_382_400_000,
];

/** A `delays` option for the shared broker, and its due queue. Its queues are deleted after the file. */
export function uniqueDelays(maxMs = 2_000) {
  const name = uniqueName('delays');
  retryDelays(...LEVELS_MS.filter((levelMs) => levelMs <= maxMs));
  return { delays: { name, maxMs }, due: cleanedUp(`${name}.due`) };
}

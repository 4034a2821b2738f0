/** Every released commit, oldest first. The hashes are whole, since git fetches no short one. */
export const RELEASES = [
  '57589caa00113c80954599e2967087d611b04c1d', // Stored format 1
];

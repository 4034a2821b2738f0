const TRUCKS = 2_500;
const REGIONS = ['eu-west', 'eu-north', 'eu-west', 'us-east'] as const;

const between = (low: number, high: number, decimals = 0) =>
  Number((low + Math.random() * (high - low)).toFixed(decimals));

/** The rates are for the whole fleet. */
const SENSORS = [
  {
    type: 'gps',
    perSecond: 250,
    bytes: 128,
    read: () => ({ latitude: between(43, 55, 5), longitude: between(-5, 15, 5), speedKmh: between(0, 90) }),
  },
  { type: 'fuel', perSecond: 42, bytes: 64, read: () => ({ litres: between(20, 600, 1) }) },
  {
    type: 'engine',
    perSecond: 83,
    bytes: 512,
    read: () => ({ rpm: between(600, 2200), coolantCelsius: between(75, 105) }),
  },
  { type: 'temperature', perSecond: 21, bytes: 48, read: () => ({ celsius: between(-25, -14, 1) }) },
  { type: 'driver', perSecond: 3, bytes: 96, read: () => ({ event: 'hard-braking' }) },
] as const;

export interface Reading {
  truck: number;
  type: (typeof SENSORS)[number]['type'];
  region: (typeof REGIONS)[number];
  payload: object;
}

/** What the fleet measures between two moments of a run, in seconds. The trucks take turns. */
export function* readingsBetween(from: number, to: number): Generator<Reading> {
  for (const { type, perSecond, bytes, read } of SENSORS) {
    for (let turn = Math.floor(from * perSecond); turn < Math.floor(to * perSecond); turn++) {
      const truck = (turn % TRUCKS) + 1;
      const region = REGIONS[truck % REGIONS.length];
      yield { truck, type, region, payload: paddedTo(bytes, { at: Date.now(), ...read() }) };
    }
  }
}

/** Fills a payload up until its JSON has that many bytes, in place of the fields that a real truck would add. */
function paddedTo(bytes: number, fields: object): object {
  const missing = bytes - JSON.stringify({ ...fields, pad: '' }).length;
  return { ...fields, pad: '.'.repeat(missing) };
}

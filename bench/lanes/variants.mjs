import { clients, withLimit } from '../contenders/index.mjs';
import { againstBestPeer, keepsUp } from '../report/targets.mjs';
import { confirming, consuming } from '../workloads/traffic.mjs';

export const order = 2;

const variant = (name, title, kind, job) => ({
  ...kind,
  name,
  group: 'variants',
  title,
  contenders: clients,
  job,
  seconds: 1.3,
  targets: [againstBestPeer(1), keepsUp],
});

export const bothWays = (name, title, job) => [
  variant(`${name}-confirm`, `${title}, confirm`, confirming, job),
  variant(`${name}-consume`, `${title}, consume`, consuming, job),
];

export const SMALL = { warmUp: 7000, count: 11_000 };
const large = (bodyBytes, window) => ({ bodyBytes, window, prefetch: window, frameMax: 131_072 });
const HUGE = large(8 * 1024 * 1024, 2);

export const lanes = [
  ...bothWays('64k', '64 KiB', { ...large(64 * 1024, 50), warmUp: 600, count: 1500 }),
  {
    ...variant('8m-confirm', '8 MiB, confirm', confirming, { ...HUGE, warmUp: 20, count: 120 }),
    contenders: withLimit(clients),
    seconds: 3,
  },
  variant('8m-consume', '8 MiB, consume', consuming, { ...HUGE, warmUp: 4, count: 12 }),
  ...bothWays('headers', 'Ten headers', { ...SMALL, headers: 10 }),
  variant('keys-confirm', '10,000 keys, confirm', confirming, {
    warmUp: 10_000,
    count: 15_000,
    keys: 10_000,
    exchangeType: 'fanout',
  }),
];

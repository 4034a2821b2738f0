import { only } from '../contenders/index.mjs';
import { againstPeer, keepsUp } from '../report/targets.mjs';
import { confirming, consuming } from '../workloads/traffic.mjs';

export const order = 1.5;

const lane = (name, title, kind, job, times) => ({
  ...kind,
  name: `amqp10-${name}`,
  group: 'amqp10',
  title,
  contenders: only('kit-amqp10', 'rhea'),
  job,
  seconds: 2.6,
  targets: [againstPeer('rhea', times), keepsUp],
});

export const lanes = [
  lane('confirm', 'Confirm, window 500', confirming, { warmUp: 12_000, count: 22_000 }, 3),
  lane('consume', 'Consume, prefetch 1000', consuming, { warmUp: 10_000, count: 18_000 }, 1.7),
];

import { clients, nestLayers, only, withLimit } from '../contenders/index.mjs';
import { againstBestPeer, againstPeer, cpuWithinLimit, keepsUp } from '../report/targets.mjs';
import { confirming, consuming, firing, requesting } from '../workloads/traffic.mjs';

export const order = 1;

const client = (name, title, kind, job, times) => ({
  ...kind,
  name: `client-${name}`,
  group: 'client',
  title,
  contenders: clients,
  job,
  seconds: 3.4,
  targets: [againstBestPeer(times), keepsUp],
});

const nest = (name, title, kind, job, [golevelup, builtIn], ...more) => ({
  ...kind,
  name: `nest-${name}`,
  group: 'nest',
  title,
  contenders: nestLayers,
  job: { ...job, json: true },
  seconds: 4.8,
  targets: [againstPeer('golevelup', golevelup), againstPeer('built-in', builtIn), ...more, keepsUp],
});

const besideLimit = (lane, ...targets) => ({
  ...lane,
  contenders: withLimit(lane.contenders),
  targets: [...lane.targets, ...targets],
});

/** The compiler is still at work after a shorter warm-up, and its threads count as CPU. */
const LONG = { warmUp: 40_000, count: 60_000 };
const ONE_AT_A_TIME = { window: 1, warmUp: 12_000, count: 2400, latency: true };
const RPC = { warmUp: 5000, latency: true, persistent: false };

export const lanes = [
  client('fire', 'Fire-and-forget', firing, { warmUp: 24_000, count: 40_000 }, 4),
  besideLimit(client('confirm', 'Confirm, window 500', confirming, LONG, 3), cpuWithinLimit(1.25)),
  client('confirm-1', 'Confirm, one at a time', confirming, ONE_AT_A_TIME, 1.1),
  // Node's own code for a turn of the event loop is compiled only after a few thousand turns.
  client('consume', 'Consume, prefetch 1000', consuming, { warmUp: 66_000, count: 22_000 }, 1.8),
  besideLimit(nest('confirm', 'Confirm, window 500', confirming, LONG, [2.4, 4.5])),
  nest('confirm-1', 'Confirm, one at a time', confirming, ONE_AT_A_TIME, [1.3, 2.5]),
  besideLimit(
    nest('consume', 'Consume, prefetch 1000', consuming, { warmUp: 40_000, count: 40_000 }, [1.7, 4.5]),
    cpuWithinLimit(1),
  ),
  {
    ...consuming,
    name: 'nest-consume-flow',
    group: 'nest',
    title: 'Consume, all flow control and middleware on',
    contenders: only('kit-nest'),
    job: { json: true, flowControl: true, warmUp: 40_000, count: 40_000 },
    seconds: 4.8,
  },
  nest(
    'rpc-1',
    'RPC, 1 in flight',
    requesting,
    { ...RPC, window: 1, warmUp: 12_000, count: 2000 },
    [1.7, 2],
    againstPeer('golevelup', 1 / 0.8, 'p50Us'),
  ),
  besideLimit(
    nest(
      'rpc-100',
      'RPC, 100 in flight',
      requesting,
      { ...RPC, window: 100, warmUp: 20_000, count: 20_000 },
      [2.2, 1.8],
    ),
  ),
];

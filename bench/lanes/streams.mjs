import { STREAMS, streamUrl } from '../../scripts/broker/streams.mjs';
import { withLimit } from '../contenders/index.mjs';
import { againstPeer, rateOver } from '../report/targets.mjs';
import { appending, replaying } from '../workloads/streams.mjs';

export const order = 6;

export const prepareBroker = () => STREAMS;

const PEER = 'stream-client';
const contenders = {
  'kit-stream': { load: () => import('../contenders/kit-stream.mjs') },
  [PEER]: { load: () => import('../contenders/stream-client.mjs') },
};

const twiceAsFast = rateOver(PEER, 2);

const lane = (name, title, kind, job, ...more) => ({
  ...kind,
  name: `stream-${name}`,
  group: 'stream',
  title,
  contenders,
  job,
  seconds: 4,
  address: (broker) => ({ url: streamUrl(broker) }),
  targets: [againstPeer(PEER, 3), ...more],
});

const CONFIRMS = { window: 2000, warmUp: 30_000, count: 60_000 };
const BATCHES = { json: true, bodyBytes: 64, batch: 1000, prefetch: 2000, warmUp: 100_000, count: 300_000 };

export const lanes = [
  lane('confirm', 'Confirm, the same properties', appending, { ...CONFIRMS, properties: 'same' }),
  lane('confirm-bare', 'Confirm, the peer without properties', appending, CONFIRMS),
  lane('replay', 'Replay', replaying, { warmUp: 40_000, count: 80_000 }, twiceAsFast),
  {
    ...lane(
      'replay-batch',
      'Replay, 64 B of JSON, in batches',
      replaying,
      BATCHES,
      twiceAsFast,
      rateOver('bare-socket', 0.7),
    ),
    contenders: withLimit(contenders),
  },
];

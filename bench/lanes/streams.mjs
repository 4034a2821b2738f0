import { STREAMS, streamUrl } from '../../scripts/broker/streams.mjs';
import { summarize } from '../report/statistics.mjs';
import { againstPeer } from '../report/targets.mjs';
import { appending, replaying } from '../workloads/streams.mjs';

export const order = 6;

export const prepareBroker = () => STREAMS;

const PEER = 'stream-client';
const contenders = {
  'kit-stream': { load: () => import('../contenders/kit-stream.mjs') },
  [PEER]: { load: () => import('../contenders/stream-client.mjs') },
};

function twiceAsFast({ ours, peers }) {
  if (!peers[PEER]) return undefined;
  const ratio = summarize(ours, 'perSecond').median / summarize(peers[PEER], 'perSecond').median;
  return { what: `Our messages/s over ${PEER}'s`, reached: `${ratio.toFixed(2)}×`, wanted: '≥ 2.00×', met: ratio >= 2 };
}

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
const BATCHES = { bodyBytes: 32, batch: 1000, prefetch: 2000, warmUp: 60_000, count: 200_000 };

export const lanes = [
  lane('confirm', 'Confirm, the same properties', appending, { ...CONFIRMS, properties: 'same' }),
  lane('confirm-bare', 'Confirm, the peer without properties', appending, CONFIRMS),
  lane('replay', 'Replay', replaying, { warmUp: 40_000, count: 80_000 }, twiceAsFast),
  lane('replay-batch', 'Replay, 32 B, batch handler', replaying, BATCHES, twiceAsFast),
];

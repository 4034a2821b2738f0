/**
 * A target takes `{ ours, peers, limit, all }`: our runs, each peer's runs by name, the bare socket's runs, and every
 * lane's results. It gives `{ what, reached, wanted, met }`, or nothing if what it compares wasn't measured.
 */
import { format, METRICS, summarize } from './statistics.mjs';

/** How much dearer a message may get, at ten times the size, and still count as flat. */
const FLAT = 1.2;

const times = (ratio) => `${ratio.toFixed(2)}×`;

const ranked = (peers, metric) =>
  Object.entries(peers)
    .map(([name, runs]) => ({ name, ...summarize(runs, metric) }))
    .sort((a, b) => a.median - b.median);

export const againstPeer =
  (name, wanted, metric = 'cpuUs') =>
  ({ ours, peers }) => {
    if (!peers[name]) return undefined;
    const ratio = summarize(peers[name], metric).median / summarize(ours, metric).median;
    const what = `${name}'s ${metric === 'cpuUs' ? 'CPU' : METRICS[metric]} over ours`;
    return { what, reached: times(ratio), wanted: `≥ ${times(wanted)}`, met: ratio >= wanted };
  };

export const againstBestPeer = (wanted) => (lane) => againstPeer(ranked(lane.peers, 'cpuUs')[0]?.name, wanted)(lane);

export const cpuWithinLimit =
  (wanted) =>
  ({ ours, limit }) => {
    if (!limit) return undefined;
    const ratio = summarize(ours, 'cpuUs').median / summarize(limit, 'cpuUs').median;
    return {
      what: `Our CPU over the bare socket's`,
      reached: times(ratio),
      wanted: `≤ ${times(wanted)}`,
      met: ratio <= wanted,
    };
  };

/** Our messages a second over those of a peer, or of the bare socket. */
export const rateOver =
  (name, wanted) =>
  ({ ours, peers, limit }) => {
    const runs = name === 'bare-socket' ? limit : peers[name];
    if (!runs) return undefined;
    const ratio = summarize(ours, 'perSecond').median / summarize(runs, 'perSecond').median;
    return {
      what: `Our messages/s over ${name}'s`,
      reached: times(ratio),
      wanted: `≥ ${times(wanted)}`,
      met: ratio >= wanted,
    };
  };

export const keepsUp = (lane) => rateOver(ranked(lane.peers, 'perSecond').at(-1)?.name, 1)(lane);

export const flatAgainst =
  (smaller) =>
  ({ ours, all }) => {
    const base = summarize(Object.values(all[smaller] ?? {})[0], 'cpuUs');
    if (!base) return undefined;
    const ratio = summarize(ours, 'cpuUs').median / base.median;
    return { what: 'CPU over that at a tenth', reached: times(ratio), wanted: `≤ ${times(FLAT)}`, met: ratio <= FLAT };
  };

export const atMost =
  (metric, limit) =>
  ({ ours }) => {
    const { median } = summarize(ours, metric);
    return { what: METRICS[metric], reached: format(median), wanted: `≤ ${limit}`, met: median <= limit };
  };

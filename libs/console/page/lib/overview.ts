/** Polls the overview, which takes no message, while the page is in view. */
import type { Depth, Overview, QueueRef } from '../../protocol.js';
import { call, messageOf } from './api.js';
import { Store } from './store.js';

const POLL_MS = 2_000;
const BUSY_POLL_MS = 400;
const DEPTH_HISTORY_MS = 300_000;
const DEPTH_SAMPLE_MS = 1_500;
/** For how long the page remembers that another replica has answered. */
const OTHER_REPLICA_MS = 30_000;

export interface Live {
  readonly overview?: Overview;
  /** Why the last poll failed. `overview` is then the one before. */
  readonly error?: string;
  readonly isBalanced?: boolean;
}

export const live = new Store<Live>({});

/** The broker keeps no history, so this begins when the page opens. */
export const depthSamples: { readonly at: number; readonly depths: ReadonlyMap<string, Depth | undefined> }[] = [];

let timer: number | undefined;
let latest = 0;
let replicaChanges: number[] = [];

export function keyOf({ connection, queue }: QueueRef): string {
  return JSON.stringify([connection, queue]);
}

/** Polls now, and from then on. */
export async function poll(): Promise<void> {
  clearTimeout(timer);
  const turn = ++latest;
  const next = await call<Overview>('overview').then(accept, (error) => ({ ...live.value, error: messageOf(error) }));
  if (turn !== latest) return;
  live.set(next);
  const isBusy = !next.error && next.overview?.actions.some(({ endedAt }) => endedAt === undefined);
  if (!document.hidden) timer = setTimeout(() => void poll(), isBusy ? BUSY_POLL_MS : POLL_MS);
}

document.addEventListener('visibilitychange', () => void (document.hidden || poll()));

function accept(overview: Overview): Live {
  const { now, queues, replica } = overview;
  if (now - (depthSamples.at(-1)?.at ?? 0) >= DEPTH_SAMPLE_MS)
    depthSamples.push({ at: now, depths: new Map(queues.map((queue) => [keyOf(queue), queue.depth.value])) });
  while (depthSamples[0].at < now - DEPTH_HISTORY_MS) depthSamples.shift();

  // One change is a restart, and more are a load balancer.
  if (replica.id !== (live.value.overview ?? overview).replica.id) replicaChanges.push(now);
  replicaChanges = replicaChanges.filter((at) => at > now - OTHER_REPLICA_MS);
  return { overview, isBalanced: replicaChanges.length > 1 };
}

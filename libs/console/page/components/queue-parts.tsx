/** What the overview and a queue's own screen both show of a queue. */
import type { Depth, HandlerStats, Outcome, Overview, QueueView } from '../../protocol.js';
import { startOrNotify } from '../lib/actions.js';
import { formatAge, sum } from '../lib/format.js';
import { depthSamples, keyOf } from '../lib/overview.js';
import { Badge, Button, type Tone } from './basics.js';
import type { Line } from './chart.js';

export const OUTCOMES = ['handled', 'retried', 'parked'] as const;
export const WAITING = ['ready', 'retrying', 'parked'] as const;
export const TONE_OF = {
  handled: undefined,
  ready: undefined,
  retried: 'warn',
  retrying: 'warn',
  parked: 'bad',
} as const;

const STALE_MS = 6_000;
const STATE_TONES: Record<HandlerStats['state'], Tone> = {
  consuming: 'good',
  starting: 'info',
  recovering: 'bad',
  paused: 'warn',
  disabled: 'plain',
  stopped: 'bad',
};

export function capitalized(word: string): string {
  return word[0].toUpperCase() + word.slice(1);
}

/** The worst of its handlers' states or, where they run elsewhere, whether the broker knows of a consumer. */
export function stateOf({ handlers, depth, control }: QueueView): { text: string; tone: Tone } {
  const all = handlers.flatMap(({ stats }) => stats ?? []);
  if (all.length === 0) {
    if (depth.value === undefined) return { text: 'unknown', tone: 'plain' };
    return depth.value.consumers > 0 ? { text: 'consuming', tone: 'good' } : { text: 'no consumer', tone: 'plain' };
  }
  const { state } = all.find((stats) => stats.state !== 'consuming') ?? all[0];
  // An open breaker pauses and resumes its queue all the time.
  const isBreakers = state === 'consuming' || (state === 'paused' && control !== 'resume');
  if (isBreakers && all.some(({ breaker }) => breaker === 'open')) return { text: 'breaker open', tone: 'bad' };
  return { text: state, tone: STATE_TONES[state] };
}

export function State({ queue }: { queue: QueueView }) {
  const { text, tone } = stateOf(queue);
  return (
    <Badge tone={tone} dot>
      {text}
    </Badge>
  );
}

export function PauseButton({ queue, overview, isSmall }: { queue: QueueView; overview: Overview; isSmall?: boolean }) {
  const { control, connection, label } = queue;
  if (control === undefined || overview.readOnly) return null;
  const onClick = () => void startOrNotify(control, { connection, queue: queue.queue, replica: overview.replica.id });
  const verb = capitalized(control);
  return (
    <Button
      icon={control === 'pause' ? 'pause' : 'play'}
      look={control === 'resume' ? 'primary' : isSmall ? 'quiet' : undefined}
      label={isSmall ? `${verb} ${label} on this replica` : undefined}
      onClick={onClick}
    >
      {!isSmall && `${verb} on this replica`}
    </Button>
  );
}

export function totalOf({ handlers }: QueueView, outcome: Outcome): number | undefined {
  return handlers.some(({ stats }) => stats) ? sum(handlers, ({ stats }) => stats?.[outcome]) : undefined;
}

/** `undefined` if none of them could be counted. */
export function depthOf(queues: readonly QueueView[], field: keyof Depth): number | undefined {
  return queues.some(({ depth }) => depth.value) ? sum(queues, ({ depth }) => depth.value?.[field]) : undefined;
}

/** A stream keeps the messages that have been read, so its length is no backlog. */
export function withoutStreams(queues: readonly QueueView[]): QueueView[] {
  return queues.filter(({ kind }) => kind !== 'stream');
}

/** `now`, unless the broker is slow to count. */
export function freshnessOf({ now, countedAt = now }: Overview): string {
  return now - countedAt < STALE_MS ? 'now' : formatAge(now - countedAt);
}

export function rateLine(queues: readonly QueueView[], name: Outcome, { sampledAt }: Overview): Line {
  const at = (index: number) => sum(queues, ({ rates }) => rates?.[name].at(index - sampledAt.length));
  return { name, values: sampledAt.map((_, index) => at(index)) };
}

export function depthLine(queues: readonly QueueView[], name: (typeof WAITING)[number]): Line {
  const keys = queues.map(keyOf);
  const values = depthSamples.map(({ depths }) =>
    keys.some((key) => depths.get(key)) ? sum(keys, (key) => depths.get(key)?.[name]) : null,
  );
  return { name, values };
}

export function depthTimes(): number[] {
  return depthSamples.map(({ at }) => at);
}

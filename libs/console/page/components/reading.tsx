import type { Overview, QueueView } from '../../protocol.js';
import { formatNumber } from '../lib/format.js';
import { isQueue } from '../lib/route.js';
import type { ReadState } from '../lib/use-read.js';
import { Button, Empty, ProgressBar } from './basics.js';

interface ReadingProps {
  read: Exclude<ReadState<unknown>, { status: 'done' }> & { again: () => void; stop: () => void };
  queue: QueueView;
  overview: Overview;
}

/** Stands in for a result while a dead queue is being read, or if that has failed. */
export function Reading({ read, queue, overview }: ReadingProps) {
  if (read.status !== 'reading') {
    const hasFailed = read.status === 'failed';
    return (
      <div class="card" role="alert">
        <Empty
          icon={hasFailed ? 'warning' : 'pause'}
          tone={hasFailed ? 'bad' : 'plain'}
          title={hasFailed ? `Couldn't read the parked messages` : 'Reading was stopped'}
        >
          <p>{hasFailed ? read.error : 'The messages stay parked.'}</p>
          <Button icon="refresh" onClick={read.again}>
            Try again
          </Button>
        </Empty>
      </div>
    );
  }
  const { progress } = read;
  const ahead = overview.actions.find(({ target, endedAt }) => endedAt === undefined && isQueue(queue, target));
  const waiting = ahead ? `Waiting for the ${ahead.kind} that is running on this queue.` : 'Opening the queue…';
  const total = progress?.total === undefined ? '' : ` of ${formatNumber(progress.total)}`;
  return (
    <div class="card">
      <Empty icon="search" tone="info" title="Reading the parked messages">
        <ProgressBar label="Messages read" value={progress?.read} max={progress?.total} />
        <p>{progress ? `Read ${formatNumber(progress.read)}${total}. They stay parked.` : waiting}</p>
        <Button onClick={read.stop}>Stop reading</Button>
      </Empty>
    </div>
  );
}

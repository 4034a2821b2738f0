/** Running actions with their progress, and how this page's own have ended. */
import type { ActionKind, ActionView } from '../../protocol.js';
import { dismiss, notices, stop, type Notice } from '../lib/actions.js';
import { formatCount, formatNumber, visible } from '../lib/format.js';
import { useStore } from '../lib/store.js';
import { Button, ProgressBar } from './basics.js';
import { Icon } from './icon.js';
import { capitalized } from './queue-parts.js';

const PAST_TENSE: Record<ActionKind, string> = {
  replay: 'Replayed',
  purge: 'Purged',
  export: 'Exported',
  pause: 'Paused',
  resume: 'Resumed',
  retry: 'Retried',
  discard: 'Discarded',
};

/** Such as `Replayed 20 messages`. */
export function resultOf({ kind, progress }: ActionView): string {
  return `${PAST_TENSE[kind]} ${progress ? formatCount(progress.count, 'message') : 'on this replica'}`;
}

export function Tray({ actions, readOnly }: { actions: readonly ActionView[]; readOnly: boolean }) {
  const running = actions.filter(({ endedAt, kind }) => endedAt === undefined && kind !== 'pause');
  return (
    <aside class="tray" aria-label="Jobs">
      <div role="status">
        {useStore(notices).map((notice) => (
          <Ended key={notice.id} notice={notice} />
        ))}
      </div>
      {running.map((action) => (
        <Running key={action.id} action={action} mayStop={!readOnly || action.kind === 'export'} />
      ))}
    </aside>
  );
}

function Running({ action, mayStop }: { action: ActionView; mayStop: boolean }) {
  const { title, progress, expected, state, kind } = action;
  const [value, max] = expected && progress?.count ? [progress.count, expected] : [progress?.read, progress?.total];
  const isSweep = kind === 'replay' || kind === 'purge' || kind === 'export';
  const soFar = progress
    ? `${PAST_TENSE[kind]} ${formatNumber(progress.count)}${expected ? ` of ${formatNumber(expected)}` : ''}`
    : 'Starting…';
  return (
    <div class="toast">
      <div>
        <strong>{capitalized(title)}</strong>
        <ProgressBar label={capitalized(title)} value={value} max={max} />
        <span>{state === 'stopping' ? 'Stopping, and putting the rest back…' : soFar}</span>
      </div>
      {isSweep && mayStop && (
        <Button disabled={state === 'stopping'} onClick={() => stop(action)}>
          Stop
        </Button>
      )}
    </div>
  );
}

function Ended({ notice }: { notice: Notice }) {
  const { tone, title, text } = describe(notice);
  return (
    <div class={`toast ${tone}`}>
      <Icon name={tone === 'good' ? 'check' : 'warning'} />
      <div>
        <strong>{title}</strong>
        <span>{visible(text)}</span>
      </div>
      <Button icon="close" look="quiet" label="Dismiss" onClick={() => dismiss(notice.id)} />
    </div>
  );
}

function describe(notice: Notice) {
  if ('error' in notice) return { tone: 'bad', title: `That didn't work`, text: notice.error };
  const { action } = notice;
  const { state, title, error, progress, target } = action;
  if (state === 'failed') return { tone: 'bad', title: `The ${title} failed`, text: error ?? '' };
  if (state === 'stopped')
    return { tone: 'warn', title: `Stopped. ${resultOf(action)}`, text: 'The rest is still parked.' };
  if (progress?.count === 0)
    return { tone: 'warn', title: resultOf(action), text: 'Someone else may have been faster.' };
  return { tone: 'good', title: resultOf(action), text: target?.queue ?? 'Outbox' };
}

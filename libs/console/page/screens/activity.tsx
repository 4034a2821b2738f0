import type { ActionView, Overview } from '../../protocol.js';
import { Ago, Badge, Empty, Heading, type Tone } from '../components/basics.js';
import { capitalized } from '../components/queue-parts.js';
import { resultOf } from '../components/tray.js';
import { visible } from '../lib/format.js';
import { linkTo, linkToQueue } from '../lib/route.js';

const TONES: Record<ActionView['state'], Tone> = {
  running: 'info',
  stopping: 'warn',
  done: 'good',
  stopped: 'warn',
  failed: 'bad',
};

export function ActivityScreen({ overview: { actions, inApp } }: { overview: Overview }) {
  return (
    <>
      <Heading
        title="Activity"
        subtitle={`The latest actions ${inApp ? 'on this replica' : 'of this command'}. The log has them all.`}
      />
      <div class="card">
        {actions.length === 0 ? (
          <Empty icon="activity" title="Nobody has done anything yet">
            <p>Replays, exports, purges and pauses are listed here, with who asked for them.</p>
          </Empty>
        ) : (
          <table class="rows actions">
            <thead>
              <tr>
                <th>Action</th>
                <th>State</th>
                <th>Result</th>
                <th>By</th>
                <th class="when">Began</th>
              </tr>
            </thead>
            <tbody>
              {actions.map((action) => (
                <Row key={action.id} action={action} />
              ))}
            </tbody>
          </table>
        )}
      </div>
    </>
  );
}

function Row({ action }: { action: ActionView }) {
  const { title, detail, target, state, error, user, startedAt, progress } = action;
  return (
    <tr>
      <th scope="row" class="lead">
        <a href={target ? linkToQueue('queue', target) : linkTo('outbox')}>{capitalized(title)}</a>
        {detail && <small title={visible(detail)}>{visible(detail)}</small>}
      </th>
      <td class="state">
        <Badge tone={TONES[state]} dot>
          {state}
        </Badge>
      </td>
      <td class="whole">
        {(progress !== undefined || state === 'done') && resultOf(action)}
        {error && <p class="problem">{visible(error)}</p>}
      </td>
      <td class="half" data-label="By">
        {visible(user)}
      </td>
      <td class="when" data-label="Began">
        <Ago at={startedAt} />
      </td>
    </tr>
  );
}

/** Replay, export and purge, for any selection of parked messages. */
import type { ComponentChildren } from 'preact';
import { useState } from 'preact/hooks';
import type { Selection } from '../../protocol.js';
import { start } from '../lib/actions.js';
import { urlOf } from '../lib/api.js';
import { formatCount, formatDuration } from '../lib/format.js';
import { poll } from '../lib/overview.js';
import { Button } from './basics.js';
import { Dialog } from './dialog.js';
import { Icon } from './icon.js';

/** From this many on, a purge needs the queue's name typed. */
const TYPE_TO_PURGE_FROM = 10;
const DOWNLOAD_STARTS_MS = 300;

/** The limit is the number that the user has seen. */
export type Chosen = Selection & { readonly limit: number };

interface Props {
  selection: Chosen;
  /** Completes the buttons' names: `Replay <what>`. */
  what: string;
  /** Says in a dialog which messages these are. */
  description?: ComponentChildren;
  readOnly: boolean;
  /** Icons alone, for a row. */
  isSmall?: boolean;
}

export function SelectionButtons({ selection, what, description, readOnly, isSmall }: Props) {
  const [open, setOpen] = useState<'replay' | 'purge'>();
  const dialog = { selection, description, onClose: () => setOpen(undefined) };
  return (
    <div class="buttons">
      {!readOnly && (
        <Button
          icon="replay"
          look={isSmall ? undefined : 'primary'}
          label={`Replay ${what}`}
          onClick={() => setOpen('replay')}
        >
          {isSmall ? 'Replay' : `Replay ${what}`}
        </Button>
      )}
      <ExportLink {...{ selection, what, isSmall }} />
      {!readOnly && (
        <Button
          icon="trash"
          look={isSmall ? 'quiet' : 'danger'}
          label={`Purge ${what}`}
          onClick={() => setOpen('purge')}
        >
          {!isSmall && 'Purge'}
        </Button>
      )}
      {open === 'replay' && <ReplayDialog {...dialog} />}
      {open === 'purge' && <PurgeDialog {...dialog} />}
    </div>
  );
}

export function ExportLink({ selection, what, isSmall }: Pick<Props, 'selection' | 'what' | 'isSmall'>) {
  const label = `Export ${what}`;
  return (
    <a
      class={`button ${isSmall ? 'quiet' : ''}`}
      href={urlOf('export', selection)}
      download=""
      aria-label={label}
      title={label}
      onClick={() => setTimeout(() => void poll(), DOWNLOAD_STARTS_MS)}
    >
      <Icon name="download" />
      {!isSmall && 'Export'}
    </a>
  );
}

type DialogProps = Pick<Props, 'selection' | 'description'> & { onClose: () => void };

function ReplayDialog({ selection, description, onClose }: DialogProps) {
  const [rate, setRate] = useState('');
  const ratePerSecond = rate === '' ? undefined : Number(rate);
  const messages = formatCount(selection.limit, 'message');
  const takes = ratePerSecond && ratePerSecond > 0 && formatDuration(Math.ceil(selection.limit / ratePerSecond) * 1000);
  return (
    <Dialog
      title={`Replay ${messages}?`}
      confirm={`Replay ${messages}`}
      onConfirm={() => start('replay', { ...selection, ratePerSecond })}
      onClose={onClose}
    >
      {description && <blockquote>{description}</blockquote>}
      <p>
        Each goes back to <b>{selection.queue}</b> alone, with its attempts reset. One that fails again is parked again.
      </p>
      <label class="field">
        Messages per second
        <input
          type="number"
          min="0.01"
          step="any"
          placeholder="No limit"
          value={rate}
          onInput={(event) => setRate(event.currentTarget.value)}
        />
      </label>
      <p class="hint">
        {takes ? `This takes about ${takes}.` : 'A limit spares a service that has only just recovered.'}
      </p>
    </Dialog>
  );
}

export function PurgeDialog({ selection, description, onClose }: DialogProps) {
  const [typed, setTyped] = useState('');
  const { queue, limit } = selection;
  const needsName = limit >= TYPE_TO_PURGE_FROM;
  const messages = formatCount(limit, 'message');
  return (
    <Dialog
      title={`Purge ${messages}?`}
      confirm={`Purge ${messages}`}
      isDestructive
      canConfirm={!needsName || typed.trim() === queue.trim()}
      onConfirm={() => start('purge', selection)}
      onClose={onClose}
    >
      {description && <blockquote>{description}</blockquote>}
      <p>
        This deletes for good from the parked messages of <b>{queue}</b>. To keep a copy, export first.
      </p>
      {needsName && (
        <label class="field">
          Type the queue's name to confirm
          <input
            autocomplete="off"
            autocapitalize="off"
            spellcheck={false}
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
        </label>
      )}
    </Dialog>
  );
}

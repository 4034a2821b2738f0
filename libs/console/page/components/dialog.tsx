import type { ComponentChildren } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { messageOf } from '../lib/api.js';
import { Button } from './basics.js';

interface DialogProps {
  title: string;
  /** The text of the button that goes ahead. */
  confirm: string;
  isDestructive?: boolean;
  isWide?: boolean;
  canConfirm?: boolean;
  /** The dialog stays open with the error if it rejects. */
  onConfirm: () => Promise<unknown>;
  onClose: () => void;
  children?: ComponentChildren;
}

/** The browser's own modal dialog, which keeps the focus inside, closes on Escape and gives the focus back. */
export function Dialog(props: DialogProps) {
  const { title, confirm, isDestructive, isWide, canConfirm = true, onConfirm, onClose, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const [state, setState] = useState<{ isBusy?: boolean; error?: string }>({});
  useLayoutEffect(() => dialog.current?.showModal(), []);

  const close = () => dialog.current?.close();
  const submit = (event: Event) => {
    event.preventDefault();
    if (!canConfirm || state.isBusy) return;
    setState({ isBusy: true });
    onConfirm().then(close, (error) => setState({ error: messageOf(error) }));
  };
  return (
    <dialog ref={dialog} class={isWide ? 'wide' : ''} aria-label={title} onClose={onClose}>
      <form onSubmit={submit}>
        <h2>{title}</h2>
        {children}
        {state.error && (
          <p class="problem" role="alert">
            {state.error}
          </p>
        )}
        <div class="buttons">
          <Button onClick={close}>Cancel</Button>
          <Button look={isDestructive ? 'destroy' : 'primary'} disabled={!canConfirm || state.isBusy}>
            {confirm}
          </Button>
        </div>
      </form>
    </dialog>
  );
}

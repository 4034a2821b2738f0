/** Starts actions, and follows those that this page has started. */
import type { ActionKind, ActionView } from '../../protocol.js';
import { call, messageOf } from './api.js';
import { live, poll } from './overview.js';
import { Store } from './store.js';

const SHOWN_MS = 8_000;
const MAX_NOTICES = 3;

/** An action that has ended, or a request that was refused. */
export type Notice = { readonly id: string } & ({ readonly action: ActionView } | { readonly error: string });

export const notices = new Store<readonly Notice[]>([]);
/** The latest of this page's own actions to end. */
export const lastEnded = new Store<ActionView | undefined>(undefined);

const followed = new Set<string>();
let refusals = 0;

live.subscribe(() => {
  for (const action of live.value.overview?.actions ?? []) {
    if (action.endedAt === undefined || !followed.delete(action.id)) continue;
    notify({ id: action.id, action });
    if (action.state !== 'failed') setTimeout(() => dismiss(action.id), SHOWN_MS);
    lastEnded.set(action);
  }
});

/** Rejects if the server refuses. */
export async function start(kind: ActionKind, input: object): Promise<ActionView> {
  const action = await call<ActionView>(kind, input);
  followed.add(action.id);
  void poll();
  return action;
}

/** Resolves when the action is over, and rejects if it has failed. */
export function outcomeOf({ id }: ActionView): Promise<void> {
  return new Promise((resolve, reject) => {
    const unsubscribe = lastEnded.subscribe(() => {
      const action = lastEnded.value;
      if (action?.id !== id) return;
      unsubscribe();
      if (action.error === undefined) resolve();
      else reject(new Error(action.error));
    });
  });
}

/** For a button that has no dialog to show a refusal in. */
export function startOrNotify(kind: ActionKind, input: object): Promise<ActionView | void> {
  return start(kind, input).catch(notifyOfRefusal);
}

export function stop({ id }: ActionView): void {
  followed.add(id);
  call('stop', { id, replica: live.value.overview?.replica.id }).then(poll, notifyOfRefusal);
}

export function dismiss(id: string): void {
  notices.set(notices.value.filter((notice) => notice.id !== id));
}

function notifyOfRefusal(error: unknown): void {
  notify({ id: `refusal ${++refusals}`, error: messageOf(error) });
}

function notify(notice: Notice): void {
  notices.set([...notices.value, notice].slice(-MAX_NOTICES));
}

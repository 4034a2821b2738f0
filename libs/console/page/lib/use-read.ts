import { useEffect, useState } from 'preact/hooks';
import type { Progress } from '../../protocol.js';
import { lastEnded } from './actions.js';
import { messageOf, read } from './api.js';
import { route } from './route.js';

const MAX_KEPT = 10;
const KEPT_MS = 300_000;

export type ReadState<T> =
  | { readonly status: 'reading'; readonly progress?: Progress }
  | { readonly status: 'failed'; readonly error: string }
  | { readonly status: 'stopped' }
  | { readonly status: 'done'; readonly result: T; readonly at: number };

/** So that going back from a message to its list doesn't read its queue again. */
const kept = new Map<string, ReadState<unknown> & { readonly at: number }>();
lastEnded.subscribe(() => kept.clear());
route.subscribe(() => ['parked', 'message'].includes(route.value.screen) || kept.clear());

/** Reads a dead queue when the screen opens or `input` changes, and never by a timer. Leaving the screen stops the read. */
export function useRead<T>(endpoint: string, input: object): ReadState<T> & { again: () => void; stop: () => void } {
  const key = JSON.stringify([endpoint, input]);
  const [round, setRound] = useState(0);
  const [latest, setLatest] = useState<{ key: string; state: ReadState<T>; stop?: () => void }>();

  useEffect(() => {
    const known = kept.get(key);
    if (known && known.at > Date.now() - KEPT_MS) return setLatest({ key, state: known as ReadState<T> });
    const reading = new AbortController();
    const show = (state: ReadState<T>) => void (reading.signal.aborted || setLatest({ key, state, stop }));
    const stop = () => {
      show({ status: 'stopped' });
      reading.abort();
    };
    show({ status: 'reading' });
    read<T>(endpoint, input, reading.signal, (progress) => show({ status: 'reading', progress })).then(
      (result) => {
        const state = { status: 'done', result, at: Date.now() } as const;
        if (kept.set(key, state).size > MAX_KEPT) kept.delete([...kept.keys()][0]);
        show(state);
      },
      (error) => show({ status: 'failed', error: messageOf(error) }),
    );
    return () => reading.abort();
  }, [key, round]);

  const again = () => {
    kept.clear();
    setRound((count) => count + 1);
  };
  const state: ReadState<T> = latest?.key === key ? latest.state : { status: 'reading' };
  return { ...state, again, stop: () => latest?.stop?.() };
}

const aborts = new WeakMap<AbortSignal, Set<() => void>>();

/** One listener per signal, however many messages share it: Node's own list is searched on every add and remove. */
export function onAbort(signal: AbortSignal, react: () => void): () => void {
  let reactions = aborts.get(signal);
  if (reactions === undefined) {
    const fresh = (reactions = new Set<() => void>());
    aborts.set(signal, fresh);
    signal.addEventListener('abort', () => [...fresh].forEach((reaction) => reaction()), { once: true });
  }
  reactions.add(react);
  return () => void reactions.delete(react);
}

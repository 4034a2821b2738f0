const aborts = new WeakMap<AbortSignal, Set<() => void>>();

/** One listener per signal, however many messages share it: Node's own list is searched on every add and remove. */
export function onAbort(signal: AbortSignal, react: () => void): () => void {
  const reactions = aborts.get(signal) ?? listenTo(signal);
  reactions.add(react);
  return () => void reactions.delete(react);
}

/** A separate function, or the listener's closure would keep the first reaction alive as long as the signal. */
function listenTo(signal: AbortSignal): Set<() => void> {
  const reactions = new Set<() => void>();
  aborts.set(signal, reactions);
  signal.addEventListener('abort', () => reactions.forEach((reaction) => reaction()), { once: true });
  return reactions;
}

import type { FieldTable } from '../../core/field-value.js';

/** Headers in which we or the broker record one message's past. On a new message they would be taken for its own. */
const BOOKKEEPING = /^(amqp-kit-|x-(first|last)-death-|x-(death|opt-deaths|(delivery|acquired)-count|stream-offset)$)/;

/** A copy of a user's headers without those. Handlers often pass `context.headers` on whole. */
export function withoutBookkeeping(headers: FieldTable): FieldTable {
  const copy = { ...headers };
  for (const name in copy) if ((name[0] === 'a' || name[0] === 'x') && BOOKKEEPING.test(name)) delete copy[name];
  return copy;
}

export function isBookkeeping(name: string): boolean {
  return BOOKKEEPING.test(name);
}

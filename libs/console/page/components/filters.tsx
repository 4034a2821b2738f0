import { useState } from 'preact/hooks';
import type { Filter, QueueView } from '../../protocol.js';
import { go, linkToQueue, type Params } from '../lib/route.js';
import { Button } from './basics.js';

const REASONS = ['failed', 'invalid', 'undecodable', 'refused', 'unmatched', 'redelivered'];
const AGES = new Map<string, { text: string; filter: Filter }>([
  ['15m', { text: 'In the last 15 minutes', filter: { newerThanMs: 900_000 } }],
  ['1h', { text: 'In the last hour', filter: { newerThanMs: 3_600_000 } }],
  ['1d', { text: 'In the last day', filter: { newerThanMs: 86_400_000 } }],
  ['before-1d', { text: 'Over a day ago', filter: { olderThanMs: 86_400_000 } }],
  ['before-7d', { text: 'Over a week ago', filter: { olderThanMs: 604_800_000 } }],
]);

export function filterOf({ group, error, key, id, handler, reason, age = '' }: Params): Filter {
  const entries = Object.entries({ group, error, routingKey: key, messageId: id, handler, reason });
  return { ...Object.fromEntries(entries.filter(([, value]) => value)), ...AGES.get(age)?.filter };
}

/** Nothing is read until the form is submitted, since each search is a pass over the queue. */
export function Filters({ queue, params }: { queue: QueueView; params: Params }) {
  // A phone has room for the first field alone.
  const [isOpen, setIsOpen] = useState(['key', 'id', 'handler', 'reason', 'age'].some((name) => params[name]));
  const submit = (event: Event) => {
    event.preventDefault();
    const fields = [...new FormData(event.currentTarget as HTMLFormElement)] as [string, string][];
    const given = Object.fromEntries(fields.map(([name, value]) => [name, value.trim()]));
    go(linkToQueue('parked', queue, { group: params.group, ...given }));
  };
  const input = (name: string, label: string, placeholder: string) => (
    <label class={`field ${name}`}>
      {label}
      <input
        name={name}
        defaultValue={params[name] ?? ''}
        placeholder={placeholder}
        autocapitalize="off"
        spellcheck={false}
      />
    </label>
  );
  const select = (name: string, label: string, choices: readonly (readonly [string, string])[]) => (
    <label class="field">
      {label}
      <select name={name}>
        {[['', 'Any'], ...choices].map(([value, text]) => (
          <option value={value} selected={value === (params[name] ?? '')}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
  const handlers = [
    ...new Set([...queue.handlers.map(({ name }) => name), ...(params.handler ? [params.handler] : [])]),
  ];
  return (
    <form class={`card filters ${isOpen ? 'open' : ''}`} role="search" aria-label="Filters" onSubmit={submit}>
      {input('error', 'Error contains', 'Its message, code or a cause')}
      {input('key', 'Routing key', 'order.*.created')}
      {input('id', 'Message id', '')}
      {(handlers.length > 1 || params.handler) &&
        select(
          'handler',
          'Handler',
          handlers.map((name) => [name, name]),
        )}
      {select(
        'reason',
        'Reason',
        REASONS.map((reason) => [reason, reason]),
      )}
      {select(
        'age',
        'Parked',
        [...AGES].map(([value, { text }]) => [value, text]),
      )}
      {!isOpen && (
        <span class="more">
          <Button look="quiet" onClick={() => setIsOpen(true)}>
            More filters
          </Button>
        </span>
      )}
      <Button icon="search">Search</Button>
    </form>
  );
}

import type { FieldTable } from '../../core/field-value.js';
import { ExchangeTypes, keysOf } from '../../runtime/index.js';
import { textOf } from '../actions/letters.js';
import type { Route, TopologyView } from '../protocol.js';
import { planOf, queuesOf, type WatchedConnection } from './watched.js';

/** What the app declares, which is not all that the broker has. */
export function topologyOf(connection: WatchedConnection): TopologyView {
  const { shared, queues } = planOf(connection);
  const types = new ExchangeTypes(shared.exchanges);
  const shown = new Set(queuesOf(connection).map(({ id }) => id));
  const exchanges = new Map<string, string | undefined>();
  const routes = new Map<string, Route>();
  const addRoute = (from: string, toType: Route['toType'], to: string, keys: readonly string[]): void => {
    if (toType === 'queue' && !shown.has(to)) return;
    for (const name of toType === 'exchange' ? [from, to] : [from]) exchanges.set(name, exchanges.get(name));
    const id = JSON.stringify([from, toType, to]);
    routes.set(id, { from, to, toType, keys: [...new Set([...(routes.get(id)?.keys ?? []), ...keys])] });
  };

  for (const { spec, bare } of shared.exchanges) {
    exchanges.set(spec.name, bare ? undefined : spec.type);
    const alternate = spec.arguments['alternate-exchange'];
    if (typeof alternate === 'string') addRoute(spec.name, 'exchange', alternate, ['(unrouted)']);
  }
  for (const binding of [shared, ...queues.map(({ slice }) => slice)].flatMap(({ bindings }) => bindings)) {
    const keys = [...keysOf(binding, types), conditionsOf(binding.table)].filter(Boolean);
    addRoute(binding.source, binding.destinationType, binding.destination, keys);
  }
  return {
    connection: connection.name,
    exchanges: [...exchanges].map(([name, type]) => ({ name, type })),
    routes: [...routes.values()],
  };
}

function conditionsOf(table: FieldTable): string {
  const entries = Object.entries(table).filter(([, value]) => value !== undefined);
  return entries.map(([name, value]) => `${name}=${textOf(value)}`).join(' ');
}

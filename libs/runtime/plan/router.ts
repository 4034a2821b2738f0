import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';
import { deathsOf } from '../message/deaths.js';
import type { Address } from '../message/outgoing-message.js';
import { storedOrigin } from '../message/stored-format.js';
import { ALWAYS, both, conditionsOf, meets, relate, type Condition } from '../routing/condition.js';
import { PatternTrie } from '../routing/pattern-trie.js';
import { MANY, paramReader } from '../routing/pattern.js';
import { MultiMap } from '../support/multi-map.js';
import { keysOf, type ExchangeTypes } from './bindings.js';
import type { HandlerPlan, QueuePlan } from './plan.js';

/** Where a message goes. */
export interface Target {
  readonly handler: HandlerPlan;
  readonly readParams: (routingKey: string) => Record<string, string>;
}

/** A message reaches the handler by this route if it was published to `origin` and meets `condition`. */
interface Route extends Target {
  readonly origin: string;
  readonly condition: Condition;
  /** The handler's own binding: the last step of the path. */
  readonly binding: { readonly exchange: string; readonly label: string; readonly condition: Condition };
  /** Whether the trie's match on the first pattern is the whole condition. */
  readonly keyOnly: boolean;
  readonly narrowerThan: Set<Route>;
}

/** Past this many, keys probably hold ids and won't come again. */
const MAX_CACHED_KEYS = 256;

/** The routes from one exchange. */
class Routes {
  readonly #trie = new PatternTrie<Route>();
  readonly #byKey = new Map<string, readonly Route[]>();

  add(route: Route): void {
    this.#trie.add(route.condition.patterns[0] ?? [MANY], route);
  }

  /** Those whose first pattern matches the key. */
  matching(routingKey: string): readonly Route[] {
    const cached = this.#byKey.get(routingKey);
    if (cached) return cached;
    const found: Route[] = [];
    this.#trie.collect(routingKey, found);
    if (this.#byKey.size < MAX_CACHED_KEYS) this.#byKey.set(routingKey, found);
    return found;
  }
}

/** Chooses the one handler of a queue that a message runs. */
export class Router {
  readonly #origins = new Map<string, Routes>();
  /** The handler with no binding. */
  readonly #rest: Target | undefined;
  /** With only one handler on the queue: its own bindings. */
  readonly #sole: readonly Route[];

  /** Notes in `problems` the bindings between which it could not choose. */
  constructor(plan: QueuePlan, types: ExchangeTypes, problems: string[]) {
    const routes = plan.handlers.flatMap((handler) => routesOf(handler, plan, types));
    for (const route of routes) {
      let known = this.#origins.get(route.origin);
      if (known === undefined) this.#origins.set(route.origin, (known = new Routes()));
      known.add(route);
    }
    rank(routes, plan.queue.label, problems);

    const unbound = plan.handlers.filter((handler) => handler.takesRest);
    if (new Set(unbound.map((handler) => handler.method)).size > 1) {
      const names = unbound.map((handler) => handler.name).join(' and ');
      problems.push(
        `${names} all take every message of ${plan.queue.label}; give them bindings, or queues of their own`,
      );
    }
    this.#rest = unbound.length > 0 ? { handler: unbound[0], readParams: () => ({}) } : undefined;
    const isSole = plan.handlers.every((handler) => handler.method === plan.handlers[0].method);
    this.#sole = isSole ? routes.filter((route) => route.origin === route.binding.exchange) : [];
  }

  /** The narrowest binding that the message matches. */
  match(exchange: string, routingKey: string, headers: FieldTable | undefined): Target | undefined {
    const found = this.#origins.get(exchange)?.matching(routingKey);
    if (found === undefined) return undefined;
    let best: Route | undefined;
    for (const route of found) {
      if (!route.keyOnly && !meets(route.condition, routingKey, headers)) continue;
      if (best === undefined || route.narrowerThan.has(best)) best = route;
    }
    return best;
  }

  /**
   * For a message whose address matches no binding: another address of its that does. The broker also routes by the keys
   * in a `CC` header, and it records the earlier addresses of a message that it has dead-lettered.
   */
  matchOtherAddress(exchange: string, properties: MessageProperties): (Address & { target: Target }) | undefined {
    const { headers } = properties;
    if (headers === undefined) return undefined;
    const copyKeys = Array.isArray(headers.CC) ? (headers.CC as unknown[]) : [];
    // A handler with no binding may be there for the very messages that took a detour.
    const isCaught = this.#rest !== undefined && this.#rest.handler.binding === undefined;
    for (const address of [{ exchange, routingKeys: copyKeys }, ...(isCaught ? [] : deathsOf(properties))]) {
      for (const key of address.routingKeys) {
        if (typeof key !== 'string') continue;
        const earlier = { exchange: address.exchange, routingKey: key };
        // It may have been one of our copies at the time.
        const origin = storedOrigin({ ...earlier, properties }) ?? earlier;
        const target = this.match(origin.exchange, origin.routingKey, headers);
        if (target) return { ...origin, target };
      }
    }
    return undefined;
  }

  /** The handler for a message that matches no binding, if there is one. */
  fallback(exchange: string, routingKey: string, headers: FieldTable | undefined): Target | undefined {
    const byKey = this.#sole.find((route) => meets(route.condition, routingKey, headers));
    return byKey ?? this.#rest ?? (exchange === '' ? this.#sole[0] : undefined);
  }
}

function routesOf(handler: HandlerPlan, plan: QueuePlan, types: ExchangeTypes): Route[] {
  if (handler.binding === undefined) return [];
  const { source, table } = handler.binding;
  const paths = pathsInto(source, plan, types, [source]);
  return keysOf(handler.binding, types).flatMap((key) => {
    const label = types.of(source) === 'headers' ? `its match on '${source}'` : `'${key}' on '${source}'`;
    const readParams = paramReader(key);
    return conditionsOf(types.of(source), key, table).flatMap((own) => {
      const binding = { exchange: source, label, condition: own };
      return paths.map(({ origin, condition: onTheWay }) => {
        const condition = both(own, onTheWay);
        const keyOnly = condition.patterns.length <= 1 && condition.headers.length === 0;
        return { handler, readParams, origin, condition, binding, keyOnly, narrowerThan: new Set<Route>() };
      });
    });
  });
}

/** Every exchange from which declared bindings lead to `exchange`, itself included, with the condition that a message must meet to get through. */
function pathsInto(
  exchange: string,
  plan: QueuePlan,
  types: ExchangeTypes,
  visited: readonly string[],
): { origin: string; condition: Condition }[] {
  const bound = plan.slice.bindings
    .filter((binding) => binding.destinationType === 'exchange' && binding.destination === exchange)
    .map((binding) => ({
      source: binding.source,
      conditions: keysOf(binding, types).flatMap((key) => conditionsOf(types.of(binding.source), key, binding.table)),
    }));
  const alternates = plan.slice.exchanges
    .filter(({ spec }) => spec.arguments['alternate-exchange'] === exchange)
    .map(({ spec }) => ({ source: spec.name, conditions: [ALWAYS] }));
  const upstream = [...bound, ...alternates]
    .filter(({ source }) => !visited.includes(source))
    .flatMap(({ source, conditions }) =>
      pathsInto(source, plan, types, [...visited, source]).flatMap((path) =>
        conditions.map((condition) => ({ origin: path.origin, condition: both(condition, path.condition) })),
      ),
    );
  return [{ origin: exchange, condition: ALWAYS }, ...upstream];
}

function rank(routes: readonly Route[], queue: string, problems: string[]): void {
  for (const [a, b] of pairsThatMayOverlap(routes)) {
    if (a.origin !== b.origin) continue;
    // On one exchange the bindings themselves decide, however the message came there.
    const relation =
      a.binding.exchange === b.binding.exchange
        ? relate(a.binding.condition, b.binding.condition)
        : relate(a.condition, b.condition);
    if (relation === 'narrower') a.narrowerThan.add(b);
    if (relation === 'wider') b.narrowerThan.add(a);
    if (relation === 'tied' && a.handler.method !== b.handler.method) {
      problems.push(
        `${a.handler.name} (${a.binding.label}) and ${b.handler.name} (${b.binding.label}) overlap on ${queue}, ` +
          `and neither is narrower. A message runs one handler: narrow a binding, or give each its own queue`,
      );
    }
  }
}

/** Leaves out the pairs with two different literal keys, which is nearly all of them on a queue with many handlers. */
function* pairsThatMayOverlap(routes: readonly Route[]): Iterable<[earlier: Route, later: Route]> {
  const byKey = new MultiMap<string | undefined, Route>();
  for (const [index, route] of routes.entries()) {
    const [words] = route.binding.condition.patterns;
    const key = route.keyOnly && words?.every((word) => typeof word === 'string') ? words.join('.') : undefined;
    const earlier = key === undefined ? routes.slice(0, index) : [...byKey.get(undefined), ...byKey.get(key)];
    for (const other of earlier) yield [other, route];
    byKey.add(key, route);
  }
}

import type { RuntimeOptions } from '../options/runtime-options.js';
import { checkBinding, ExchangeTypes, planBinding } from './bindings.js';
import { Declarations } from './declarations.js';
import type { BindingPlan, HandlerSource, Plan, TopologySource } from './plan.js';
import { planQueue, type BoundHandler } from './queue-plan.js';
import { Router } from './router.js';
import { checkReaders, isStream } from './stream-plan.js';

const NO_ROUTES = { exchanges: [], bindings: [] };

/** Compiles all that an app declares on one connection. Every conflict goes into `problems`, with whom it concerns. */
export function compilePlan(
  options: RuntimeOptions,
  topologies: readonly TopologySource[],
  handlers: readonly HandlerSource[],
  problems: string[],
): Plan {
  const declarations = new Declarations(options, problems);
  const listed = topologies.flatMap((topology) => addTopology(topology, declarations, problems));
  const listedQueues = new Set(declarations.queues.keys());

  const byQueue = new Map<string, BoundHandler[]>();
  const bindings = [...listed];
  for (const source of handlers) {
    const added = addHandler(source, declarations, problems);
    if (added === undefined) continue;
    if (!byQueue.has(added.queueId)) byQueue.set(added.queueId, []);
    byQueue.get(added.queueId)?.push({ source, binding: added.binding });
    if (added.binding) bindings.push(added.binding);
  }

  declarations.resolveDeadQueues();
  const exchanges = [...declarations.exchanges.values()];
  const types = new ExchangeTypes(exchanges);
  for (const binding of bindings) checkBinding(binding, types, problems);

  const queues = [...declarations.queues.values()].flatMap((queue) => {
    const bound = byQueue.get(queue.id);
    if (bound === undefined) return [];
    if (bound[0].source.internal)
      return [planQueue({ ...queue, usedAsItIs: true }, bound, NO_ROUTES, forInternal(options), problems)];
    const routes = routesInto(queue.id, bindings, declarations);
    if (isStream(queue)) checkReaders(queue, bound, problems);
    return (isStream(queue) ? bound.map((reader) => [reader]) : [bound]).map((group) => {
      const plan = planQueue(queue, group, routes, options, problems);
      new Router(plan, types, problems);
      return plan;
    });
  });

  const consumed = new Set(queues.filter((plan) => plan.enabled).map((plan) => plan.queue.id));
  const shared = {
    exchanges,
    queues: [...declarations.queues.values()].filter(({ id }) => listedQueues.has(id) && !consumed.has(id)),
    bindings: listed.filter((binding) => binding.destinationType === 'exchange' || !consumed.has(binding.destination)),
  };
  return { shared, queues };
}

/** Of the user's options, only the type of side queues applies to an extension's handler. */
function forInternal({ url, sideQueues }: RuntimeOptions): RuntimeOptions {
  return { url, sideQueues: { type: sideQueues?.type } };
}

function addTopology({ owner, options }: TopologySource, declarations: Declarations, problems: string[]) {
  options.exchanges?.forEach((exchange, index) => declarations.addExchange(exchange, `${owner}.exchanges[${index}]`));
  options.queues?.forEach((queue, index) => {
    const path = `${owner}.queues[${index}]`;
    if (typeof queue === 'object' && queue.temporary)
      problems.push(`${path}: only a handler can have a temporary queue`);
    else declarations.addQueue(queue, path);
  });
  return (options.bindings ?? []).flatMap((binding, index) => {
    const path = `${owner}.bindings[${index}]`;
    const { queue, toExchange } = binding;
    declarations.addExchange(binding.exchange, path, binding.match !== undefined);
    if (queue !== undefined && toExchange === undefined) {
      declarations.addQueue(queue, path);
      return [planBinding(binding, 'queue', queue, path)];
    }
    if (toExchange !== undefined && queue === undefined) {
      return [planBinding(binding, 'exchange', declarations.addExchange(toExchange, path), path)];
    }
    problems.push(`${path}: a binding needs either queue or toExchange`);
    return [];
  });
}

function addHandler({ name, options }: HandlerSource, declarations: Declarations, problems: string[]) {
  const { exchange, queue, routingKey, match } = options;
  if (queue === undefined) problems.push(`${name}: queue is required; give a name, or { temporary: true }`);
  if (exchange === undefined && (routingKey !== undefined || match !== undefined)) {
    problems.push(`${name}: ${match ? 'match' : 'routingKey'} needs an exchange`);
  }
  const source = exchange === undefined ? undefined : declarations.addExchange(exchange, name, match !== undefined);
  const queueId = queue === undefined ? undefined : declarations.addQueue(queue, name);
  if (queueId === undefined) return undefined;
  const binding = source ? planBinding({ exchange: source, routingKey, match }, 'queue', queueId, name) : undefined;
  return { queueId, binding };
}

/** The bindings that lead to a queue, directly or through other exchanges, and those exchanges. */
function routesInto(queueId: string, all: readonly BindingPlan[], declarations: Declarations) {
  const bindings = all.filter((binding) => binding.destinationType === 'queue' && binding.destination === queueId);
  const exchanges = [...declarations.exchanges.values()];
  const names = new Set(bindings.map((binding) => binding.source));
  for (const name of names) {
    for (const binding of all) {
      if (binding.destinationType !== 'exchange' || binding.destination !== name) continue;
      bindings.push(binding);
      names.add(binding.source);
    }
    for (const { spec } of exchanges) if (spec.arguments['alternate-exchange'] === name) names.add(spec.name);
  }
  return { bindings, exchanges: exchanges.filter(({ spec }) => names.has(spec.name)) };
}

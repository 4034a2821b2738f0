import { suggest } from '../../core/schema.js';
import type { SubscribeOptions, SubscriptionOverrides } from '../options/handler-options.js';
import type { RuntimeOptions } from '../options/runtime-options.js';
import { MultiMap } from '../support/multi-map.js';
import { compilePlan } from './compile.js';
import type { HandlerSource, Plan, QueuePlan, TopologySource } from './plan.js';

/** The key of the handlers that give an exchange an alternate. Such an exchange can lead to any queue. No name has a line break. */
const WITH_ALTERNATE = '\n';

/** All that the app has declared on one connection. It can compile a single queue, at a cost that the others don't raise. */
export class Catalog {
  readonly #handlers = new Map<string, HandlerSource>();
  readonly #duplicates: string[] = [];
  readonly #byQueue = new MultiMap<string | HandlerSource, HandlerSource>();
  /** The handlers that give an exchange's options, by its name. */
  readonly #byExchange = new MultiMap<string, HandlerSource>();
  /** A queue's options, where the handler that gave them is cancelled and others still rely on them. */
  readonly #inherited = new Map<string | HandlerSource, TopologySource>();

  constructor(
    private readonly options: RuntimeOptions,
    public topologies: readonly TopologySource[],
    /** Notes what the extensions can't do on a queue. */
    private readonly check: (queue: QueuePlan, problems: string[]) => void,
  ) {}

  get names(): string[] {
    return [...this.#handlers.keys()];
  }

  has(name: string): boolean {
    return this.#handlers.has(name);
  }

  add(handler: HandlerSource): void {
    if (this.has(handler.name)) return void this.#duplicates.push(duplicateName(handler.name));
    this.#handlers.set(handler.name, handler);
    this.#byQueue.add(queueKeyOf(handler), handler);
    for (const key of exchangeKeysOf(handler)) this.#byExchange.add(key, handler);
  }

  /** With `keepQueueOptions`, the options that it gave its queue stay for as long as the queue has handlers. */
  delete(name: string, keepQueueOptions: boolean): void {
    const handler = this.#handlers.get(name);
    if (handler === undefined) return;
    const [key, { queue }] = [queueKeyOf(handler), handler.options];
    this.#handlers.delete(name);
    this.#byQueue.delete(key, handler);
    for (const exchange of exchangeKeysOf(handler)) this.#byExchange.delete(exchange, handler);
    if (this.#byQueue.get(key).size === 0) this.#inherited.delete(key);
    else if (keepQueueOptions && typeof queue === 'object')
      this.#inherited.set(key, { owner: name, options: { queues: [queue] } });
  }

  /** Lays the `subscriptions` option over the handlers. */
  applyOverrides(problems: string[]): void {
    const overrides = new Map(Object.entries(this.options.subscriptions ?? {}));
    const names = this.names.filter((name) => !this.#handlers.get(name)?.internal);
    for (const name of overrides.keys()) {
      if (!names.includes(name)) problems.push(`subscriptions.${name} names no handler; ${suggest(name, names)}`);
    }
    for (const handler of [...this.#handlers.values()]) {
      const override = overrides.get(handler.name);
      if (handler.openReply && (override?.batch ?? override?.retry ?? override?.deadLetter) !== undefined) {
        problems.push(`subscriptions.${handler.name}: an RPC handler takes no batch, retry or deadLetter`);
      }
      if (handler.openReply && override?.breaker)
        problems.push(`subscriptions.${handler.name}: an RPC handler has no breaker`);
      // All are added again, to keep their order.
      this.delete(handler.name, false);
      this.add(override ? { ...handler, options: overridden(handler.options, override) } : handler);
    }
  }

  /** The plan is good only if nothing was added to `problems`. */
  compile(problems: string[], topologies = this.topologies): Plan {
    problems.push(...this.#duplicates);
    const sources = [...topologies, ...this.#inherited.values()];
    return this.#compile(sources, [...this.#handlers.values()], problems);
  }

  /** The plans of the queue that `handler` names: one, or on a stream one for each reader. */
  compileQueueOf(handler: HandlerSource, problems: string[]): readonly QueuePlan[] {
    const key = queueKeyOf(handler);
    const group = this.#byQueue.get(key);
    const outsiders = new Set(this.#byExchange.get(WITH_ALTERNATE));
    for (const { options } of group) {
      // Those that give one exchange's options all agree, so the first stands for them.
      const [first] = this.#byExchange.get(nameOf(options.exchange) ?? '');
      if (first) outsiders.add(first);
    }
    const exchanges = [...outsiders]
      .filter((other) => !group.has(other))
      .map(({ name, options }) => ({ owner: name, options: { exchanges: [options.exchange ?? ''] } }));
    const sources = [...this.topologies, ...exchanges, this.#inherited.get(key) ?? []].flat();
    return this.#compile(sources, [...group], problems).queues;
  }

  /** Whether a topology names the queue, so that it is wanted even with no handler. */
  lists(queue: string): boolean {
    return this.topologies.some(
      ({ options: { queues = [], bindings = [] } }) =>
        queues.some((listed) => nameOf(listed) === queue) || bindings.some((binding) => binding.queue === queue),
    );
  }

  #compile(topologies: readonly TopologySource[], handlers: readonly HandlerSource[], problems: string[]): Plan {
    const plan = compilePlan(this.options, topologies, handlers, problems);
    for (const queue of plan.queues) this.check(queue, problems);
    return plan;
  }
}

export function duplicateName(name: string): string {
  return `two handlers are named '${name}'`;
}

/** A temporary queue has no name, and only one handler. */
export function queueKeyOf(handler: HandlerSource): string | HandlerSource {
  return nameOf(handler.options.queue) ?? handler;
}

function exchangeKeysOf({ options: { exchange } }: HandlerSource): string[] {
  if (typeof exchange !== 'object') return [];
  const hasAlternate = (exchange.alternateExchange ?? exchange.arguments?.['alternate-exchange']) !== undefined;
  return hasAlternate ? [exchange.name, WITH_ALTERNATE] : [exchange.name];
}

function nameOf(given: string | { name?: string } | undefined): string | undefined {
  return typeof given === 'object' ? given.name : given;
}

/** An override replaces each option that it sets, except that `retry` and `stream` are merged: they may hold functions. */
function overridden(options: SubscribeOptions, override: SubscriptionOverrides): SubscribeOptions {
  const merged = { ...options, ...override };
  if (typeof options.retry === 'object' && typeof override.retry === 'object') {
    merged.retry = { ...options.retry, ...override.retry };
  }
  if (options.stream && override.stream) merged.stream = { ...options.stream, ...override.stream };
  return merged;
}

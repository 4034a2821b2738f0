/** Compiles the handlers of one queue. */
import { deadQueueSpec, retryQueueSpec } from '../message/stored-format.js';
import { MAX_PREFETCH, type SubscribeOptions } from '../options/handler-options.js';
import { sideQueueTypeOf, type RuntimeOptions } from '../options/runtime-options.js';
import { MAX_NAME_BYTES } from '../options/topology-options.js';
import { withoutUnset } from '../support/without-unset.js';
import { planFailure } from './failure-plan.js';
import type {
  BindingPlan,
  FailurePlan,
  HandlerPlan,
  HandlerSource,
  QueueDeclaration,
  QueuePlan,
  TopologySlice,
} from './plan.js';
import { planRedelivery } from './redelivery-plan.js';
import { checkStreamHandler, isStream } from './stream-plan.js';

const DEFAULT_PREFETCH = 32;
/** RabbitMQ's default. */
export const DEFAULT_CONSUMER_TIMEOUT_MS = 30 * 60_000;

export interface BoundHandler {
  readonly source: HandlerSource;
  readonly binding: BindingPlan | undefined;
}

/** `routes` holds the exchanges and bindings that lead to the queue. */
export function planQueue(
  queue: QueueDeclaration,
  bound: readonly BoundHandler[],
  routes: Omit<TopologySlice, 'queues'>,
  options: RuntimeOptions,
  problems: string[],
): QueuePlan {
  const names = bound.map(({ source }) => source.name).join(' and ');

  /** The handlers share one consumer, so they must give the same value for its options. */
  function agreed<T>(option: string, read: (options: SubscribeOptions) => T | undefined): T | undefined {
    const values = new Set(bound.map(({ source }) => read(source.options)).filter((value) => value !== undefined));
    if (values.size > 1) problems.push(`${names} share ${queue.label}, so they must agree on ${option}`);
    return [...values][0];
  }

  agreed('batch', ({ batch }) => `${batch?.size} ${batch?.waitMs}`);
  const batchSize = bound[0].source.options.batch?.size;
  const prefetch =
    agreed('prefetch', (handler) => handler.prefetch) ??
    (batchSize ? Math.min(2 * batchSize, MAX_PREFETCH) : defaultPrefetch(bound, options));
  if (batchSize && prefetch < batchSize)
    problems.push(`${names}: a batch of ${batchSize} can't fill with prefetch ${prefetch}`);
  const stream = isStream(queue) ? (bound[0].source.options.stream ?? {}) : undefined;

  const handlers = bound.map(({ source, binding }): HandlerPlan => {
    const note = (problem: string) => problems.push(`${source.name}: ${problem}`);
    const { batch, orderBy, concurrency = stream ? 1 : prefetch } = source.options;
    if (batch && orderBy) note('batch and orderBy exclude each other; concurrency: 1 keeps batches in order');
    checkStreamHandler(source, queue, note);
    const failure = planFailure(source, queue, options, note);
    const takesRest = binding === undefined || source.decode !== undefined;
    return { ...source, options: withDefaults(source, options), binding, takesRest, concurrency, batch, failure };
  });

  const { 'x-single-active-consumer': singleActive, 'x-consumer-timeout': timeoutMs } = queue.spec.arguments;
  const keepsOrder = Boolean(stream) || singleActive === true || handlers.some(({ options }) => options.orderBy);
  const maxRedeliveries = agreed('maxRedeliveries', (handler) => handler.maxRedeliveries);
  const sideQueues = sideQueuesOf(queue, handlers, options, problems);
  const waitsForUse =
    options.sideQueues?.declare === 'onDemand' &&
    sideQueues.every(({ mode = options.topology?.mode ?? 'declare' }) => mode === 'declare');
  return {
    id: stream ? `${queue.id}\n${names}` : queue.id,
    stream,
    queue,
    handlers,
    defaultHandler: defaultHandlerOf(handlers),
    slice: { ...routes, queues: waitsForUse ? [queue] : [queue, ...sideQueues] },
    onDemand: waitsForUse ? sideQueues : [],
    enabled: agreed('enabled', (handler) => handler.enabled) ?? true,
    prefetch,
    exclusive: agreed('exclusive', (handler) => handler.exclusive),
    priority: agreed('priority', (handler) => handler.priority),
    consumerTag: agreed('consumerTag', (handler) => handler.consumerTag) ?? options.defaults?.consumerTag,
    keepsOrder,
    consumerTimeoutMs: typeof timeoutMs === 'number' && timeoutMs > 0 ? timeoutMs : DEFAULT_CONSUMER_TIMEOUT_MS,
    redelivery: planRedelivery(queue, handlers, keepsOrder, maxRedeliveries),
  };
}

function withDefaults({ options, openReply }: HandlerSource, { defaults = {} }: RuntimeOptions): SubscribeOptions {
  const { timeoutMs, rateLimit, breaker, inbox } = defaults;
  return { ...withoutUnset({ timeoutMs, rateLimit, ...(!openReply && { breaker, inbox }) }), ...options };
}

/** Under a rate limit, no more than a minute's worth: the rest of the backlog is left to the broker and to other replicas. */
function defaultPrefetch(bound: readonly BoundHandler[], options: RuntimeOptions): number {
  const perMinute = bound.reduce((sum, { source }) => {
    const { max = Infinity, perMs = 1 } = withDefaults(source, options).rateLimit ?? {};
    return sum + Math.ceil(max * Math.max(1, 60_000 / perMs));
  }, 0);
  return Math.min(options.defaults?.prefetch ?? DEFAULT_PREFETCH, perMinute);
}

export function hasSideQueues({ slice, onDemand }: QueuePlan): boolean {
  return slice.queues.length > 1 || onDemand.length > 0;
}

/** Prefers a handler that keeps failed messages. */
export function defaultHandlerOf(handlers: readonly HandlerPlan[]): HandlerPlan {
  const ending = (end: FailurePlan['end']) => handlers.find((handler) => handler.failure.end === end);
  return ending('park') ?? ending('reject') ?? handlers[0];
}

function sideQueuesOf(
  queue: QueueDeclaration,
  handlers: readonly HandlerPlan[],
  options: RuntimeOptions,
  problems: string[],
): QueueDeclaration[] {
  const type = sideQueueTypeOf(options);
  // They are ours even where the work queue is another team's.
  const mode = queue.mode === 'declare' ? queue.mode : undefined;
  const sideQueues = new Map<string, QueueDeclaration>();
  for (const { name: owner, failure } of handlers) {
    const specs = failure.queueDelaysMs.map((delayMs) => retryQueueSpec(queue.spec.name, delayMs, type));
    if (failure.end === 'park') specs.push(deadQueueSpec(queue.spec.name, type));
    for (const spec of specs) {
      if (sideQueues.has(spec.name)) continue;
      sideQueues.set(spec.name, {
        id: spec.name,
        label: `queue '${spec.name}'`,
        spec,
        role: 'side',
        usedAsItIs: true,
        mode,
        owner,
      });
      if (Buffer.byteLength(spec.name) > MAX_NAME_BYTES) {
        problems.push(
          `${owner}: the queue's name leaves no room for its side queues' suffixes in ${MAX_NAME_BYTES} bytes`,
        );
      }
    }
  }
  return [...sideQueues.values()];
}

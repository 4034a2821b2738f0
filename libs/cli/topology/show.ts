import type { ExchangePlan, HandlerPlan, QueueDeclaration, QueuePlan } from '../../runtime/index.js';
import { bindingsOf, describeRoute, describeTable, onDemandQueuesOf, type Binding, type Topology } from './model.js';

const FAILURE_ACTION_LABELS = {
  park: 'parks',
  reject: 'rejects',
  discard: 'discards',
  answer: 'answers with the error',
  stop: 'stops',
};

export function topologyJson(topology: Topology): object {
  const { connection, mode, broker, exchanges, queues, consumers } = topology;
  const nameOf = (id: string) => (queues.find((queue) => queue.id === id)?.spec.name === '' ? null : id);
  return {
    connection,
    broker: broker.connectOptions.endpoint.label,
    mode,
    exchanges: exchanges.map(({ spec, bare, owner }) => ({ ...spec, nameOnly: bare, owner })),
    queues: queues.map(({ spec, role, owner }) => ({ ...spec, name: spec.name || null, role, owner })),
    onDemandQueues: onDemandQueuesOf(topology).map(({ spec, owner }) => ({ ...spec, owner })),
    bindings: bindingsOf(topology).map((binding) => ({ ...binding, destination: nameOf(binding.destination) })),
    handlers: consumers.flatMap(({ handlers, queue, enabled, prefetch }) =>
      handlers
        .filter(({ internal }) => !internal)
        .map(({ name, failure, concurrency }) => ({
          name,
          kind: failure.end === 'answer' ? 'rpc' : 'subscribe',
          queue: queue.spec.name || null,
          enabled,
          prefetch,
          concurrency,
          retry: { delaysMs: failure.delaysMs, inPlace: failure.inPlace },
          onFailure: failure.end,
        })),
    ),
  };
}

export function describeTopology(topology: Topology): string[] {
  const { connection, mode, broker, exchanges, queues, consumers } = topology;
  const bindings = bindingsOf(topology);
  const describeBindingsTo = (type: Binding['destinationType'], id: string) =>
    bindings
      .filter(({ destinationType, destination }) => destinationType === type && destination === id)
      .map((binding) => `  from ${binding.source}  ${describeRoute(binding)}`.trimEnd());
  const disabled = consumers.filter(({ enabled }) => !enabled).flatMap(({ handlers }) => handlers);
  return [
    `Connection '${connection}' to ${broker.connectOptions.endpoint.label}, topology mode '${mode}'`,
    '',
    ...exchanges.flatMap((exchange) => [
      describeExchange(exchange),
      ...describeBindingsTo('exchange', exchange.spec.name),
    ]),
    ...queues
      .filter(({ role }) => role === 'work')
      .flatMap((queue) => [
        '',
        describeQueue(queue),
        ...describeBindingsTo('queue', queue.id),
        ...consumers.filter((plan) => plan.enabled && plan.queue.id === queue.id).flatMap(describeConsumer),
      ]),
    ...(disabled.length > 0 ? ['', `Disabled: ${disabled.map(({ name }) => name).join(', ')}`] : []),
  ];
}

function describeExchange({ spec, bare }: ExchangePlan): string {
  const { name, type, durable, autoDelete, internal } = spec;
  if (bare) return `exchange ${name}  (the broker's, else ${type})`;
  return withAttributes(`exchange ${name}`, [
    type,
    durable ? 'durable' : 'transient',
    autoDelete && 'auto-delete',
    internal && 'internal',
    ...describeTable(spec.arguments),
  ]);
}

function describeQueue({ spec }: QueueDeclaration): string {
  const { name, durable, exclusive, autoDelete } = spec;
  return withAttributes(`queue ${name || '(temporary)'}`, [
    durable ? 'durable' : 'transient',
    exclusive && 'exclusive',
    autoDelete && 'auto-delete',
    ...describeTable(spec.arguments),
  ]);
}

function describeConsumer({ handlers, slice, onDemand }: QueuePlan): string[] {
  const retryAndDeadQueues = slice.queues.filter(({ role }) => role === 'side');
  return [
    ...handlers.map(describeHandler),
    ...retryAndDeadQueues.map(({ spec }) => `  side queue ${spec.name}`),
    ...onDemand.map(({ spec }) => `  side queue ${spec.name}  (on demand)`),
  ];
}

function describeHandler({ name, internal, failure: { delaysMs, inPlace, end } }: HandlerPlan): string {
  if (internal) return `  handler ${name}  (the module's own)`;
  const retries = `retries ${inPlace ? 'in place ' : ''}after ${delaysMs.join(', ')} ms, then `;
  return `  handler ${name}  (on failure ${delaysMs.length > 0 ? retries : ''}${FAILURE_ACTION_LABELS[end]})`;
}

function withAttributes(subject: string, attributes: readonly (string | false)[]): string {
  return `${subject}  (${attributes.filter(Boolean).join(', ')})`;
}

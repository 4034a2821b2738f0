/** The definitions JSON that `rabbitmqctl import_definitions` and the management plugin import. */
import { isTypedValue, type FieldTable } from '../../../core/field-value.js';
import { EXIT_CODE, CommandError } from '../../exit.js';
import { bindingsOf, asStoredOnBroker, type Topology } from '../model.js';

export function toDefinitions(topology: Topology): object {
  const slice = asStoredOnBroker(topology);
  const { vhost } = topology.broker.connectOptions.endpoint;
  return {
    // Leave out '/': every broker starts with it, and importing an existing vhost overwrites its settings.
    ...(vhost !== '/' && { vhosts: [{ name: vhost }] }),
    exchanges: slice.exchanges
      .filter(({ spec }) => !spec.name.startsWith('amq.'))
      .map(({ spec: { name, type, durable, autoDelete, internal, arguments: table }, owner }) => ({
        name,
        vhost,
        type,
        durable,
        auto_delete: autoDelete,
        internal,
        arguments: requireJsonArguments(table, owner),
      })),
    queues: slice.queues.map(({ spec: { name, durable, autoDelete, arguments: table }, owner }) => ({
      name,
      vhost,
      durable,
      auto_delete: autoDelete,
      arguments: requireJsonArguments(table, owner),
    })),
    bindings: bindingsOf(slice).map(
      ({ source, destination, destinationType, routingKey, arguments: table, owner }) => ({
        source,
        vhost,
        destination,
        destination_type: destinationType,
        routing_key: routingKey,
        arguments: requireJsonArguments(table, owner),
      }),
    ),
  };
}

function requireJsonArguments(table: FieldTable, owner: string): FieldTable {
  const unsupportedKey = Object.keys(table).find((key) => !isJsonRepresentable(table[key]));
  if (unsupportedKey === undefined) return table;
  throw new CommandError(
    EXIT_CODE.moduleFailed,
    `${owner}: JSON definitions can't hold the value of '${unsupportedKey}'; use topology apply`,
  );
}

function isJsonRepresentable(value: unknown): boolean {
  if (isTypedValue(value)) return !['decimal', 'timestamp'].includes(value.type) && isJsonRepresentable(value.value);
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value));
  if (typeof value === 'number') return Number.isFinite(value);
  if (value instanceof Date || value instanceof Uint8Array) return false;
  return typeof value !== 'object' || value === null || Object.values(value).every(isJsonRepresentable);
}

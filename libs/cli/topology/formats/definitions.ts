/** The JSON that `rabbitmqctl import_definitions` and the management plugin take. */
import { isTypedValue, type FieldTable } from '../../../core/field-value.js';
import { EXIT, Failure } from '../../exit.js';
import { bindingsOf, stored, type Topology } from '../model.js';

export function definitionsOf(topology: Topology): object {
  const slice = stored(topology);
  const { vhost } = topology.broker.first.endpoint;
  return {
    // Importing a vhost that exists overwrites its settings, and every broker starts with this one.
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
        arguments: checked(table, owner),
      })),
    queues: slice.queues.map(({ spec: { name, durable, autoDelete, arguments: table }, owner }) => ({
      name,
      vhost,
      durable,
      auto_delete: autoDelete,
      arguments: checked(table, owner),
    })),
    bindings: bindingsOf(slice).map(
      ({ source, destination, destinationType, routingKey, arguments: table, owner }) => ({
        source,
        vhost,
        destination,
        destination_type: destinationType,
        routing_key: routingKey,
        arguments: checked(table, owner),
      }),
    ),
  };
}

function checked(table: FieldTable, owner: string): FieldTable {
  const unfit = Object.keys(table).find((key) => !fitsJson(table[key]));
  if (unfit === undefined) return table;
  throw new Failure(EXIT.module, `${owner}: JSON definitions can't hold the value of '${unfit}'; use topology apply`);
}

function fitsJson(value: unknown): boolean {
  if (isTypedValue(value)) return !['decimal', 'timestamp'].includes(value.type) && fitsJson(value.value);
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value));
  if (typeof value === 'number') return Number.isFinite(value);
  if (value instanceof Date || value instanceof Uint8Array) return false;
  return typeof value !== 'object' || value === null || Object.values(value).every(fitsJson);
}

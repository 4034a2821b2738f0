/** Every method that RabbitMQ speaks: its class id, its method id, and its fields in wire order. */
import type { FieldTable } from '../../core/field-value.js';

export interface Domains {
  bit: boolean;
  octet: number;
  short: number;
  long: number;
  longlong: number;
  shortstr: string;
  longstr: Uint8Array;
  table: FieldTable;
}

export type Fields = Readonly<Record<string, keyof Domains>>;

const tuning = { channelMax: 'short', frameMax: 'long', heartbeat: 'short' } as const;
const reply = { replyCode: 'short', replyText: 'shortstr' } as const;
const closing = { ...reply, classId: 'short', methodId: 'short' } as const;
const route = { exchange: 'shortstr', routingKey: 'shortstr' } as const;
const queue = { reserved: 'short', queue: 'shortstr' } as const;
const exchange = { reserved: 'short', exchange: 'shortstr' } as const;
const tail = { noWait: 'bit', arguments: 'table' } as const;
const link = { reserved: 'short', destination: 'shortstr', source: 'shortstr', routingKey: 'shortstr' } as const;
const delivery = { deliveryTag: 'longlong', redelivered: 'bit', ...route } as const;

// prettier-ignore
export const METHODS = {
  'connection.start':            [10, 10, { versionMajor: 'octet', versionMinor: 'octet', serverProperties: 'table', mechanisms: 'longstr', locales: 'longstr' }],
  'connection.start-ok':         [10, 11, { clientProperties: 'table', mechanism: 'shortstr', response: 'longstr', locale: 'shortstr' }],
  'connection.secure':           [10, 20, { challenge: 'longstr' }],
  'connection.secure-ok':        [10, 21, { response: 'longstr' }],
  'connection.tune':             [10, 30, tuning],
  'connection.tune-ok':          [10, 31, tuning],
  'connection.open':             [10, 40, { vhost: 'shortstr', reserved: 'shortstr', reservedBit: 'bit' }],
  'connection.open-ok':          [10, 41, { reserved: 'shortstr' }],
  'connection.close':            [10, 50, closing],
  'connection.close-ok':         [10, 51, {}],
  'connection.blocked':          [10, 60, { reason: 'shortstr' }],
  'connection.unblocked':        [10, 61, {}],
  'connection.update-secret':    [10, 70, { newSecret: 'longstr', reason: 'shortstr' }],
  'connection.update-secret-ok': [10, 71, {}],

  'channel.open':                [20, 10, { reserved: 'shortstr' }],
  'channel.open-ok':             [20, 11, { reserved: 'longstr' }],
  'channel.flow':                [20, 20, { active: 'bit' }],
  'channel.flow-ok':             [20, 21, { active: 'bit' }],
  'channel.close':               [20, 40, closing],
  'channel.close-ok':            [20, 41, {}],

  'exchange.declare':            [40, 10, { ...exchange, type: 'shortstr', passive: 'bit', durable: 'bit', autoDelete: 'bit', internal: 'bit', ...tail }],
  'exchange.declare-ok':         [40, 11, {}],
  'exchange.delete':             [40, 20, { ...exchange, ifUnused: 'bit', noWait: 'bit' }],
  'exchange.delete-ok':          [40, 21, {}],
  'exchange.bind':               [40, 30, { ...link, ...tail }],
  'exchange.bind-ok':            [40, 31, {}],
  'exchange.unbind':             [40, 40, { ...link, ...tail }],
  'exchange.unbind-ok':          [40, 51, {}],

  'queue.declare':               [50, 10, { ...queue, passive: 'bit', durable: 'bit', exclusive: 'bit', autoDelete: 'bit', ...tail }],
  'queue.declare-ok':            [50, 11, { queue: 'shortstr', messageCount: 'long', consumerCount: 'long' }],
  'queue.bind':                  [50, 20, { ...queue, ...route, ...tail }],
  'queue.bind-ok':               [50, 21, {}],
  'queue.purge':                 [50, 30, { ...queue, noWait: 'bit' }],
  'queue.purge-ok':              [50, 31, { messageCount: 'long' }],
  'queue.delete':                [50, 40, { ...queue, ifUnused: 'bit', ifEmpty: 'bit', noWait: 'bit' }],
  'queue.delete-ok':             [50, 41, { messageCount: 'long' }],
  'queue.unbind':                [50, 50, { ...queue, ...route, arguments: 'table' }],
  'queue.unbind-ok':             [50, 51, {}],

  'basic.qos':                   [60, 10, { prefetchSize: 'long', prefetchCount: 'short', global: 'bit' }],
  'basic.qos-ok':                [60, 11, {}],
  'basic.consume':               [60, 20, { ...queue, consumerTag: 'shortstr', noLocal: 'bit', noAck: 'bit', exclusive: 'bit', ...tail }],
  'basic.consume-ok':            [60, 21, { consumerTag: 'shortstr' }],
  'basic.cancel':                [60, 30, { consumerTag: 'shortstr', noWait: 'bit' }],
  'basic.cancel-ok':             [60, 31, { consumerTag: 'shortstr' }],
  'basic.publish':               [60, 40, { reserved: 'short', ...route, mandatory: 'bit', immediate: 'bit' }],
  'basic.return':                [60, 50, { ...reply, ...route }],
  'basic.deliver':               [60, 60, { consumerTag: 'shortstr', ...delivery }],
  'basic.get':                   [60, 70, { ...queue, noAck: 'bit' }],
  'basic.get-ok':                [60, 71, { ...delivery, messageCount: 'long' }],
  'basic.get-empty':             [60, 72, { reserved: 'shortstr' }],
  'basic.ack':                   [60, 80, { deliveryTag: 'longlong', multiple: 'bit' }],
  'basic.reject':                [60, 90, { deliveryTag: 'longlong', requeue: 'bit' }],
  'basic.recover-async':         [60, 100, { requeue: 'bit' }],
  'basic.recover':               [60, 110, { requeue: 'bit' }],
  'basic.recover-ok':            [60, 111, {}],
  'basic.nack':                  [60, 120, { deliveryTag: 'longlong', multiple: 'bit', requeue: 'bit' }],

  'confirm.select':              [85, 10, { noWait: 'bit' }],
  'confirm.select-ok':           [85, 11, {}],

  'tx.select':                   [90, 10, {}],
  'tx.select-ok':                [90, 11, {}],
  'tx.commit':                   [90, 20, {}],
  'tx.commit-ok':                [90, 21, {}],
  'tx.rollback':                 [90, 30, {}],
  'tx.rollback-ok':              [90, 31, {}],
} as const satisfies Record<string, readonly [number, number, Fields]>;

export type MethodName = keyof typeof METHODS;

type Values<F> = { -readonly [K in keyof F]: Domains[F[K] & keyof Domains] };

export type Args<N extends MethodName> = Values<(typeof METHODS)[N][2]>;

/** A decoded method, told apart by its `name`. */
export type Method<N extends MethodName = MethodName> = { [K in N]: { name: K } & Args<K> }[N];

/** The methods that are answered by one named `…-ok`. */
export type Request = { [N in MethodName]: `${N}-ok` extends MethodName ? N : never }[MethodName];

export type Reply<N extends Request> = Method<`${N}-ok` & MethodName>;

/** The class id and the method id as the one 32-bit number that starts a method frame's payload. */
export function methodId(name: MethodName): number {
  return (METHODS[name][0] << 16) | METHODS[name][1];
}

/** Nest's packets on their way out: `RmqRecord`s, serializers, and amqplib's names for properties. */
import { RmqRecord, type Serializer } from '@nestjs/microservices';
import type { FieldTable } from '../../core/field-value.js';
import { epochMsOf, type PublishOptions } from '../../runtime/index.js';

interface Packet {
  data?: unknown;
  response?: unknown;
  options?: RecordOptions;
  /** From Nest 12's dispatch hook. It travels as headers. */
  metadata?: FieldTable;
}

interface RecordOptions extends Omit<PublishOptions, 'timestamp' | 'deliveryMode'> {
  timestamp?: number | Date;
  deliveryMode?: number | boolean;
  CC?: string | string[];
  BCC?: string | string[];
}

/** The body to send for a packet, and its message's options. A custom serializer sees records as they are. */
export function serialize(
  { metadata, ...packet }: Packet,
  serializer: Serializer | undefined,
  ownHeaders?: FieldTable,
): { envelope: unknown; options: PublishOptions | undefined } {
  const serialized = (serializer ? serializer.serialize(packet) : unwrap(packet)) as
    Packet | string | Uint8Array | null;
  const hasOptions = typeof serialized === 'object' && serialized !== null && 'options' in serialized;
  if (!hasOptions) return { envelope: serialized, options: metadata && { headers: { ...metadata, ...ownHeaders } } };
  const { options = {}, ...envelope } = serialized;
  const { CC, BCC, timestamp, deliveryMode, ...same } = options;
  const copies = { ...(CC && { CC: [CC].flat() }), ...(BCC && { BCC: [BCC].flat() }) };
  return {
    envelope,
    options: {
      ...same,
      headers: { ...metadata, ...ownHeaders, ...same.headers, ...copies },
      timestamp: typeof timestamp === 'number' ? new Date(epochMsOf(timestamp)) : timestamp,
      // As in amqplib, `persistent` wins.
      deliveryMode: same.persistent === undefined ? deliveryModeOf(deliveryMode) : undefined,
    },
  };
}

function deliveryModeOf(given: RecordOptions['deliveryMode']): number | undefined {
  if (given === false || given === 0) return 1;
  return given === true ? 2 : given;
}

function unwrap(packet: Packet): Packet {
  const field =
    packet.data instanceof RmqRecord ? 'data' : packet.response instanceof RmqRecord ? 'response' : undefined;
  if (field === undefined) return packet;
  const { data, options } = packet[field] as RmqRecord<unknown>;
  return { ...packet, [field]: data, options };
}

/**
 * The payload to publish. Nest's transport sends JSON whatever content type or encoding a record names, so such a
 * message gets its finished bytes here.
 */
export function payloadOf(envelope: unknown, options: PublishOptions | undefined): unknown {
  const isRelabelled = options?.contentType !== undefined || options?.contentEncoding !== undefined;
  if (!isRelabelled || ArrayBuffer.isView(envelope)) return envelope;
  options.contentType ??= 'application/json';
  return Buffer.from(JSON.stringify(envelope));
}

/** The commands of RabbitMQ's stream protocol, as its PROTOCOL.adoc names them. Publish and Deliver have files of their own. */
import { ByteWriter } from '../../wire/byte-writer.js';
import type { Field, ValueOf } from './fields.js';
import { bytes, list, offsetSpec, properties, string, struct, uint16, uint32, uint64, uint8 } from './fields.js';

/** Set in the key of a response. */
export const RESPONSE = 0x8000;

export const Key = {
  publish: 0x02,
  publishConfirm: 0x03,
  publishError: 0x04,
  deliver: 0x08,
  credit: 0x09,
  storeOffset: 0x0a,
  metadataUpdate: 0x10,
  tune: 0x14,
  close: 0x16,
  heartbeat: 0x17,
  consumerUpdate: 0x1a,
} as const;

export const HEARTBEAT = Buffer.of(0, 0, 0, 4, 0, Key.heartbeat, 0, 1);

const nothing = struct({});

function call<Q extends object, A>(
  key: number,
  request: { [K in keyof Q]: Field<Q[K]> },
  answer: Field<A>,
  coded = true,
) {
  return { key, request: struct<Q>(request), answer, coded };
}

const metadata = struct({
  brokers: list(struct({ reference: uint16, host: string, port: uint32 })),
  streams: list(struct({ name: string, code: uint16, leader: uint16, replicas: list(uint16) })),
});

/** A request and its response both begin with a correlation id. A `coded` response goes on with a response code. */
export const CALLS = {
  declarePublisher: call(0x01, { id: uint8, producer: string, stream: string }, nothing),
  queryPublisherSequence: call(0x05, { producer: string, stream: string }, uint64),
  deletePublisher: call(0x06, { id: uint8 }, nothing),
  subscribe: call(0x07, { id: uint8, stream: string, from: offsetSpec, credit: uint16, properties }, nothing),
  queryOffset: call(0x0b, { consumer: string, stream: string }, uint64),
  unsubscribe: call(0x0c, { id: uint8 }, nothing),
  create: call(0x0d, { stream: string, properties }, nothing),
  delete: call(0x0e, { stream: string }, nothing),
  metadata: call(0x0f, { streams: list(string) }, metadata, false),
  peerProperties: call(0x11, { properties }, properties),
  saslHandshake: call(0x12, {}, list(string)),
  saslAuthenticate: call(0x13, { mechanism: string, response: bytes }, nothing),
  open: call(0x15, { vhost: string }, properties),
  close: call(Key.close, { code: uint16, reason: string }, nothing),
  partitions: call(0x19, { stream: string }, list(string)),
  createSuperStream: call(0x1d, { stream: string, partitions: list(string), keys: list(string), properties }, nothing),
  deleteSuperStream: call(0x1e, { stream: string }, nothing),
};

export type CallName = keyof typeof CALLS;
export type Request<N extends CallName> = ValueOf<(typeof CALLS)[N]['request']>;
export type Answer<N extends CallName> = ValueOf<(typeof CALLS)[N]['answer']>;

const tuning = struct({ frameMax: uint32, heartbeatSeconds: uint32 });
export type Tuning = ValueOf<typeof tuning>;

/** What we send and expect no response to. */
export const NOTICES = {
  credit: { key: Key.credit, body: struct({ id: uint8, chunks: uint16 }) },
  storeOffset: { key: Key.storeOffset, body: struct({ consumer: string, stream: string, offset: uint64 }) },
  tuned: { key: RESPONSE | Key.tune, body: tuning },
  closed: { key: RESPONSE | Key.close, body: struct({ correlation: uint32, code: uint16 }) },
  consumerUpdated: {
    key: RESPONSE | Key.consumerUpdate,
    body: struct({ correlation: uint32, code: uint16, from: offsetSpec }),
  },
};

export type NoticeName = keyof typeof NOTICES;
export type Notice<N extends NoticeName> = ValueOf<(typeof NOTICES)[N]['body']>;

/** What the broker sends of its own accord. */
export const EVENTS = {
  tune: tuning,
  close: struct({ correlation: uint32, code: uint16, reason: string }),
  metadataUpdate: struct({ code: uint16, stream: string }),
  consumerUpdate: struct({ correlation: uint32, id: uint8, active: uint8 }),
};

/** Throws `Unencodable`. */
export function encodeRequest<N extends CallName>(name: N, correlation: number, request: Request<N>): Buffer {
  return encodeFrame(CALLS[name].key, CALLS[name].request as Field<unknown>, request, correlation);
}

/** Throws `Unencodable`. */
export function encodeNotice<N extends NoticeName>(name: N, notice: Notice<N>): Buffer {
  return encodeFrame(NOTICES[name].key, NOTICES[name].body as Field<unknown>, notice);
}

function encodeFrame<T>(key: number, body: Field<T>, value: T, correlation?: number): Buffer {
  const writer = new ByteWriter(Buffer.allocUnsafe(64));
  writer.skip(4);
  writer.uint16(key);
  writer.uint16(1);
  if (correlation !== undefined) writer.uint32(correlation);
  body.write(writer, value);
  writer.uint32At(0, writer.length - 4);
  return writer.written();
}

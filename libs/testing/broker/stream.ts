import { asAmqpError, type AmqpError } from '../../core/errors.js';
import { isTypedValue, type FieldValue } from '../../core/field-value.js';
import { isRecord } from '../../core/schema.js';
import { ageMsOf, type StreamPosition } from '../../core/stream.js';
import type { QueueSpec } from '../../core/topology.js';
import { Fifo } from '../../runtime/index.js';
import { brokerError, labelOf, notImplemented } from './errors.js';
import { integerOf } from './field-values.js';
import type { Consumer, MessageStore, QueueEntry } from './message-store.js';
import { memoryBytesOf, rewriteProperties, type Message } from './message.js';
import { passesFilters } from './stream-filters.js';
import type { VirtualHost } from './virtual-host.js';

/** An append-only log: reading doesn't remove messages. Each message counts as its own chunk and segment. */
export class Stream implements MessageStore {
  readonly type = 'stream';
  readonly owner = undefined;
  /** The highest publishing id stored, by producer name. */
  readonly lastPublishingIds = new Map<string, bigint>();
  /** By consumer name. */
  readonly storedOffsets = new Map<string, bigint>();

  readonly #log = new Fifo<QueueEntry>();
  /** The next offset to deliver to each reader. `undefined` while it waits to become its group's active reader. */
  readonly #readerOffsets = new Map<Consumer, number | undefined>();
  /** The single active reader of each group, by group name. */
  readonly #activeReaders = new Map<string, Consumer>();
  readonly #maxBytes: number;
  readonly #maxAgeMs: number;
  #nextOffset = 0;
  #bodyBytes = 0;
  #memoryBytes = 0;

  constructor(
    readonly spec: QueueSpec,
    private readonly vhost: VirtualHost,
  ) {
    const { 'x-max-length-bytes': maxBytes, 'x-max-age': maxAge } = spec.arguments;
    this.#maxBytes = integerOf(maxBytes) ?? Infinity;
    this.#maxAgeMs = typeof maxAge === 'string' ? ageMsOf(maxAge) : Infinity;
  }

  get counts() {
    const unacked = [...this.#readerOffsets.keys()].reduce((sum, reader) => sum + reader.unacked.size, 0);
    return { ready: this.#log.size, unacked, consumers: this.#readerOffsets.size };
  }

  get entries(): QueueEntry[] {
    return this.#log.toArray();
  }

  enqueue(original: Message): boolean {
    const message = { ...original, encodedProperties: withoutNestedHeaders(original.encodedProperties) };
    const time = this.vhost.clock.epochMs;
    this.#log.push({ message, sequence: this.#nextOffset++, time, requeueCount: 0 });
    this.#updateTotals(message, 1);
    for (const reader of this.#readerOffsets.keys()) this.#dispatch(reader);
    this.#applyRetention(1);
    return true;
  }

  /** As on RabbitMQ, the offset is the newest segment then, so retention may remove every message. */
  storeOffset(consumer: string, offset: bigint): void {
    this.storedOffsets.set(consumer, offset);
    this.#applyRetention(0);
  }

  addConsumer(reader: Consumer): void {
    const label = labelOf('queue', this.spec.name);
    if (reader.priority !== undefined) {
      throw brokerError('PRECONDITION_FAILED', `invalid arg 'x-priority' for ${label} of queue type stream`);
    }
    if (reader.prefetch === 0) {
      throw brokerError('PRECONDITION_FAILED', `consumer prefetch count is not set for stream ${label}`);
    }
    const { from = 'next', turns } = reader.streamOptions ?? {};
    this.#readerOffsets.set(reader, turns ? undefined : this.#offsetOf(from));
    if (turns) this.#activateNextReader(turns.group);
    else this.#dispatch(reader);
  }

  stopDelivering(reader: Consumer): void {
    this.#readerOffsets.delete(reader);
  }

  removeConsumer(reader: Consumer): void {
    this.stopDelivering(reader);
    const group = reader.streamOptions?.turns?.group;
    if (group === undefined || this.#activeReaders.get(group) !== reader) return;
    this.#activeReaders.delete(group);
    this.#activateNextReader(group);
  }

  /** The verdict doesn't matter: settling only frees a prefetch slot. */
  settle(reader: Consumer, entry: QueueEntry): void {
    reader.unacked.delete(entry);
    this.#dispatch(reader);
  }

  resetExpiry(): void {}

  purge(): never {
    throw notImplemented('queue.purge not supported by stream queues');
  }

  dispose(error: AmqpError): void {
    const readers = [...this.#readerOffsets.keys()];
    this.#readerOffsets.clear();
    for (const reader of readers) reader.cancel(error);
  }

  #applyRetention(minMessages: number): void {
    for (let oldest = this.#log.first; oldest && this.#log.size > minMessages; oldest = this.#log.first) {
      const fits = this.#bodyBytes <= this.#maxBytes && this.#memoryBytes <= this.vhost.maxQueueBytes;
      if (fits && this.vhost.clock.epochMs - oldest.time <= this.#maxAgeMs) break;
      this.#log.shift();
      this.#updateTotals(oldest.message, -1);
    }
  }

  /** The group's oldest member becomes its active reader, and stays so until it leaves. */
  #activateNextReader(group: string): void {
    const reader = [...this.#readerOffsets.keys()].find(({ streamOptions }) => streamOptions?.turns?.group === group);
    const turns = reader?.streamOptions?.turns;
    if (reader === undefined || turns === undefined || this.#activeReaders.has(group)) return;
    this.#activeReaders.set(group, reader);
    const activation = turns.onTurn().then((from) => {
      if (this.#readerOffsets.has(reader)) this.#readerOffsets.set(reader, this.#offsetOf(from));
      this.#dispatch(reader);
    });
    this.vhost.trackClientResponse(
      activation.catch((error: unknown) => reader.cancel(asAmqpError(error, 'PROTOCOL_ERROR'))),
    );
  }

  #dispatch(reader: Consumer): void {
    const readerOffset = this.#readerOffsets.get(reader);
    if (readerOffset === undefined) return;
    const firstOffset = this.#nextOffset - this.#log.size;
    let offset = Math.max(readerOffset, firstOffset);
    for (; offset < this.#nextOffset && reader.unacked.size < reader.prefetch; offset++) {
      const entry = this.#log.at(offset - firstOffset) as QueueEntry;
      if (!passesFilters(entry.message, reader.streamOptions)) continue;
      reader.unacked.add(entry);
      reader.deliver(entry);
    }
    this.#readerOffsets.set(reader, offset);
  }

  #offsetOf(from: StreamPosition): number {
    if (typeof from === 'bigint') return Number(from);
    if (typeof from === 'string') return { first: 0, last: this.#nextOffset - 1, next: this.#nextOffset }[from];
    // AMQP 0-9-1 timestamps are in whole seconds.
    const since =
      'age' in from ? this.vhost.clock.epochMs - ageMsOf(from.age) : Math.floor(from.getTime() / 1000) * 1000;
    return this.entries.find(({ time }) => time >= since)?.sequence ?? this.#nextOffset;
  }

  #updateTotals(message: Message, sign: 1 | -1): void {
    this.#bodyBytes += sign * message.body.length;
    this.#memoryBytes += sign * memoryBytesOf(message);
  }
}

/** A stream stores AMQP 1.0 messages, where a header can hold a table or an array only if its name starts with `x-`. */
function withoutNestedHeaders(encodedProperties: Buffer): Buffer {
  const isNested = (value: FieldValue | undefined) => Array.isArray(value) || (isRecord(value) && !isTypedValue(value));
  return rewriteProperties(encodedProperties, (properties) => {
    const kept = Object.entries(properties.headers ?? {}).filter(
      ([name, value]) => name.startsWith('x-') || !isNested(value),
    );
    return { ...properties, headers: Object.fromEntries(kept) };
  });
}

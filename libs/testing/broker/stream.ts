import { asAmqpError, type AmqpError } from '../../core/errors.js';
import { isTypedValue, type FieldValue } from '../../core/field-value.js';
import { isRecord } from '../../core/schema.js';
import { FILTER_HEADER, startOfAge, type StreamOptions, type StreamPosition } from '../../core/stream.js';
import type { QueueSpec } from '../../core/topology.js';
import { Fifo } from '../../runtime/index.js';
import { headersOf, rewritten, weightOf, type Message } from './message.js';
import { labelOf, notImplemented, refused } from './refusals.js';
import type { Consumer, Entry, Store } from './store.js';
import { integerOf } from './values.js';
import type { VirtualHost } from './virtual-host.js';

/** A log that its readers don't use up. Each message is a chunk and a segment of its own. */
export class Stream implements Store {
  readonly type = 'stream';
  readonly owner = undefined;
  /** By producer: the highest id stored. */
  readonly publishingIds = new Map<string, bigint>();
  /** By consumer name. */
  readonly storedOffsets = new Map<string, bigint>();

  readonly #log = new Fifo<Entry>();
  /** The offset that each reader gets next; `undefined` while it waits for its turn. */
  readonly #readers = new Map<Consumer, number | undefined>();
  /** By group: whose turn it is. */
  readonly #turns = new Map<string, Consumer>();
  readonly #maxBytes: number;
  readonly #maxAgeMs: number;
  #end = 0;
  #bodyBytes = 0;
  #weight = 0;

  constructor(
    readonly spec: QueueSpec,
    private readonly host: VirtualHost,
  ) {
    const { 'x-max-length-bytes': maxBytes, 'x-max-age': maxAge } = spec.arguments;
    this.#maxBytes = integerOf(maxBytes) ?? Infinity;
    this.#maxAgeMs = typeof maxAge === 'string' ? msOf(maxAge) : Infinity;
  }

  get counts() {
    const unacked = [...this.#readers.keys()].reduce((sum, { held }) => sum + held.size, 0);
    return { ready: this.#log.size, unacked, consumers: this.#readers.size };
  }

  get entries(): Entry[] {
    return this.#log.toArray();
  }

  enqueue(original: Message): boolean {
    const message = { ...original, header: withoutNestedHeaders(original.header) };
    const time = this.host.clock.epochMs;
    this.#log.push({ message, place: this.#end++, time, returns: 0 });
    this.#count(message, 1);
    for (const reader of this.#readers.keys()) this.#serve(reader);
    for (let oldest = this.#log.first; oldest && this.#log.size > 1; oldest = this.#log.first) {
      const fits = this.#bodyBytes <= this.#maxBytes && this.#weight <= this.host.maxQueueBytes;
      if (fits && time - oldest.time <= this.#maxAgeMs) break;
      this.#log.shift();
      this.#count(oldest.message, -1);
    }
    return true;
  }

  attach(reader: Consumer): void {
    const label = labelOf('queue', this.spec.name);
    if (reader.priority !== undefined) {
      throw refused('PRECONDITION_FAILED', `invalid arg 'x-priority' for ${label} of queue type stream`);
    }
    if (reader.prefetch === 0) {
      throw refused('PRECONDITION_FAILED', `consumer prefetch count is not set for stream ${label}`);
    }
    const { from = 'next', turns } = reader.stream ?? {};
    this.#readers.set(reader, turns ? undefined : this.#offsetOf(from));
    if (turns) this.#passTurn(turns.group);
    else this.#serve(reader);
  }

  stop(reader: Consumer): void {
    this.#readers.delete(reader);
  }

  detach(reader: Consumer): void {
    this.stop(reader);
    const group = reader.stream?.turns?.group;
    if (group === undefined || this.#turns.get(group) !== reader) return;
    this.#turns.delete(group);
    this.#passTurn(group);
  }

  /** Whatever the verdict, it only makes room. */
  settle(reader: Consumer, entry: Entry): void {
    reader.held.delete(entry);
    this.#serve(reader);
  }

  touch(): void {}

  purge(): never {
    throw notImplemented('queue.purge not supported by stream queues');
  }

  dispose(error: AmqpError): void {
    const readers = [...this.#readers.keys()];
    this.#readers.clear();
    for (const reader of readers) reader.cancel(error);
  }

  /** The turn goes to the group's oldest member, which keeps it until it leaves. */
  #passTurn(group: string): void {
    const reader = [...this.#readers.keys()].find(({ stream }) => stream?.turns?.group === group);
    const turns = reader?.stream?.turns;
    if (reader === undefined || turns === undefined || this.#turns.has(group)) return;
    this.#turns.set(group, reader);
    const starting = turns.onTurn().then((from) => {
      if (this.#readers.has(reader)) this.#readers.set(reader, this.#offsetOf(from));
      this.#serve(reader);
    });
    this.host.awaitsClient(starting.catch((error: unknown) => reader.cancel(asAmqpError(error, 'PROTOCOL_ERROR'))));
  }

  #serve(reader: Consumer): void {
    const wanted = this.#readers.get(reader);
    if (wanted === undefined) return;
    const start = this.#end - this.#log.size;
    let offset = Math.max(wanted, start);
    for (; offset < this.#end && reader.held.size < reader.prefetch; offset++) {
      const entry = this.#log.at(offset - start) as Entry;
      if (!passes(entry.message, reader.stream?.filter)) continue;
      reader.held.add(entry);
      reader.deliver(entry);
    }
    this.#readers.set(reader, offset);
  }

  #offsetOf(from: StreamPosition): number {
    if (typeof from === 'bigint') return Number(from);
    if (typeof from === 'string') return { first: 0, last: this.#end - 1, next: this.#end }[from];
    // AMQP 0-9-1 carries whole seconds.
    const since = 'age' in from ? this.host.clock.epochMs - msOf(from.age) : Math.floor(from.getTime() / 1000) * 1000;
    return this.entries.find(({ time }) => time >= since)?.place ?? this.#end;
  }

  #count(message: Message, sign: 1 | -1): void {
    this.#bodyBytes += sign * message.body.length;
    this.#weight += sign * weightOf(message);
  }
}

function msOf(age: string): number {
  return Math.round((Date.now() - startOfAge(age).getTime()) / 1000) * 1000;
}

function passes(message: Message, filter: StreamOptions['filter']): boolean {
  if (filter === undefined) return true;
  const value = headersOf(message)[FILTER_HEADER];
  return typeof value === 'string' ? filter.values.includes(value) : filter.matchUnfiltered;
}

/** A stream stores AMQP 1.0 messages, which have room for tables and arrays only under names that start with `x-`. */
function withoutNestedHeaders(header: Buffer): Buffer {
  const isNested = (value: FieldValue | undefined) => Array.isArray(value) || (isRecord(value) && !isTypedValue(value));
  return rewritten(header, (properties) => {
    const kept = Object.entries(properties.headers ?? {}).filter(([name, v]) => name.startsWith('x-') || !isNested(v));
    return { ...properties, headers: Object.fromEntries(kept) };
  });
}

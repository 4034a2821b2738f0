import { MessageWriter, RABBITMQ } from '../../amqp10/codec/message.js';
import type { OutcomeSink, Sender } from '../../core/driver.js';
import { AmqpError, messageOf } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import { FILTER_HEADER } from '../../core/stream.js';
import type { ByteReader } from '../../wire/byte-reader.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { refusal, Unencodable, within } from '../../wire/unencodable.js';
import { COMPRESSIONS, type Compression, type CompressionCodec } from '../codec/compression.js';
import {
  PUBLISH_HEAD_BYTES,
  PublishFrame,
  recycle,
  SUB_ENTRY_HEAD_BYTES,
  type PublishingId,
} from '../codec/publish-frame.js';
import { Link } from './link.js';
import { Code, responseError } from './responses.js';
import type { Session } from './session.js';
import { Unconfirmed } from './unconfirmed.js';

/** A frame of this size leaves at once, so that the broker can work while the rest is encoded. */
const FULL_FRAME_BYTES = 64 * 1024;
const MAX_SAFE_ID = BigInt(Number.MAX_SAFE_INTEGER);

export interface SubEntryFormat {
  readonly size: number;
  readonly compression: Compression;
  readonly codec: CompressionCodec;
}

export interface PublisherOptions {
  readonly stream: string;
  readonly producer: string | undefined;
  readonly subEntries: SubEntryFormat | undefined;
  readonly onWritable: () => void;
}

/** Writes to one stream. What one turn of the event loop sends leaves in one frame. */
export class Publisher extends Link implements Sender {
  readonly replyTo = undefined;
  highestStoredId: bigint | undefined;

  readonly #options: PublisherOptions;
  readonly #messages: MessageWriter;
  /** What a frame has room for after its head. */
  readonly #room: number;
  readonly #frame = new PublishFrame();
  readonly #unconfirmed = new Unconfirmed();
  /** Those of the sub-entry that is gathering, which will have the id `#nextId`. */
  readonly #records = new ByteWriter();
  #recordCount = 0;
  #nextId = 1;
  #scheduled = false;

  constructor(session: Session, options: PublisherOptions) {
    super(session, options.stream, session.publishers, 'deletePublisher');
    this.#options = options;
    this.#messages = new MessageWriter(RABBITMQ, session.options.limits);
    this.#room = session.handshake.frameMax - PUBLISH_HEAD_BYTES;
  }

  get writable(): boolean {
    return !this.ended && this.session.open && !this.session.transport.congested;
  }

  start(): Promise<this> {
    return this.attach(this.#declare());
  }

  send(_routingKey: string, message: OutboundMessage, sink: OutcomeSink): void {
    if (this.ended || !this.session.open) throw new AmqpError('CLOSED', `The sender to '${this.stream}' has ended`);
    const { subEntries, producer } = this.#options;
    try {
      const filterValue = filterValueOf(message);
      // A sub-entry has no filter value and only one id, so a resend that is cut up differently would not be recognised.
      if (subEntries && filterValue === undefined && producer === undefined) this.#addRecord(message, sink, subEntries);
      else this.#addEntry(message, sink, filterValue);
    } catch (error) {
      throw refusal('INVALID_MESSAGE', 'Cannot encode the message', error);
    }
    if (this.#frame.entries.length >= FULL_FRAME_BYTES) this.#sendFrame();
    if (!this.#scheduled) this.session.schedule(this);
    this.#scheduled = true;
  }

  onFlush(): void {
    this.#scheduled = false;
    if (this.ended) return;
    this.#sealSubEntry();
    this.#sendFrame();
  }

  onDrain(): void {
    if (this.writable) this.#options.onWritable();
  }

  onConfirms(reader: ByteReader): void {
    for (let left = reader.uint32(); left > 0; left--) this.#unconfirmed.settle(reader.int64(), 'confirmed');
  }

  onErrors(reader: ByteReader): void {
    for (let left = reader.uint32(); left > 0; left--) {
      const id = reader.int64();
      const code = reader.uint16();
      const error = responseError(code, `publish to stream '${this.stream}'`);
      if (code === Code.noSuchPublisher || code === Code.streamUnavailable) return this.end(error);
      this.#unconfirmed.settle(id, 'rejected', error);
    }
  }

  /** Not `NOT_FOUND`: the leader may only have moved, and what is pending may be stored. */
  onStreamGone(): void {
    this.end(new AmqpError('CONNECTION_LOST', `Stream '${this.stream}' was deleted, or its leader went down`));
  }

  override close(): Promise<void> {
    this.onFlush();
    return super.close();
  }

  protected onEnd(error: AmqpError | undefined): void {
    this.#unconfirmed.abandon(error ?? new AmqpError('CLOSED', `The sender to '${this.stream}' was closed`));
  }

  async #declare(): Promise<void> {
    const { id, stream, session } = this;
    const { producer } = this.#options;
    await session.calls.make(
      'declarePublisher',
      { id, producer: producer ?? '', stream },
      `publish to stream '${stream}'`,
    );
    if (producer !== undefined) this.highestStoredId = await queryPublishingId(session, stream, producer);
  }

  #addEntry(message: OutboundMessage, sink: OutcomeSink, filterValue: string | undefined): void {
    const frame = this.#frame;
    const { entries } = frame;
    this.#sealSubEntry();
    if (frame.filtered !== (filterValue !== undefined)) this.#sendFrame();
    const id = this.#options.producer === undefined ? this.#nextId++ : publishingIdOf(message);
    const start = entries.length;
    try {
      frame.beginEntry(id, filterValue);
    } catch (error) {
      entries.length = start;
      throw within('filterValue', error);
    }
    this.#writeRecord(entries, message, start, this.#room);
    if (entries.length > this.#room) this.#sendFrame(start);
    frame.count++;
    this.#unconfirmed.add(id, sink);
  }

  #addRecord(message: OutboundMessage, sink: OutcomeSink, { size }: SubEntryFormat): void {
    const records = this.#records;
    const room = this.#room - SUB_ENTRY_HEAD_BYTES;
    const start = records.length;
    this.#writeRecord(records, message, start, room);
    if (records.length > room) {
      records.length = start;
      this.#sealSubEntry();
      this.#writeRecord(records, message, 0, room);
    }
    this.#unconfirmed.add(this.#nextId, sink);
    if (++this.#recordCount === size) this.#sealSubEntry();
  }

  /** If it throws, all from `start` on is taken back. */
  #writeRecord(
    writer: ByteWriter,
    { body, properties, bodyBytes }: OutboundMessage,
    start: number,
    room: number,
  ): void {
    try {
      const sizeAt = writer.skip(4);
      this.#messages.write(writer, body, properties, undefined, bodyBytes);
      writer.uint32At(sizeAt, writer.length - sizeAt - 4);
      if (writer.length - start <= room) return;
      const limit = `a frame holds ${room} (frameMax, and stream.frame_max on the broker)`;
      throw new Unencodable(`takes ${writer.length - start} bytes, and ${limit}`, 'it');
    } catch (error) {
      writer.length = start;
      throw error;
    }
  }

  #sealSubEntry(): void {
    const format = this.#options.subEntries;
    if (this.#recordCount === 0 || format === undefined) return;
    const frame = this.#frame;
    const records = this.#records.written();
    const packed = this.#pack(records, format);
    const data = packed ?? records;
    if (frame.filtered || frame.entries.length + SUB_ENTRY_HEAD_BYTES + data.length > this.#room) this.#sendFrame();
    const compression = packed ? COMPRESSIONS.indexOf(format.compression) : 0;
    frame.addSubEntry(this.#nextId++, compression, this.#recordCount, records.length, data);
    this.#recordCount = 0;
    recycle(this.#records);
  }

  /** `undefined` if the records are to go as they are: the codec gained nothing, or failed. */
  #pack(records: Buffer, { codec, compression }: SubEntryFormat): Uint8Array | undefined {
    try {
      const packed = codec.compress(records);
      return packed.length < records.length ? packed : undefined;
    } catch (error) {
      if (!warnedOf.has(codec)) process.emitWarning(`The ${compression} codec failed to compress: ${messageOf(error)}`);
      warnedOf.add(codec);
      return undefined;
    }
  }

  #sendFrame(end = this.#frame.entries.length): void {
    if (this.#frame.count === 0) return;
    const { transport } = this.session;
    transport.allowFor?.(end);
    this.#frame.moveTo(transport.writer(), this.id, end);
    transport.commit();
  }
}

const warnedOf = new WeakSet<CompressionCodec>();

/** 0 for a producer that the stream doesn't know. */
export function queryPublishingId(session: Session, stream: string, producer: string): Promise<bigint> {
  const action = `read the last publishing id of '${producer}' on stream '${stream}'`;
  return session.calls.make('queryPublisherSequence', { producer, stream }, action);
}

function filterValueOf({ properties }: OutboundMessage): string | undefined {
  const value = properties.headers?.[FILTER_HEADER];
  if (value === undefined || typeof value === 'string') return value;
  throw new Unencodable('must be a string', `headers.${FILTER_HEADER}`);
}

function publishingIdOf({ publishingId }: OutboundMessage): PublishingId {
  if (publishingId === undefined) throw new Unencodable('is needed with a producer', 'publishingId');
  return publishingId <= MAX_SAFE_ID ? Number(publishingId) : publishingId;
}

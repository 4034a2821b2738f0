import { EncodedMessage, RABBITMQ, type MessageSource } from '../../amqp10/codec/message.js';
import type { Delivery, Receiver } from '../../core/driver.js';
import { AmqpError, asAmqpError, wrapError } from '../../core/errors.js';
import { MIB } from '../../core/message.js';
import type { StreamOptions, Turns } from '../../core/stream.js';
import { Chunk, type ChunkFormat } from '../codec/chunk.js';
import type { CompressionCodecs } from '../codec/compression.js';
import type { OffsetSpec, Properties } from '../codec/fields.js';
import { Link } from './link.js';
import { offsetSpecOf } from './position.js';
import { Code } from './responses.js';
import type { Session } from './session.js';

/** Credit counts chunks, of any size. As many are asked for as make about this much, going by the latest. */
const READ_AHEAD_BYTES = 2 * MIB;
const MIN_CHUNKS_AHEAD = 2;
const MAX_CHUNKS_AHEAD = 16;

export interface SubscriptionOptions extends StreamOptions {
  readonly stream: string;
  readonly isPartition: boolean;
  readonly prefetch: number;
  readonly codecs: CompressionCodecs;
  readonly onDelivery: (delivery: Delivery) => void;
}

/** Reads one stream. It keeps whole chunks, and hands out their records as far as the prefetch allows. */
export class Subscription extends Link implements Receiver {
  readonly source: MessageSource;
  readonly partition: string | undefined;

  readonly #options: SubscriptionOptions;
  readonly #format: ChunkFormat;
  readonly #chunks: Chunk[] = [];
  #from: OffsetSpec;
  /** The lowest offset to hand out. The broker starts with the whole chunk that holds the one asked for. */
  #floor = 0;
  #unsettled = 0;
  /** Chunks that the broker may still send. */
  #credit = MIN_CHUNKS_AHEAD;
  #chunksAhead = MIN_CHUNKS_AHEAD;
  #hasTurn: boolean;
  #stopped = false;
  /** Whether a round of handing out is under way or due. */
  #scheduled = false;
  /** Changes of turn take effect one after the other. */
  #updates = Promise.resolve();
  /** The broker applies an answer to whichever subscription has the id by then, so none may come after the end. */
  readonly #unanswered = new Set<{ readonly correlation: number }>();

  constructor(session: Session, options: SubscriptionOptions) {
    const from = options.turns ? 'next' : offsetSpecOf(options.from);
    super(session, options.stream, session.subscriptions, 'unsubscribe');
    const { limits } = session.options;
    this.source = { queue: options.stream, conventions: RABBITMQ, limits };
    this.partition = options.isPartition ? options.stream : undefined;
    this.#options = options;
    this.#format = { codecs: options.codecs, maxUnpackedBytes: limits.maxInboundBodyBytes };
    this.#hasTurn = options.turns === undefined;
    this.#from = this.#seek(from);
  }

  start(): Promise<this> {
    const { id, stream } = this;
    const request = { id, stream, from: this.#from, credit: this.#credit, properties: propertiesOf(this.#options) };
    return this.attach(this.session.calls.make('subscribe', request, `read stream '${stream}'`));
  }

  /**
   * It stays subscribed until it closes: a standby must not start before what is held has finished and is stored. The
   * round trip lets in what the broker had sent by now, as a cancel does in the other protocols.
   */
  async stop(): Promise<void> {
    if (this.#stopped) return;
    await this.session.calls.make('metadata', { streams: [] }, 'stop reading').catch(() => undefined);
    this.onFlush();
    this.onEnd();
  }

  onChunk(bytes: Buffer): void {
    this.#credit--;
    if (!this.#flowing) return;
    const fitting = Math.floor(READ_AHEAD_BYTES / bytes.length);
    this.#chunksAhead = Math.max(MIN_CHUNKS_AHEAD, Math.min(fitting, MAX_CHUNKS_AHEAD));
    try {
      if (this.#credit < 0) throw new AmqpError('PROTOCOL_ERROR', 'a chunk came without credit');
      this.#chunks.push(new Chunk(bytes, this.#format));
    } catch (error) {
      return this.#fail(error);
    }
    this.#schedule();
  }

  /** A delivery was settled. The next is never handed out from within that call. */
  makeRoom(): boolean {
    if (this.ended) return false;
    this.#unsettled--;
    if (this.#chunks.length > 0) this.#schedule();
    return true;
  }

  onFlush(): void {
    try {
      this.#handOut();
    } catch (error) {
      this.#fail(error);
    }
    this.#scheduled = false;
    this.#grantCredit();
  }

  onUpdate(correlation: number, active: boolean): void {
    const { turns } = this.#options;
    const update = { correlation };
    this.#unanswered.add(update);
    if (this.ended) return this.#answer(update, 'none');
    this.#updates = this.#updates.then(async () => {
      let from: OffsetSpec = 'none';
      try {
        if (turns && active) from = await this.#takeTurn(turns);
        else if (turns) await this.#leaveTurn(turns);
      } catch (error) {
        this.end(asAmqpError(error, 'PRECONDITION_FAILED'));
      }
      this.#answer(update, from);
      this.#grantCredit();
    });
  }

  onStreamGone(): void {
    const message = `Stream '${this.stream}' was deleted, or the replica that served it went down`;
    this.end(new AmqpError('NOT_FOUND', message, { retryable: true }));
  }

  protected onEnd(): void {
    this.#stopped = true;
    this.#chunks.length = 0;
    if (this.ended) for (const update of this.#unanswered) this.#answer(update, 'none');
  }

  #answer(update: { readonly correlation: number }, from: OffsetSpec): void {
    if (this.#unanswered.delete(update)) this.session.notify('consumerUpdated', { ...update, code: Code.ok, from });
  }

  get #flowing(): boolean {
    return this.#hasTurn && !this.#stopped && this.session.open;
  }

  #schedule(): void {
    if (!this.#scheduled) this.session.schedule(this);
    this.#scheduled = true;
  }

  #handOut(): void {
    const chunks = this.#chunks;
    const { prefetch, onDelivery } = this.#options;
    while (chunks.length > 0) {
      const chunk = chunks[0];
      if (chunk.left === 0) {
        chunks.shift();
        continue;
      }
      if (this.#unsettled >= prefetch) return;
      const { offset } = chunk;
      const record = chunk.next();
      if (offset < this.#floor) continue;
      this.#floor = offset + 1;
      this.#unsettled++;
      onDelivery(new StreamDelivery(record, offset, chunk.storedAtMs, this));
    }
  }

  #grantCredit(): void {
    const chunks = this.#chunksAhead - this.#credit - this.#chunks.length;
    if (chunks <= 0 || !this.#flowing) return;
    this.#credit += chunks;
    this.session.notify('credit', { id: this.id, chunks });
  }

  /** The broker starts reading wherever the answer says, even for a consumer whose turn it was already. */
  async #takeTurn(turns: Turns): Promise<OffsetSpec> {
    if (this.#stopped) return 'next';
    if (this.#hasTurn) return this.#floor > 0 ? BigInt(this.#floor) : this.#from;
    this.#from = this.#seek(offsetSpecOf(await turns.onTurn()));
    this.#hasTurn = true;
    return this.#from;
  }

  async #leaveTurn(turns: Turns): Promise<void> {
    if (!this.#hasTurn || this.ended) return;
    this.#hasTurn = false;
    this.#chunks.length = 0;
    await turns.onLeave();
  }

  #seek(from: OffsetSpec): OffsetSpec {
    this.#floor = typeof from === 'bigint' ? Number(from) : 0;
    return from;
  }

  #fail(thrown: unknown): void {
    const error = asAmqpError(thrown, 'PROTOCOL_ERROR');
    this.end(wrapError(error.code, `Cannot read stream '${this.stream}': ${error.message}`, error));
  }
}

class StreamDelivery extends EncodedMessage implements Delivery {
  readonly #offset: number;
  readonly #subscription: Subscription;
  #settled = false;

  constructor(
    record: Buffer,
    offset: number,
    readonly storedAtMs: number,
    subscription: Subscription,
  ) {
    super(record, subscription.source);
    this.#offset = offset;
    this.#subscription = subscription;
  }

  get offset(): bigint {
    return BigInt(this.#offset);
  }

  get partition(): string | undefined {
    return this.#subscription.partition;
  }

  get deliveryCount(): number {
    return 0;
  }

  override get redelivered(): boolean {
    return false;
  }

  settle(): boolean {
    if (this.#settled) return false;
    this.#settled = true;
    return this.#subscription.makeRoom();
  }
}

function propertiesOf({ filter, turns }: StreamOptions): Properties {
  const properties: Record<string, string> = {};
  filter?.values.forEach((value, index) => (properties[`filter.${index}`] = value));
  if (filter) properties['match-unfiltered'] = String(filter.matchUnfiltered);
  if (turns) Object.assign(properties, { 'single-active-consumer': 'true', name: turns.group });
  if (turns?.superStream !== undefined) properties['super-stream'] = turns.superStream;
  return properties;
}

/** What the stream protocol adds and lacks, for a connection that was configured with `rabbitStream()`. */
import type { Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import type { OffsetStore } from '../../core/stream.js';
import type { QueueSpec } from '../../core/topology.js';
import { partitionIndex } from '../../stream/codec/partitioning.js';
import { unsupported } from '../../stream/driver/topology.js';
import type { Message } from '../broker/message.js';
import { Stream } from '../broker/stream.js';
import type { Routed, VirtualHost } from '../broker/virtual-host.js';
import { Connection } from './connection.js';
import type { Line } from './line.js';
import { ExchangeSender } from './sender.js';
import { Topology } from './topology.js';

function streamOf(host: VirtualHost, name: string): Stream {
  const stream = host.queues.get(name);
  if (stream instanceof Stream) return stream;
  throw new AmqpError('NOT_FOUND', `There is no stream '${name}'`);
}

function partitionsOf(host: VirtualHost, name: string): Stream[] {
  return (host.superStreams.get(name) ?? [name]).map((partition) => streamOf(host, partition));
}

/** Lowest first. */
function publishingIdsOf(partitions: readonly Stream[], producer: string): bigint[] {
  return partitions.map(({ publishingIds }) => publishingIds.get(producer) ?? 0n).sort((a, b) => Number(a - b));
}

class StreamTopology extends Topology {
  override declareExchange = () => Promise.reject(unsupported('exchanges'));
  override findExchange = this.declareExchange;
  override bind = () => Promise.reject(unsupported('bindings'));

  override async declareQueue(queue: QueueSpec): Promise<string> {
    const { 'x-partitions': count, ...args } = queue.arguments;
    if (args['x-queue-type'] !== 'stream') throw unsupported(`queues but durable ones of type: 'stream'`);
    if (count === undefined) return super.declareQueue(queue);

    const { superStreams, queues } = this.line.host;
    const names = Array.from({ length: Number(count) }, (_, index) => `${queue.name}-${index}`);
    if (queues.has(queue.name) || (superStreams.get(queue.name) ?? names).length !== names.length) {
      throw new AmqpError('TOPOLOGY_MISMATCH', `'${queue.name}' exists, and hasn't ${names.length} partitions`);
    }
    await Promise.all(names.map((name) => super.declareQueue({ ...queue, name, arguments: args })));
    superStreams.set(queue.name, names);
    return queue.name;
  }

  override findQueue(name: string) {
    return super.findQueue(this.line.host.superStreams.get(name)?.[0] ?? name);
  }
}

class StreamSender extends ExchangeSender {
  readonly highestStoredId: bigint | undefined;
  readonly #producer: string | undefined;

  constructor(
    line: Line,
    options: SenderOptions,
    private readonly partitions: readonly Stream[],
  ) {
    super(line, options);
    this.#producer = options.producer;
    if (this.#producer !== undefined) this.highestStoredId = publishingIdsOf(partitions, this.#producer).at(-1);
  }

  protected override routerOf(message: Message, outbound: OutboundMessage): () => Routed {
    const { partitionKey = outbound.properties.messageId ?? '', publishingId = 0n } = outbound;
    const { name } = this.partitions[partitionIndex(partitionKey, this.partitions.length)].spec;
    const producer = this.#producer;
    return () => {
      const stream = streamOf(this.line.host, name);
      if (producer !== undefined) {
        if (publishingId <= (stream.publishingIds.get(producer) ?? 0n)) return 'confirmed';
        stream.publishingIds.set(producer, publishingId);
      }
      stream.enqueue(message);
      return 'confirmed';
    };
  }
}

export class StreamConnection extends Connection {
  readonly takesTurns = true;
  readonly offsets: OffsetStore = {
    load: (stream, consumer) => this.line.call(() => streamOf(this.line.host, stream).storedOffsets.get(consumer)),
    save: (stream, consumer, offset) =>
      this.line.call(() => void streamOf(this.line.host, stream).storedOffsets.set(consumer, offset)),
  };

  constructor(line: Line) {
    super(line, new StreamTopology(line));
  }

  override async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    if (options.stream === undefined) throw unsupported(`queues but those of type: 'stream'`);
    return super.openReceiver(options);
  }

  partitionsOf(stream: string): Promise<readonly string[]> {
    return this.line.call(() => partitionsOf(this.line.host, stream).map(({ spec }) => spec.name));
  }

  lastPublishingId(stream: string, producer: string): Promise<bigint> {
    return this.line.call(() => publishingIdsOf(partitionsOf(this.line.host, stream), producer)[0]);
  }

  protected override startSender(options: SenderOptions): Sender {
    if (options.stream === undefined) throw unsupported('exchanges and no RPC, only sendToQueue(stream)');
    return new StreamSender(this.line, options, partitionsOf(this.line.host, options.stream));
  }
}

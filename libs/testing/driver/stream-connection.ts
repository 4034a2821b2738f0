/** For connections configured with `rabbitStream()`: adds the stream protocol's features, and refuses what it lacks. */
import type { Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import type { OffsetStore } from '../../core/stream.js';
import type { QueueSpec } from '../../core/topology.js';
import { partitionIndex } from '../../stream/codec/partitioning.js';
import { unsupported } from '../../stream/driver/topology.js';
import type { Message } from '../broker/message.js';
import { Stream } from '../broker/stream.js';
import type { RoutingOutcome, VirtualHost } from '../broker/virtual-host.js';
import { InMemoryConnection } from './connection.js';
import { ExchangeSender } from './sender.js';
import { InMemoryTopologyAdmin } from './topology-admin.js';
import type { VirtualSocket } from './virtual-socket.js';

function getStream(vhost: VirtualHost, name: string): Stream {
  const stream = vhost.queues.get(name);
  if (stream instanceof Stream) return stream;
  throw new AmqpError('NOT_FOUND', `There is no stream '${name}'`);
}

function getPartitions(vhost: VirtualHost, name: string): Stream[] {
  return (vhost.superStreams.get(name) ?? [name]).map((partition) => getStream(vhost, partition));
}

/** The producer's last publishing id in each partition, lowest first. */
function lastPublishingIdsOf(partitions: readonly Stream[], producer: string): bigint[] {
  return partitions.map(({ lastPublishingIds }) => lastPublishingIds.get(producer) ?? 0n).sort((a, b) => Number(a - b));
}

class StreamTopologyAdmin extends InMemoryTopologyAdmin {
  override declareExchange = () => Promise.reject(unsupported('exchanges'));
  override findExchange = this.declareExchange;
  override bind = () => Promise.reject(unsupported('bindings'));

  override async declareQueue(queue: QueueSpec): Promise<string> {
    const { 'x-partitions': count, ...args } = queue.arguments;
    if (args['x-queue-type'] !== 'stream') throw unsupported(`queues but durable ones of type: 'stream'`);
    if (count === undefined) return super.declareQueue(queue);

    const { superStreams, queues } = this.socket.vhost;
    const names = Array.from({ length: Number(count) }, (_, index) => `${queue.name}-${index}`);
    if (queues.has(queue.name) || (superStreams.get(queue.name) ?? names).length !== names.length) {
      throw new AmqpError('TOPOLOGY_MISMATCH', `'${queue.name}' exists, and hasn't ${names.length} partitions`);
    }
    await Promise.all(names.map((name) => super.declareQueue({ ...queue, name, arguments: args })));
    superStreams.set(queue.name, names);
    return queue.name;
  }

  override findQueue(name: string) {
    return super.findQueue(this.socket.vhost.superStreams.get(name)?.[0] ?? name);
  }
}

class StreamSender extends ExchangeSender {
  readonly highestStoredId: bigint | undefined;
  readonly #producer: string | undefined;

  constructor(
    socket: VirtualSocket,
    options: SenderOptions,
    private readonly partitions: readonly Stream[],
  ) {
    super(socket, options);
    this.#producer = options.producer;
    if (this.#producer !== undefined) this.highestStoredId = lastPublishingIdsOf(partitions, this.#producer).at(-1);
  }

  protected override prepareRouting(message: Message, outbound: OutboundMessage): () => RoutingOutcome {
    const { partitionKey = outbound.properties.messageId ?? '', publishingId = 0n } = outbound;
    const { name } = this.partitions[partitionIndex(partitionKey, this.partitions.length)].spec;
    const producer = this.#producer;
    return () => {
      const stream = getStream(this.socket.vhost, name);
      if (producer !== undefined) {
        if (publishingId <= (stream.lastPublishingIds.get(producer) ?? 0n)) return 'confirmed';
        stream.lastPublishingIds.set(producer, publishingId);
      }
      stream.enqueue(message);
      return 'confirmed';
    };
  }
}

export class InMemoryStreamConnection extends InMemoryConnection {
  readonly takesTurns = true;
  override readonly filtersByExpression = false;
  readonly offsets: OffsetStore = {
    load: (stream, consumer) =>
      this.socket.request(() => getStream(this.socket.vhost, stream).storedOffsets.get(consumer)),
    save: (stream, consumer, offset) =>
      this.socket.request(() => getStream(this.socket.vhost, stream).storeOffset(consumer, offset)),
  };

  constructor(socket: VirtualSocket) {
    super(socket, new StreamTopologyAdmin(socket));
  }

  override async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    if (options.stream === undefined) throw unsupported(`queues but those of type: 'stream'`);
    return super.openReceiver(options);
  }

  partitionsOf(stream: string): Promise<readonly string[]> {
    return this.socket.request(() => getPartitions(this.socket.vhost, stream).map(({ spec }) => spec.name));
  }

  lastPublishingId(stream: string, producer: string): Promise<bigint> {
    return this.socket.request(() => lastPublishingIdsOf(getPartitions(this.socket.vhost, stream), producer)[0]);
  }

  protected override createSender(options: SenderOptions): Sender {
    if (options.stream === undefined) throw unsupported('exchanges and no RPC, only sendToQueue(stream)');
    return new StreamSender(this.socket, options, getPartitions(this.socket.vhost, options.stream));
  }
}

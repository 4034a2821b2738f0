import type { DriverConnection, Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { Publisher, type PublisherOptions, queryPublishingId } from '../protocol/publisher.js';
import type { Session } from '../protocol/session.js';
import { Subscription } from '../protocol/subscription.js';
import { membersOf, partitionsOf } from './directory.js';
import { Nodes } from './nodes.js';
import { BrokerOffsets, checkName } from './offsets.js';
import type { StreamSettings } from './options.js';
import { SuperSender } from './super-sender.js';
import { type OneAtATime, StreamTopology, unsupported } from './topology.js';

/** Asks the URL's node where things are. It writes to a stream on its leader's node, and reads on any that has a copy. */
export class StreamConnection implements DriverConnection {
  readonly topology: StreamTopology;
  readonly offsets: BrokerOffsets;
  readonly takesTurns = true;
  readonly closed: Promise<AmqpError | undefined>;

  readonly #nodes: Nodes;
  /** The streams that `partitionsOf` has named as parts of another. */
  readonly #partitions = new Set<string>();

  constructor(
    private readonly entry: Session,
    private readonly settings: StreamSettings,
    superStreams: OneAtATime,
  ) {
    this.#nodes = new Nodes(entry, settings.resolveAddress);
    this.topology = new StreamTopology(entry, superStreams);
    this.offsets = new BrokerOffsets(entry);
    this.closed = entry.closed;
  }

  get open(): boolean {
    return this.entry.open;
  }

  async openSender({ exchange, stream, producer, onWritable }: SenderOptions): Promise<Sender> {
    if (exchange !== '' || stream === undefined) throw unsupported('exchanges and no RPC, only sendToQueue(stream)');
    if (producer !== undefined) checkName(producer, 'producer');
    const common = { producer, subEntries: this.settings.subEntries };
    const partitions = await partitionsOf(this.entry, stream);
    if (partitions[0] === stream) return this.#openPublisher({ ...common, stream, onWritable });

    let sender: SuperSender | undefined = undefined;
    const onPartWritable = () => void (sender?.writable && onWritable());
    const openings = partitions.map((name) =>
      this.#openPublisher({ ...common, stream: name, onWritable: onPartWritable }),
    );
    try {
      return (sender = new SuperSender(await Promise.all(openings)));
    } catch (error) {
      await Promise.allSettled(openings.map(async (opening) => (await opening).close()));
      throw error;
    }
  }

  async openReceiver({ queue, stream, prefetch, exclusive, priority, onDelivery }: ReceiverOptions): Promise<Receiver> {
    if (stream === undefined) throw unsupported(`queues but those of type: 'stream'`);
    if (exclusive || priority !== undefined) throw unsupported('exclusive consumers and no consumer priorities');
    if (stream.turns) checkName(stream.turns.group, 'consumer');
    const { codecs } = this.settings;
    const options = {
      ...stream,
      stream: queue,
      isPartition: this.#partitions.has(queue),
      prefetch,
      codecs,
      onDelivery,
    };
    const { leader, replicas } = await membersOf(this.entry, queue);
    return this.#nodes.on([leader, ...replicas], 'subscriptions', (session) =>
      new Subscription(session, options).start(),
    );
  }

  async partitionsOf(stream: string): Promise<readonly string[]> {
    const partitions = await partitionsOf(this.entry, stream);
    for (const partition of partitions) if (partition !== stream) this.#partitions.add(partition);
    return partitions;
  }

  async lastPublishingId(stream: string, producer: string): Promise<bigint> {
    checkName(producer, 'producer');
    const partitions = await partitionsOf(this.entry, stream);
    const ids = await Promise.all(partitions.map((partition) => queryPublishingId(this.entry, partition, producer)));
    return ids.reduce((lowest, id) => (id < lowest ? id : lowest));
  }

  refreshCredentials(password: string): Promise<void> {
    return this.#nodes.refreshCredentials(password);
  }

  close(): Promise<void> {
    return this.#nodes.close();
  }

  destroy(): void {
    this.#nodes.destroy();
  }

  async #openPublisher(options: PublisherOptions): Promise<Publisher> {
    const { leader } = await membersOf(this.entry, options.stream);
    return this.#nodes.on([leader], 'publishers', (session) => new Publisher(session, options).start());
  }
}

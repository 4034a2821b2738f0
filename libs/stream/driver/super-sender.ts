import type { OutcomeSink, Sender } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import { partitionIndex } from '../codec/partitioning.js';
import type { Publisher } from '../protocol/publisher.js';

/** Writes to a super stream, through one publisher for each partition. When one of them ends, all do. */
export class SuperSender implements Sender {
  readonly replyTo = undefined;
  readonly closed: Promise<AmqpError | undefined>;
  readonly highestStoredId: bigint | undefined;

  constructor(private readonly partitions: readonly Publisher[]) {
    this.highestStoredId = partitions
      .map(({ highestStoredId }) => highestStoredId)
      .reduce((highest, id) => ((id ?? 0n) > (highest ?? 0n) ? id : highest));
    const ends = partitions.map(({ closed }) => closed);
    this.closed = Promise.race(ends).then(async (error) => {
      for (const partition of partitions) partition.end(error);
      await Promise.all(ends);
      return error;
    });
  }

  get writable(): boolean {
    for (const partition of this.partitions) if (!partition.writable) return false;
    return true;
  }

  send(routingKey: string, message: OutboundMessage, sink: OutcomeSink): void {
    const key = message.partitionKey ?? message.properties.messageId;
    if (key === undefined) throw new AmqpError('INVALID_MESSAGE', 'A super stream needs a partitionKey or a messageId');
    this.partitions[partitionIndex(key, this.partitions.length)].send(routingKey, message, sink);
  }

  async close(): Promise<void> {
    for (const partition of this.partitions) void partition.close();
    await this.closed;
  }
}

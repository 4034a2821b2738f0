import type {
  Browser,
  DriverConnection,
  Receiver,
  ReceiverOptions,
  Sender,
  SenderOptions,
  TopologyAdmin,
} from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { argumentsFrom } from '../broker/message.js';
import { Queue } from '../broker/queue.js';
import { notImplemented } from '../broker/refusals.js';
import type { Line } from './line.js';
import { QueueBrowser, QueueReceiver } from './receivers.js';
import { ExchangeSender } from './sender.js';
import { Topology } from './topology.js';

/** Does what a connection of the AMQP 0-9-1 driver does. */
export class Connection implements DriverConnection {
  readonly closed: Promise<AmqpError | undefined>;

  constructor(
    protected readonly line: Line,
    readonly topology: TopologyAdmin = new Topology(line),
  ) {
    this.closed = line.closed;
  }

  get open(): boolean {
    return this.line.open;
  }

  async openSender(options: SenderOptions): Promise<Sender> {
    const sender = await this.line.call(() => this.startSender(options));
    this.line.notePublishing();
    return sender;
  }

  async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    argumentsFrom({ queue: options.queue, consumerTag: options.consumerTag ?? '' });
    return this.line.call(() => QueueReceiver.start(this.line, options));
  }

  openBrowser(name: string): Promise<Browser> {
    const { line } = this;
    return line.call(() => {
      const queue = line.host.queue(name, line);
      if (queue instanceof Queue) return new QueueBrowser(line, queue);
      throw notImplemented('basic.get not supported by stream queues');
    });
  }

  refreshCredentials(): Promise<void> {
    return this.line.call(() => undefined);
  }

  close(): Promise<void> {
    return this.line.close();
  }

  destroy(): void {
    this.line.end();
  }

  protected startSender(options: SenderOptions): Sender {
    argumentsFrom({ exchange: options.exchange });
    this.line.host.exchange(options.exchange);
    return new ExchangeSender(this.line, options);
  }
}

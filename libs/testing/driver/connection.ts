import type {
  Browser,
  DriverConnection,
  Receiver,
  ReceiverOptions,
  Sender,
  SenderOptions,
  TopologyAdmin,
} from '../../core/driver.js';
import { unsupported, type AmqpError } from '../../core/errors.js';
import { notImplemented } from '../broker/errors.js';
import { toWireArguments } from '../broker/message.js';
import { Queue } from '../broker/queue.js';
import { QueueBrowser, QueueReceiver } from './receivers.js';
import { ExchangeSender } from './sender.js';
import { InMemoryTopologyAdmin } from './topology-admin.js';
import type { VirtualSocket } from './virtual-socket.js';

/** Behaves like a connection of the AMQP 0-9-1 driver, but also has the property filters of 1.0. */
export class InMemoryConnection implements DriverConnection {
  readonly closed: Promise<AmqpError | undefined>;
  readonly filtersByExpression: boolean = true;

  constructor(
    protected readonly socket: VirtualSocket,
    readonly topology: TopologyAdmin = new InMemoryTopologyAdmin(socket),
  ) {
    this.closed = socket.closed;
  }

  get open(): boolean {
    return this.socket.open;
  }

  async openSender(options: SenderOptions): Promise<Sender> {
    const sender = await this.socket.request(() => this.createSender(options));
    this.socket.markAsPublisher();
    return sender;
  }

  async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    if ('sql' in (options.stream?.expression ?? {})) {
      throw unsupported('The in-memory broker has no SQL filters; give this handler another filter in subscriptions');
    }
    toWireArguments({ queue: options.queue, consumerTag: options.consumerTag ?? '' });
    return this.socket.request(() => QueueReceiver.start(this.socket, options));
  }

  openBrowser(name: string): Promise<Browser> {
    const { socket } = this;
    return socket.request(() => {
      const queue = socket.vhost.getQueue(name, socket);
      if (queue instanceof Queue) return new QueueBrowser(socket, queue);
      throw notImplemented('basic.get not supported by stream queues');
    });
  }

  refreshCredentials(): Promise<void> {
    return this.socket.request(() => undefined);
  }

  close(): Promise<void> {
    return this.socket.close();
  }

  destroy(): void {
    this.socket.end();
  }

  protected createSender(options: SenderOptions): Sender {
    toWireArguments({ exchange: options.exchange });
    this.socket.vhost.publishTarget(options.exchange);
    return new ExchangeSender(this.socket, options);
  }
}

import type { Browser, Delivery, Receiver, ReceiverOptions } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { StreamOptions } from '../../core/stream.js';
import type { Queue } from '../broker/queue.js';
import type { Consumer, QueueEntry, MessageStore } from '../broker/message-store.js';
import { QueueDelivery } from './delivery.js';
import { Channel, type VirtualSocket } from './virtual-socket.js';

/** A channel that receives messages from one queue. Its unacked messages are requeued when it ends. */
abstract class ConsumerChannel<S extends MessageStore> extends Channel implements Consumer {
  readonly unacked = new Set<QueueEntry>();
  readonly prefetch: number;
  readonly priority: number | undefined;
  readonly exclusive: boolean;
  readonly streamOptions: StreamOptions | undefined;

  #closing = false;

  constructor(
    socket: VirtualSocket,
    protected readonly store: S,
    private readonly options: Partial<ReceiverOptions>,
  ) {
    super(socket);
    this.prefetch = options.prefetch ?? 0;
    this.priority = options.priority;
    this.exclusive = options.exclusive ?? false;
    this.streamOptions = options.stream;
  }

  deliver(entry: QueueEntry): void {
    const delivery = this.createDelivery(entry);
    this.socket.sendToClient(() => this.#usable && this.options.onDelivery?.(delivery));
  }

  cancel(error: AmqpError): void {
    this.socket.sendToClient(() => this.end(error));
  }

  override close(): Promise<void> {
    this.#closing = true;
    return super.close();
  }

  protected createDelivery(entry: QueueEntry): Delivery {
    const { socket, store } = this;
    return new QueueDelivery(entry, store, socket.options.limits.maxNesting, socket.vhost.clock, (verdict) => {
      if (this.#usable) socket.sendToBroker(() => store.settle(this, entry, verdict));
      return this.#usable;
    });
  }

  protected closeOnBroker(): void {
    this.store.removeConsumer(this);
  }

  get #usable(): boolean {
    return this.open && !this.#closing && !this.socket.closing;
  }
}

export class QueueReceiver extends ConsumerChannel<MessageStore> implements Receiver {
  /** Runs on the broker's side. */
  static start(socket: VirtualSocket, options: ReceiverOptions): Receiver {
    const store = socket.vhost.getQueue(options.queue, socket);
    const receiver = new QueueReceiver(socket, store, options);
    try {
      store.addConsumer(receiver);
    } catch (error) {
      receiver.end();
      throw error;
    }
    return receiver;
  }

  stop(): Promise<void> {
    return this.socket.request(() => this.store.stopDelivering(this)).catch(() => undefined);
  }
}

export class QueueBrowser extends ConsumerChannel<Queue> implements Browser {
  backlog: number | undefined;

  constructor(socket: VirtualSocket, queue: Queue) {
    super(socket, queue, {});
    queue.browsers.add(this);
  }

  next(): Promise<Delivery | undefined> {
    const { socket, store } = this;
    return socket.request(() => {
      if (!this.open || !store.browsers.has(this)) throw this.closedError;
      // Throws if the queue has been deleted.
      socket.vhost.getQueue(store.spec.name, socket);
      const entry = store.takeNext(this);
      this.backlog ??= store.counts.ready + (entry ? 1 : 0);
      return entry && this.createDelivery(entry);
    });
  }
}

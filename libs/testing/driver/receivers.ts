import type { Browser, Delivery, Receiver, ReceiverOptions } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { StreamOptions } from '../../core/stream.js';
import type { Queue } from '../broker/queue.js';
import type { Consumer, Entry, Store } from '../broker/store.js';
import { QueueDelivery } from './inbound.js';
import { Channel, type Line } from './line.js';

/** Holds messages of one queue, and gives the unsettled ones back when it ends. */
abstract class Holder<S extends Store> extends Channel implements Consumer {
  readonly held = new Set<Entry>();
  readonly prefetch: number;
  readonly priority: number | undefined;
  readonly exclusive: boolean;
  readonly stream: StreamOptions | undefined;

  #closing = false;

  constructor(
    line: Line,
    protected readonly store: S,
    private readonly options: Partial<ReceiverOptions>,
  ) {
    super(line);
    this.prefetch = options.prefetch ?? 0;
    this.priority = options.priority;
    this.exclusive = options.exclusive ?? false;
    this.stream = options.stream;
  }

  deliver(entry: Entry): void {
    const delivery = this.deliveryOf(entry);
    this.line.toClient(() => this.#usable && this.options.onDelivery?.(delivery));
  }

  cancel(error: AmqpError): void {
    this.line.toClient(() => this.end(error));
  }

  override close(): Promise<void> {
    this.#closing = true;
    return super.close();
  }

  protected deliveryOf(entry: Entry): Delivery {
    const { line, store } = this;
    return new QueueDelivery(entry, store, line.options.limits.maxNesting, line.host.clock, (verdict) => {
      if (this.#usable) line.toBroker(() => store.settle(this, entry, verdict));
      return this.#usable;
    });
  }

  protected leave(): void {
    this.store.detach(this);
  }

  get #usable(): boolean {
    return this.open && !this.#closing && !this.line.closing;
  }
}

export class QueueReceiver extends Holder<Store> implements Receiver {
  /** Runs on the broker's side. */
  static start(line: Line, options: ReceiverOptions): Receiver {
    const store = line.host.queue(options.queue, line);
    const receiver = new QueueReceiver(line, store, options);
    try {
      store.attach(receiver);
    } catch (error) {
      receiver.end();
      throw error;
    }
    return receiver;
  }

  stop(): Promise<void> {
    return this.line.call(() => this.store.stop(this)).catch(() => undefined);
  }
}

export class QueueBrowser extends Holder<Queue> implements Browser {
  constructor(line: Line, queue: Queue) {
    super(line, queue, {});
    queue.browsers.add(this);
  }

  next(): Promise<Delivery | undefined> {
    const { line, store } = this;
    return line.call(() => {
      if (!this.open || !store.browsers.has(this)) throw this.failure;
      // Throws if it has been deleted.
      line.host.queue(store.spec.name, line);
      const entry = store.take(this);
      return entry && this.deliveryOf(entry);
    });
  }
}

import { randomUUID } from 'node:crypto';
import { AmqpError } from '../../core/errors.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import type { Publishing } from './publishing.js';
import type {
  BindOptions,
  ConsumeOptions,
  Consumer,
  Delivery,
  ExchangeOptions,
  NoWaitOption,
  PublishProperties,
  QueueDeleteOptions,
  QueueInfo,
  QueueOptions,
} from './types.js';

/** Without `noWait`, a method is sure to have a result. */
type Waiting<Options> = Options & { noWait?: false };

const NO_PROPERTIES: PublishProperties = Object.freeze({});

/**
 * An AMQP channel. Calls may overlap, and are sent one at a time in order. When the broker refuses one, it closes the
 * channel: that call and those behind it reject with its reason, and later ones with `CLOSED`.
 */
export class Channel {
  /** Never rejects. `undefined` after a clean `close`, the channel's or its connection's; else what ended it. */
  readonly closed: Promise<AmqpError | undefined>;

  readonly #channel: ProtocolChannel;
  readonly #publishing: Publishing;
  /** The tags that the user chose. The broker answers a repeated one by closing the whole connection. */
  readonly #chosenTags = new Set<string>();
  #inTransaction = false;

  /** @internal */
  constructor(channel: ProtocolChannel, publishing: Publishing) {
    this.closed = channel.closed;
    this.#channel = channel;
    this.#publishing = publishing;
  }

  get number(): number {
    return this.#channel.number;
  }

  /** False from the moment it starts to close. */
  get open(): boolean {
    return this.#channel.open;
  }

  /** Waits for the answers and confirms that are due, then closes. Unsettled deliveries go back. Never rejects. */
  close(): Promise<void> {
    return this.#channel.close();
  }

  /**
   * Sends a message and doesn't wait. A string goes as UTF-8. `false` means that the message was taken, and that the
   * caller should `await drained()` before the next. Throws `INVALID_MESSAGE`, `BUFFER_FULL` or `CLOSED`.
   */
  publish(exchange: string, routingKey: string, body: Uint8Array | string, properties = NO_PROPERTIES): boolean {
    return this.#publishing.publish(exchange, routingKey, body, properties);
  }

  /**
   * Resolves when the broker has confirmed the message. Rejects with `UNROUTABLE`, `NACKED` or `OUTCOME_UNKNOWN`, or,
   * with nothing sent, with what `publish` throws.
   */
  publishConfirmed(
    exchange: string,
    routingKey: string,
    body: Uint8Array | string,
    properties = NO_PROPERTIES,
  ): Promise<void> {
    return this.#publishing.publishConfirmed(exchange, routingKey, body, properties);
  }

  /** Resolves when the socket has room and the broker is reading. Rejects with `TIMEOUT` or `CLOSED`. */
  drained(): Promise<void> {
    return this.#publishing.drained();
  }

  /** `onDelivery` may be called before this resolves. If it throws, the channel closes with that as the cause. */
  async consume(
    queue: string,
    onDelivery: (delivery: Delivery) => void,
    options: ConsumeOptions = {},
  ): Promise<Consumer> {
    const chosen = options.consumerTag || (options.noWait ? `amqp-kit-${randomUUID()}` : '');
    if (this.#chosenTags.has(chosen)) {
      throw new AmqpError('PRECONDITION_FAILED', `The consumer tag '${chosen}' is in use on this channel`);
    }
    if (chosen !== '') this.#chosenTags.add(chosen);

    let ended = false;
    let resolveClosed: (error: AmqpError | undefined) => void;
    const closed = new Promise<AmqpError | undefined>((resolve) => (resolveClosed = resolve));
    const onEnd = (error: AmqpError | undefined) => {
      ended = true;
      this.#chosenTags.delete(chosen);
      resolveClosed(error);
    };
    const consumer = { queue, noAck: options.noAck ?? false, onDelivery, onEnd };
    const tag = await this.#channel.consume(consumer, { ...options, consumerTag: chosen }).catch((error: AmqpError) => {
      onEnd(error);
      throw error;
    });

    let cancelling: Promise<unknown> | undefined;
    const cancel = async () => {
      // A cancel fails only with its channel, which ends the consumer just as well.
      if (!ended) cancelling ??= this.#channel.cancel(tag).catch(() => undefined);
      await closed;
    };
    return { tag, closed, cancel };
  }

  /** Takes one message, or resolves with `undefined` if the queue is empty. */
  get(queue: string, options: { noAck?: boolean } = {}): Promise<Delivery | undefined> {
    return this.#channel.get(queue, options.noAck ?? false);
  }

  /** Limits the unsettled deliveries of each consumer started from now on. 0 is no limit. */
  async qos(prefetch: number, options: { global?: boolean } = {}): Promise<void> {
    await this.#channel.qos({ prefetchCount: prefetch, global: options.global });
  }

  /** Hands all unsettled deliveries back to their queues. Those in hand can no longer be settled. */
  recover(): Promise<void> {
    return this.#channel.recover();
  }

  /** Asks the broker to pause or resume deliveries. RabbitMQ answers a pause by closing the connection. */
  async flow(active: boolean): Promise<void> {
    await this.#channel.call('channel.flow', { active });
  }

  /** Makes an exchange, or checks that the one of that name matches. */
  async exchangeDeclare(exchange: string, type: string, options: ExchangeOptions = {}): Promise<void> {
    await this.#channel.call('exchange.declare', { ...options, exchange, type, durable: options.durable ?? true });
  }

  /** Deletes an exchange, and its bindings with it. */
  async exchangeDelete(exchange: string, options: NoWaitOption & { ifUnused?: boolean } = {}): Promise<void> {
    await this.#channel.call('exchange.delete', { ...options, exchange });
  }

  /** Has `source` route matching messages on to `destination`. */
  async exchangeBind(destination: string, source: string, routingKey = '', options: BindOptions = {}): Promise<void> {
    await this.#channel.call('exchange.bind', { ...options, destination, source, routingKey });
  }

  /** Undoes `exchangeBind`. */
  async exchangeUnbind(destination: string, source: string, routingKey = '', options: BindOptions = {}): Promise<void> {
    await this.#channel.call('exchange.unbind', { ...options, destination, source, routingKey });
  }

  /** With an empty name, the broker chooses one. */
  queueDeclare(queue?: string, options?: Waiting<QueueOptions>): Promise<QueueInfo>;
  queueDeclare(queue: string, options: QueueOptions): Promise<QueueInfo | undefined>;
  async queueDeclare(queue = '', options: QueueOptions = {}): Promise<QueueInfo | undefined> {
    const { exclusive = queue === '', durable = !exclusive } = options;
    const reply = await this.#channel.call('queue.declare', { ...options, queue, exclusive, durable });
    if (options.noWait) return undefined;
    return { queue: reply.queue, messageCount: reply.messageCount, consumerCount: reply.consumerCount };
  }

  /** Has `exchange` route matching messages to `queue`. */
  async queueBind(queue: string, exchange: string, routingKey = '', options: BindOptions = {}): Promise<void> {
    await this.#channel.call('queue.bind', { ...options, queue, exchange, routingKey });
  }

  /** Undoes `queueBind`. */
  async queueUnbind(
    queue: string,
    exchange: string,
    routingKey = '',
    options: Pick<BindOptions, 'arguments'> = {},
  ): Promise<void> {
    await this.#channel.call('queue.unbind', { arguments: options.arguments, queue, exchange, routingKey });
  }

  /** Resolves with the number of messages removed. */
  queuePurge(queue: string, options?: Waiting<NoWaitOption>): Promise<number>;
  queuePurge(queue: string, options: NoWaitOption): Promise<number | undefined>;
  async queuePurge(queue: string, options: NoWaitOption = {}): Promise<number | undefined> {
    const reply = await this.#channel.call('queue.purge', { ...options, queue });
    return options.noWait ? undefined : reply.messageCount;
  }

  /** Resolves with the number of messages that went with it. */
  queueDelete(queue: string, options?: Waiting<QueueDeleteOptions>): Promise<number>;
  queueDelete(queue: string, options: QueueDeleteOptions): Promise<number | undefined>;
  async queueDelete(queue: string, options: QueueDeleteOptions = {}): Promise<number | undefined> {
    const reply = await this.#channel.call('queue.delete', { ...options, queue });
    return options.noWait ? undefined : reply.messageCount;
  }

  /** From here on, for good, publishes and settlements on this channel take effect only at `txCommit`. */
  async txSelect(): Promise<void> {
    await this.#channel.call('tx.select', {}, { onSend: () => this.#channel.inbox.settlements.onSelect() });
  }

  /** Makes the publishes and settlements since the last commit or rollback take effect. */
  async txCommit(): Promise<void> {
    await this.#channel.call('tx.commit', {}, { onSend: () => this.#channel.inbox.settlements.onCommit() });
  }

  /** Deliveries that were settled since the last commit are unsettled again. */
  async txRollback(): Promise<void> {
    await this.#channel.call('tx.rollback', {}, { onSend: () => this.#channel.inbox.settlements.onRollback() });
  }

  /** Runs `work` and commits, or rolls back if it throws. The channel stays in transaction mode afterwards. */
  async transaction<T>(work: () => T | Promise<T>): Promise<T> {
    if (this.#inTransaction) {
      throw new AmqpError(
        'RESOURCE_LOCKED',
        'A channel holds one transaction at a time; await it, or use another channel',
      );
    }
    this.#inTransaction = true;
    try {
      if (!this.#channel.inbox.settlements.transactional) await this.txSelect();
      const result = await work();
      await this.txCommit();
      return result;
    } catch (error) {
      // A rollback fails only with its channel, which discards the transaction too.
      await this.txRollback().catch(() => undefined);
      throw error;
    } finally {
      this.#inTransaction = false;
    }
  }
}

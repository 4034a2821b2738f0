/** The generic dialect: what the specification gives, and the queues and topics of JMS brokers. It has no topology. */
import type { Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import { unsupported } from '../../core/errors.js';
import type { Connection } from '../protocol/connection.js';
import { resolveAddress, resolveExchange } from './addresses.js';
import { BaseConnection, refuseExclusive } from './base-connection.js';
import type { Broker } from './brokers.js';
import { AddressSender, QueueSender } from './generic-sender.js';
import { GenericSource } from './generic-source.js';
import type { Amqp10Options } from './options.js';
import { openReceiver } from './receiving.js';
import { checkScheduler } from './scheduler.js';
import type { Sending } from './sending.js';
import { openLockingReceiver } from './service-bus/locks.js';

export class GenericConnection extends BaseConnection {
  readonly system: string;
  readonly subscribe: ((queue: string, topic: string) => Promise<void>) | undefined;
  /** Set where the password is a token that can be put again. */
  refreshCredentials: ((token: string) => Promise<void>) | undefined;

  readonly #broker: Broker;
  readonly #options: Amqp10Options;
  /** By name, the durable subscriptions that are there as the app wants them, or are being looked at. */
  readonly #ensured = new Map<string, Promise<void>>();

  constructor(connection: Connection, broker: Broker, options: Amqp10Options) {
    super(connection, broker.conventions);
    this.system = broker.system;
    if (broker.kind !== 'other')
      this.subscribe = async (queue, topic) => this.#ensure(new GenericSource({ queue, topic }, broker, options));
    this.#broker = broker;
    this.#options = options;
  }

  async openSender({ exchange, onWritable, onReply, replies }: SenderOptions): Promise<Sender> {
    const sender =
      exchange === '' ? this.#queueSender(onWritable, replies) : await this.#addressSender(exchange, onWritable);
    if (onReply === undefined) return sender;
    try {
      sender.replyTo = await this.listenForReplies(sender, 'temporary-queue', onReply);
      return sender;
    } catch (error) {
      await sender.close();
      throw error;
    }
  }

  async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    refuseExclusive(options);
    if (options.stream !== undefined) throw unsupported('Over AMQP 1.0, only RabbitMQ has streams');
    const { connection } = this;
    const wanted = new GenericSource(options, this.#broker, this.#options);
    const { attachment } = wanted;
    if (this.#broker.kind !== 'other') await this.#ensure(wanted);
    const source = { ...this.sourceOf(options.queue, wanted.queueAddress), topic: options.topic };
    if (this.#broker.kind === 'other') return openLockingReceiver(connection, attachment, source, options);
    return openReceiver(connection.session(), attachment, source, options);
  }

  /** Section 3.4.4: `released` leaves the delivery count as it is. */
  releasesFreely(): boolean {
    return true;
  }

  checkScheduler(): Promise<void> {
    return checkScheduler(this.connection, this.#broker);
  }

  async #ensure(source: GenericSource): Promise<void> {
    const { subscription } = source;
    if (subscription === undefined) return;
    if (!this.#ensured.has(subscription)) this.#ensured.set(subscription, source.ensureSubscription(this.connection));
    try {
      await this.#ensured.get(subscription);
    } catch (error) {
      this.#ensured.delete(subscription);
      throw error;
    }
  }

  /** A request's `replyTo` is an address already. */
  #queueSender(onWritable: () => void, replies: boolean | undefined): Sending {
    this.connection.throwIfClosed();
    const nodeOf = (name: string) => (replies ? { address: name } : this.#queueTarget(name));
    const { conventions } = this.#broker;
    return new QueueSender(this.connection, conventions, (name) => ({ kind: 'target', ...nodeOf(name) }), onWritable);
  }

  async #addressSender(exchange: string, onWritable: () => void): Promise<Sending> {
    const node = await resolveExchange(this.connection, exchange, this.#broker, this.#options);
    const target = { kind: 'target', ...node } as const;
    const sender = new AddressSender(this.connection, this.#broker.conventions, exchange, target, onWritable);
    await sender.link.opened;
    return sender;
  }

  #queueTarget(name: string) {
    return resolveAddress({ kind: 'queue', name, role: 'target' }, 'queue', this.#broker, this.#options);
  }
}

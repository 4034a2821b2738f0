/** The RabbitMQ dialect: version 2 addresses, and everything that the 0-9-1 driver offers but exclusive consumers. */
import type { Browser, ConnectionEvents, Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError, hasCode } from '../../core/errors.js';
import { isBefore } from '../../wire/rabbitmq.js';
import { queueAddress, queueOf } from '../codec/conventions.js';
import { RABBITMQ } from '../codec/message.js';
import type { Connection } from '../protocol/connection.js';
import { BaseConnection, refuseExclusive } from './base-connection.js';
import { Management } from './management.js';
import { RabbitMqSender } from './rabbitmq-sender.js';
import { RabbitMqTopology } from './rabbitmq-topology.js';
import { LinkBrowser, openReceiver } from './receiving.js';
import { streamFilters, whyDropped } from './stream-filters.js';

/** The protocol has no word for an alarm: RabbitMQ shuts its sessions' windows, and gives no reason. */
const ALARM = 'a memory or disk alarm';

export class RabbitMqConnection extends BaseConnection {
  readonly system = 'rabbitmq';
  readonly topology: RabbitMqTopology;
  readonly filtersByExpression = true;

  readonly #events: ConnectionEvents;
  readonly #version: string | undefined;
  #hasDirectReplyTo: boolean;
  readonly #blockedSenders = new Set<Sender>();

  constructor(connection: Connection, events: ConnectionEvents, version: string | undefined) {
    super(connection, RABBITMQ);
    this.topology = new RabbitMqTopology(new Management(connection));
    this.#events = events;
    this.#version = version;
    this.#hasDirectReplyTo = !isBefore(version, 4, 2);
  }

  async openSender(options: SenderOptions): Promise<Sender> {
    await this.topology.checkExchange(options.exchange);
    let opened = false;
    const sender: RabbitMqSender = new RabbitMqSender(this.connection.session(), options, () => {
      this.#noteAlarm(sender);
      if (opened && sender.writable) options.onWritable();
    });
    await sender.link.opened;
    if (options.onReply !== undefined && this.#hasDirectReplyTo) await this.#listenDirectly(sender, options.onReply);
    opened = true;
    return sender;
  }

  async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    const { queue, priority, consumerTag, stream } = options;
    refuseExclusive(options);
    // Other queues echo a stream's filters and then ignore them.
    if (stream !== undefined && (await this.topology.isStream(queue)) === false) {
      throw new AmqpError('PRECONDITION_FAILED', `Queue '${queue}' is not a stream`);
    }
    const attachment = {
      name: consumerTag,
      source: { kind: 'source', address: queueAddress(queue), filter: stream && streamFilters(stream) },
      properties: priority === undefined ? undefined : { 'rabbitmq:priority': priority },
    } as const;
    return openReceiver(this.connection.session(), attachment, this.sourceOf(queue), options).catch(
      (error: unknown) => {
        if (stream?.expression === undefined || !hasCode(error, 'UNSUPPORTED')) throw error;
        throw new AmqpError('UNSUPPORTED', `${error.message}. ${whyDropped(stream.expression)}`);
      },
    );
  }

  async openBrowser(queue: string): Promise<Browser> {
    return LinkBrowser.open(this.connection.session(), queueAddress(queue), this.sourceOf(queue));
  }

  refreshCredentials(password: string): Promise<void> {
    return this.topology.renewToken(password);
  }

  /** A receiver without credit keeps its turn as the single active consumer. */
  releasesFreely(): boolean {
    return !isBefore(this.#version, 4, 3);
  }

  /** An upgraded cluster has no direct reply-to until its feature flag `rabbitmq_4.2.0` is enabled. */
  async #listenDirectly(sender: RabbitMqSender, onReply: NonNullable<SenderOptions['onReply']>): Promise<void> {
    try {
      sender.replyTo = queueOf(await this.listenForReplies(sender, 'rabbitmq:volatile-queue', onReply));
    } catch (error) {
      if (hasCode(error, 'UNSUPPORTED')) this.#hasDirectReplyTo = false;
      if (!this.#hasDirectReplyTo && !sender.link.ended) return;
      await sender.close();
      throw error;
    }
  }

  #noteAlarm(sender: RabbitMqSender): void {
    const blocked = this.#blockedSenders;
    const wasBlocked = blocked.size > 0;
    if (sender.link.session.shut && !sender.link.ended) blocked.add(sender);
    else blocked.delete(sender);
    if (this.open && wasBlocked !== blocked.size > 0) this.#events.onBlocked(wasBlocked ? undefined : ALARM);
  }
}

import type { Browser, Delivery } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import { isBefore } from '../../wire/rabbitmq.js';
import { ReadAhead } from '../../wire/read-ahead.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import type { Session } from '../protocol/session.js';
import { BrowsingChannel } from './browsing-channel.js';
import { throwRootCause } from './resource.js';

/** For each ack, the broker walks past all that the channel holds from before. So a channel holds only so many. */
const HELD_PER_CHANNEL = 2_000;
/** That number doubles after this many channels, which keeps them few. */
const CHANNELS_PER_DOUBLING = 8;
/** A quorum queue of RabbitMQ 3 keeps the order of no more than this in one nack. */
const LONGEST_ORDERED_NACK_BEFORE_4 = 32;

/** Takes a first message with `basic.get`, whose answer says how many are left, and then batches of those. */
export class ChannelBrowser implements Browser {
  readonly closed: Promise<AmqpError | undefined>;
  backlog: number | undefined;

  readonly #channels: BrowsingChannel[] = [];
  readonly #readAhead = new ReadAhead(
    (count) => this.#fetch(count),
    () => this.#checkOpen(),
  );
  /** How many messages are known to be ready. */
  #left = 0;
  /** False once the broker has given a consumer nothing, as it does to one that stands by. */
  #consumes = true;
  #closing: Promise<void> | undefined;
  #end!: (error: AmqpError | undefined) => void;

  constructor(
    private readonly session: Session,
    first: ProtocolChannel,
    private readonly queue: string,
    /** Asking for the queue's count without the permission would close the channel. */
    private readonly mayCount: boolean,
  ) {
    this.closed = new Promise((resolve) => (this.#end = resolve));
    this.#add(first);
  }

  next(wanted = 1): Promise<Delivery | undefined> {
    if (this.#closing !== undefined) return Promise.reject(new AmqpError('CLOSED', 'The browser is closed'));
    return this.#readAhead.next(wanted).catch(throwRootCause);
  }

  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  #add(channel: ProtocolChannel): BrowsingChannel {
    const added = new BrowsingChannel(channel, this.queue, this.mayCount);
    this.#channels.push(added);
    void channel.closed.then((error) => {
      if (channel.closeRequested) return;
      this.#end(error);
      for (const other of this.#channels) void other.channel.close();
    });
    return added;
  }

  #checkOpen(): void {
    for (const { channel } of this.#channels) if (!channel.open) throw channel.closedError();
  }

  async #fetch(wanted: number): Promise<Delivery[]> {
    const channel = await this.#channelWithRoom();
    const count = Math.min(wanted, this.#left);
    if (count > 1 && this.#consumes) {
      const batch = await channel.consume(count);
      this.#left = batch.length < count ? 0 : this.#left - count;
      if (batch.length > 0) return batch;
      this.#consumes = false;
    }
    const { delivery, left } = await channel.get();
    this.#left = left;
    this.backlog ??= delivery ? left + 1 : 0;
    return delivery ? [delivery] : [];
  }

  async #channelWithRoom(): Promise<BrowsingChannel> {
    const { length } = this.#channels;
    const current = this.#channels[length - 1];
    if (current.held < HELD_PER_CHANNEL * 2 ** Math.floor(length / CHANNELS_PER_DOUBLING)) return current;
    // A connection may have no channel to spare.
    return this.session.openChannel().then(
      (channel) => this.#add(channel),
      () => current,
    );
  }

  /** Each step has a deadline, and the whole has none: it takes as long as the queue is, and cutting it short reorders. */
  async #close(): Promise<void> {
    for (const { channel } of this.#channels) channel.closeRequested ||= channel.open;
    // However this fails, closing the channels still hands everything back.
    await this.#handBackInOrder().catch(() => undefined);
    await Promise.all(this.#channels.map(({ channel }) => channel.close()));
    this.#end(undefined);
  }

  async #handBackInOrder(): Promise<void> {
    await this.#readAhead.takeRestOfReturned(() => this.#channels.some(({ held }) => held > 0));
    const longestNack = isBefore(this.session.serverProperties.version, 4) ? LONGEST_ORDERED_NACK_BEFORE_4 : Infinity;
    await Promise.all(this.#channels.filter(({ held }) => held === 0).map((channel) => channel.awaitAcks()));
    let inStep = true;
    for (const channel of this.#channels) inStep = await channel.handBack(longestNack, inStep);
  }
}

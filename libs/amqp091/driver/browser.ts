import type { Browser, Delivery } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import { cameBackToQuorumQueue } from '../../wire/rabbitmq.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import { ResourceOf, throwRootCause } from './resource.js';

/** With 32 commands to a quorum queue in flight, a channel holds further ones back and sends them in any order. */
const HAND_BACK_BATCH = 15;
/** How long a batch may take to show in the queue's count. If someone else consumes the queue, it never does. */
const BATCH_WAIT_MS = 1000;

/**
 * A quorum queue doesn't restore the order of what comes back: it serves those messages first, in the order in which
 * they came back. When a channel closes, that is the order of their delivery tags as text (1, 10, 11, 2). So the
 * browser hands them back itself before it closes.
 */
export class ChannelBrowser extends ResourceOf<ProtocolChannel> implements Browser {
  readonly #queue: string;
  /** Asking for the queue's count without the permission would close the channel. */
  readonly #mayCount: boolean;
  /** Whether the queue may hold more messages that came back earlier. */
  #amongReturned = false;
  #latestGet: Promise<unknown> | undefined;
  #closing: Promise<void> | undefined;

  constructor(channel: ProtocolChannel, queue: string, mayCount: boolean) {
    super(channel);
    this.#queue = queue;
    this.#mayCount = mayCount;
  }

  next(): Promise<Delivery | undefined> {
    if (this.#closing !== undefined) return Promise.reject(new AmqpError('CLOSED', 'The browser is closed'));
    const taking = this.#take().catch(throwRootCause);
    this.#latestGet = taking;
    return taking;
  }

  override close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #take(): Promise<Delivery | undefined> {
    const delivery = await this.inner.get(this.#queue, false);
    this.#amongReturned = delivery !== undefined && cameBackToQuorumQueue(delivery);
    return delivery;
  }

  /** Each step has a deadline, and the whole has none: it takes as long as the queue is, and cutting it short reorders. */
  async #close(): Promise<void> {
    this.inner.closeRequested ||= this.inner.open;
    // However this fails, closing the channel still hands everything back.
    await this.#handBackInOrder().catch(() => undefined);
    await super.close();
  }

  async #handBackInOrder(): Promise<void> {
    await this.#latestGet;
    const { settlements } = this.inner.inbox;
    if (settlements.unsettledTags().length === 0) return;
    // Ours would land behind those left from an earlier, longer listing, unless those go round with them.
    let left = this.#mayCount ? await this.#countReady() : Infinity;
    while (this.#amongReturned && left-- > 0) await this.#take();

    const tags = settlements.unsettledTags();
    if (!this.#mayCount) return tags.forEach((tag) => settlements.nack(tag, true));
    let ready = await this.#countReady();
    // The first goes alone, behind any acks that the channel is still holding back.
    for (let size = 1; tags.length > 0; size = HAND_BACK_BATCH) {
      const released = tags.splice(0, size).filter((tag) => settlements.nack(tag, true));
      const reached = await this.#awaitReady(ready + released.length);
      if (reached === undefined) return tags.forEach((tag) => settlements.nack(tag, true));
      ready = reached;
    }
  }

  /** Resolves with the count once it is at least `wanted`, or with `undefined` if that takes too long. */
  async #awaitReady(wanted: number): Promise<number | undefined> {
    const giveUpAt = performance.now() + BATCH_WAIT_MS;
    do {
      const ready = await this.#countReady();
      if (ready >= wanted) return ready;
    } while (performance.now() < giveUpAt);
    return undefined;
  }

  async #countReady(): Promise<number> {
    return (await this.inner.call('queue.declare', { queue: this.#queue, passive: true })).messageCount;
  }
}

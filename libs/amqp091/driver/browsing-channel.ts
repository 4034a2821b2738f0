import { setTimeout as sleep } from 'node:timers/promises';
import type { AmqpError } from '../../core/errors.js';
import type { ProtocolChannel } from '../protocol/channel.js';
import type { Received } from '../protocol/received.js';

/** After this long without a delivery, a consumer checks whether someone else has taken the messages. */
const SILENCE_MS = 500;
/** After this many such silences in a row, it ends whatever the count says. */
const MAX_SILENCES = 6;
/** With 32 commands to a quorum queue in flight, a channel holds further ones back and sends them in any order. */
const NACKS_AT_ONCE = 15;
/** How long those may take to show in the queue's count. If someone else consumes the queue, they never do. */
const NACKS_WAIT_MS = 2_000;
const COUNT_EVERY_MS = 2;
/** In place of that wait, for a user who may not count. */
const BLIND_WAIT_MS = 25;

const MAX_ACK_WAIT_MS = 1_000;

/** One channel of a browser. It holds what it has taken, until that is settled or handed back. */
export class BrowsingChannel {
  /** The last delivery tag of each batch that may still have unsettled messages. */
  #batchEnds: number[] = [];
  /** How long the queue took to answer lately, if this channel has taken enough for its acks to be held back. */
  #slowAnswerMs: number | undefined;

  constructor(
    readonly channel: ProtocolChannel,
    private readonly queue: string,
    private readonly mayCount: boolean,
  ) {}

  get held(): number {
    return this.channel.inbox.settlements.unsettledCount;
  }

  async get(): Promise<{ delivery: Received | undefined; left: number }> {
    this.#forgetSettledBatches();
    const delivery = await this.channel.get(this.queue, false);
    if (delivery) this.#batchEnds.push(delivery.deliveryTag);
    return { delivery, left: delivery ? this.channel.inbox.leftAfterGet : 0 };
  }

  /**
   * A prefetch can't be raised for a running consumer, and held messages use it up. So each batch has a consumer of its
   * own, whose messages stay with the channel when it is cancelled.
   */
  async consume(count: number): Promise<Received[]> {
    const { channel, queue } = this;
    const batch: Received[] = [];
    let isOver = false;
    let failure: AmqpError | undefined;
    let wake: (() => void) | undefined;
    const onEnd = (error?: AmqpError): void => {
      [isOver, failure] = [true, error];
      wake?.();
    };
    const onDelivery = (delivery: Received) => void (batch.push(delivery) === count && onEnd());

    this.#forgetSettledBatches();
    await channel.qos({ prefetchCount: count });
    const tag = await channel.consume({ queue, noAck: false, onDelivery, onEnd }, {});
    for (let silences = 0; !isOver && silences < MAX_SILENCES;) {
      const before = batch.length;
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, SILENCE_MS);
        wake = () => resolve(clearTimeout(timer));
      });
      silences = batch.length > before ? 0 : silences + 1;
      // Twice, since the last ones may be on their way to us when the count first says so.
      if (!isOver && silences > 1 && this.mayCount && (await this.#countReady()) === 0 && batch.length === before)
        break;
    }
    if (failure) throw failure;
    const askedAt = performance.now();
    await channel.cancel(tag);
    if ((batch.at(-1)?.deliveryTag ?? 0) > NACKS_AT_ONCE) this.#slowAnswerMs = performance.now() - askedAt;
    if (batch.length > 0) this.#batchEnds.push(batch[batch.length - 1].deliveryTag);
    // The callbacks outlive this call, and must not keep the messages.
    return batch.splice(0);
  }

  /**
   * A quorum queue serves what came back in the order in which it came back. That is the right one within a consumer, but
   * a channel that closes, or a nack that spans several, mixes the consumers up. So each batch gets a nack of its own.
   * With `inStep`, it waits for the queue to have them. Resolves with whether that worked.
   */
  async handBack(longestNack: number, inStep: boolean): Promise<boolean> {
    const { settlements } = this.channel.inbox;
    const ends = new Set<number>();
    let [batch, length] = [0, 0];
    const tags = settlements.unsettledTags();
    for (const [index, tag] of tags.entries()) {
      while (this.#batchEnds[batch] < tag) batch++;
      const isLastOfBatch = !(tags[index + 1] <= this.#batchEnds[batch]);
      if (++length < longestNack && !isLastOfBatch) continue;
      ends.add(tag);
      length = 0;
    }

    const nacks = [...ends];
    // The first goes alone, behind any acks that the channel is still holding back.
    for (let size = 1; nacks.length > 0; size = NACKS_AT_ONCE) {
      const ready = inStep && this.mayCount ? await this.#countReady() : 0;
      const released = nacks.splice(0, size).reduce((sum, tag) => sum + settlements.requeueUpTo(tag), 0);
      inStep &&= await this.#awaitReady(ready + released);
    }
    return inStep;
  }

  /** Closing drops the acks that the broker's channel still holds back, and nothing tells when it has passed them on. */
  async awaitAcks(): Promise<void> {
    if (this.#slowAnswerMs === undefined) return;
    await this.channel.qos({ prefetchCount: 1 });
    await sleep(Math.min(MAX_ACK_WAIT_MS, BLIND_WAIT_MS + 3 * this.#slowAnswerMs));
  }

  #forgetSettledBatches(): void {
    if (this.held === 0) this.#batchEnds = [];
  }

  async #awaitReady(wanted: number): Promise<boolean> {
    if (!this.mayCount) return this.channel.qos({ prefetchCount: 1 }).then(() => sleep(BLIND_WAIT_MS, true));
    const giveUpAt = performance.now() + NACKS_WAIT_MS;
    while ((await this.#countReady()) < wanted) {
      if (performance.now() > giveUpAt) return false;
      await sleep(COUNT_EVERY_MS);
    }
    return true;
  }

  async #countReady(): Promise<number> {
    return (await this.channel.call('queue.declare', { queue: this.queue, passive: true })).messageCount;
  }
}

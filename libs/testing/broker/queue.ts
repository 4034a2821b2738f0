import type { Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { QueueSpec } from '../../core/topology.js';
import { ReadyMessages } from './ready-messages.js';
import { toDeadLetter, type DeadLetterRoute } from './dead-lettering.js';
import { memoryBytesOf, type Death, type Message } from './message.js';
import { labelOf, brokerError } from './errors.js';
import type { Consumer, QueueEntry, MessageStore } from './message-store.js';
import { integerOf } from './field-values.js';
import type { VirtualHost } from './virtual-host.js';

const DEFAULT_DELIVERY_LIMIT = 20;
/** How long at-least-once dead-lettering waits before it retries a message. */
const DEAD_LETTER_RETRY_MS = 180_000;

/** A classic or a quorum queue. */
export class Queue implements MessageStore {
  /** Browsers fetch messages one at a time (`basic.get`), and don't count as consumers. */
  readonly browsers = new Set<Consumer>();

  readonly #ready: ReadyMessages;
  /** In round-robin order. */
  #consumers: Consumer[] = [];
  /** All that may hold unacked messages, including consumers that have stopped. */
  readonly #consumersAndBrowsers = new Set<Consumer>();
  /** Used only with `x-single-active-consumer`. */
  #activeConsumer: Consumer | undefined;
  #nextSequence = 0;
  /** The memory used by dead letters that no target queue has accepted yet. */
  #pendingDeadLetterBytes = 0;
  #disposed = false;
  #headExpiryTimer: { readonly dueAt: number; readonly cancel: () => void } | undefined;
  #cancelQueueExpiry: (() => void) | undefined;

  readonly #ttlMs: number;
  readonly #maxLength: number;
  readonly #maxBytes: number;
  readonly #deliveryLimit: number;
  readonly #overflow: unknown;
  readonly #singleActiveConsumer: boolean;
  readonly #deadLetterRoute: DeadLetterRoute | undefined;

  constructor(
    readonly spec: QueueSpec,
    readonly type: 'classic' | 'quorum',
    readonly owner: object | undefined,
    private readonly vhost: VirtualHost,
  ) {
    const args = spec.arguments;
    this.#ready = new ReadyMessages(type === 'quorum' ? type : (integerOf(args['x-max-priority']) ?? 0));
    this.#ttlMs = integerOf(args['x-message-ttl']) ?? Infinity;
    this.#maxLength = integerOf(args['x-max-length']) ?? Infinity;
    this.#maxBytes = integerOf(args['x-max-length-bytes']) ?? Infinity;
    const limit = type === 'quorum' ? (integerOf(args['x-delivery-limit']) ?? DEFAULT_DELIVERY_LIMIT) : -1;
    this.#deliveryLimit = limit < 0 ? Infinity : limit;
    // A quorum queue accepts 'reject-publish-dlx' without an error, but behaves as with 'drop-head'.
    const overflowUnsupported = type === 'quorum' && args['x-overflow'] === 'reject-publish-dlx';
    this.#overflow = overflowUnsupported ? 'drop-head' : (args['x-overflow'] ?? 'drop-head');
    this.#singleActiveConsumer = args['x-single-active-consumer'] === true;
    const { 'x-dead-letter-exchange': exchange, 'x-dead-letter-routing-key': key } = args;
    if (typeof exchange === 'string') this.#deadLetterRoute = { exchange, routingKey: key as string | undefined };
    this.resetExpiry();
  }

  get counts() {
    const unacked = [...this.#consumersAndBrowsers].reduce((sum, consumer) => sum + consumer.unacked.size, 0);
    return { ready: this.#ready.size, unacked, consumers: this.#consumers.length };
  }

  get entries(): QueueEntry[] {
    return this.#ready.entries;
  }

  enqueue(message: Message): boolean {
    const ready = this.#ready;
    const usedBytes = ready.memoryBytes + this.#pendingDeadLetterBytes;
    if (usedBytes > 0 && usedBytes + memoryBytesOf(message) > this.vhost.maxQueueBytes) return false;
    if (this.#overflow !== 'drop-head' && this.#wouldOverflow(message)) {
      if (this.#overflow === 'reject-publish-dlx') this.#deadLetter(message, 'maxlen');
      return false;
    }
    const time = this.vhost.clock.now + Math.min(this.#ttlMs, message.ttlMs ?? Infinity);
    const entry = { message, sequence: this.#nextSequence++, time, requeueCount: 0 };
    // Try to deliver first, so that even a message with a TTL of 0 reaches a waiting consumer.
    if (ready.size > 0 || !this.#tryDeliver(() => entry)) ready.push(entry);
    this.#dispatch();
    return true;
  }

  addConsumer(consumer: Consumer): void {
    const label = labelOf('queue', this.spec.name);
    if (consumer.streamOptions) {
      throw brokerError('PRECONDITION_FAILED', `invalid arg 'x-stream-offset' for ${label} of queue type ${this.type}`);
    }
    const exclusiveUnavailable = consumer.exclusive && (this.#singleActiveConsumer || this.#consumers.length > 0);
    // A quorum queue ignores a consumer's `exclusive` flag.
    if (this.type === 'classic' && (exclusiveUnavailable || this.#consumers.some(({ exclusive }) => exclusive))) {
      throw brokerError('ACCESS_REFUSED', `${label} in exclusive use`);
    }
    this.#consumers.push(consumer);
    this.#consumersAndBrowsers.add(consumer);
    this.resetExpiry();
    this.#dispatch();
  }

  /** Takes the next ready message, and adds it to the browser's unacked ones. */
  takeNext(browser: Consumer): QueueEntry | undefined {
    this.#consumersAndBrowsers.add(browser);
    this.resetExpiry();
    this.#dispatch();
    const entry = this.#ready.shift();
    if (entry) browser.unacked.add(entry);
    this.#dispatch();
    return entry;
  }

  stopDelivering(consumer: Consumer): void {
    if (!this.#consumers.includes(consumer)) return;
    this.#consumers = this.#consumers.filter((other) => other !== consumer);
    if (this.#activeConsumer === consumer) this.#activeConsumer = undefined;
    if (this.spec.autoDelete && this.#consumers.length === 0) return this.vhost.deleteQueue(this);
    this.resetExpiry();
    this.#dispatch();
  }

  removeConsumer(consumer: Consumer): void {
    this.browsers.delete(consumer);
    if (!this.#consumersAndBrowsers.delete(consumer)) return;
    // Requeue before stopping this consumer, or the next one would start with a later message.
    for (const entry of consumer.unacked) this.#requeue(entry);
    consumer.unacked.clear();
    this.stopDelivering(consumer);
    this.#dispatch();
  }

  settle(consumer: Consumer, entry: QueueEntry, verdict: Verdict): void {
    if (!consumer.unacked.delete(entry) || this.#disposed) return;
    if (verdict === 'release') this.#requeue(entry);
    else if (verdict === 'reject') this.#deadLetter(entry.message, 'rejected');
    this.#dispatch();
  }

  resetExpiry(): void {
    const expiresMs = integerOf(this.spec.arguments['x-expires']);
    this.#cancelQueueExpiry?.();
    if (expiresMs === undefined || this.#consumers.length > 0 || this.#disposed) return;
    this.#cancelQueueExpiry = this.vhost.clock.after(expiresMs, () => this.vhost.deleteQueue(this));
  }

  purge(): number {
    const { size } = this.#ready;
    while (this.#ready.shift());
    this.#dispatch();
    return size;
  }

  dispose(error: AmqpError): void {
    this.#disposed = true;
    this.#consumersAndBrowsers.clear();
    this.resetExpiry();
    for (const consumer of this.#consumers.splice(0)) consumer.cancel(error);
    this.purge();
  }

  /**
   * A quorum queue refuses only when it is already over its limit, so it accepts one message more than a classic queue.
   */
  #wouldOverflow({ body }: Message): boolean {
    return this.type === 'quorum' ? this.#exceedsLimits(0, 0) : this.#exceedsLimits(1, body.length);
  }

  #exceedsLimits(extraMessages: number, extraBytes: number): boolean {
    const { size, bodyBytes } = this.#ready;
    return size + extraMessages > this.#maxLength || bodyBytes + extraBytes > this.#maxBytes;
  }

  #requeue(entry: QueueEntry): void {
    if (++entry.requeueCount > this.#deliveryLimit) this.#deadLetter(entry.message, 'delivery_limit');
    else this.#ready.requeue(entry);
  }

  /**
   * Expires, delivers or drops messages from the head of the queue for as long as it can. As in RabbitMQ, a message
   * expires only once it is at the head.
   */
  #dispatch(): void {
    const ready = this.#ready;
    const { clock } = this.vhost;
    const shift = () => ready.shift() as QueueEntry;
    for (let head = ready.first; head !== undefined; head = ready.first) {
      if (head.time <= clock.now) this.#deadLetter(shift().message, 'expired');
      else if (this.#tryDeliver(shift)) continue;
      else if (this.#overflow === 'drop-head' && this.#exceedsLimits(0, 0)) this.#deadLetter(shift().message, 'maxlen');
      else break;
    }
    const dueAt = ready.first?.time ?? Infinity;
    if (dueAt === (this.#headExpiryTimer?.dueAt ?? Infinity)) return;
    this.#headExpiryTimer?.cancel();
    this.#headExpiryTimer = dueAt === Infinity ? undefined : { dueAt, cancel: clock.at(dueAt, () => this.#dispatch()) };
  }

  /** Returns false, without calling `takeEntry`, if no consumer has room for a message. */
  #tryDeliver(takeEntry: () => QueueEntry): boolean {
    const candidates = this.#singleActiveConsumer ? this.#electActiveConsumer() : this.#consumers;
    const consumer = highestPriorityConsumer(
      candidates.filter(({ unacked, prefetch }) => prefetch === 0 || unacked.size < prefetch),
    );
    if (consumer === undefined) return false;
    if (!this.#singleActiveConsumer)
      this.#consumers.push(...this.#consumers.splice(this.#consumers.indexOf(consumer), 1));
    const entry = takeEntry();
    consumer.unacked.add(entry);
    consumer.deliver(entry);
    return true;
  }

  /**
   * Returns the single active consumer, if any. On a quorum queue, a consumer with a higher priority takes over once
   * the active one has settled all its messages. Until then, neither gets any.
   */
  #electActiveConsumer(): Consumer[] {
    const best = this.type === 'quorum' ? highestPriorityConsumer(this.#consumers) : this.#consumers.at(0);
    if (best === undefined) return [];
    this.#activeConsumer ??= best;
    if (this.type === 'quorum' && hasHigherPriority(best, this.#activeConsumer)) {
      if (this.#activeConsumer.unacked.size > 0) return [];
      this.#activeConsumer = best;
    }
    return [this.#activeConsumer];
  }

  #deadLetter(original: Message, reason: Death['reason']): void {
    const { vhost, spec } = this;
    if (this.#deadLetterRoute === undefined) return;
    const time = new Date(vhost.clock.epochMs);
    const message = toDeadLetter(original, { queue: spec.name, reason }, this.#deadLetterRoute, time);
    const atLeastOnce =
      spec.arguments['x-dead-letter-strategy'] === 'at-least-once' && this.#overflow === 'reject-publish';
    const attempt = (): void => {
      if (vhost.route(message) === 'confirmed' || !atLeastOnce) return;
      this.#pendingDeadLetterBytes += memoryBytesOf(message);
      vhost.clock.after(DEAD_LETTER_RETRY_MS, () => {
        this.#pendingDeadLetterBytes -= memoryBytesOf(message);
        if (!this.#disposed) attempt();
      });
    };
    // Routed in a separate task, since the message may be routed back to this queue.
    vhost.scheduler.schedule(attempt);
  }
}

function hasHigherPriority(one: Consumer, other: Consumer): boolean {
  return (one.priority ?? 0) > (other.priority ?? 0);
}

/** The first of those with the highest priority. */
function highestPriorityConsumer(consumers: readonly Consumer[]): Consumer | undefined {
  return consumers.reduce((best, other) => (hasHigherPriority(other, best) ? other : best), consumers[0]);
}

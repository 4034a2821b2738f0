import type { Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { QueueSpec } from '../../core/topology.js';
import { Backlog } from './backlog.js';
import { deadLettered, type DeadLetterRoute } from './dead-lettering.js';
import { weightOf, type Death, type Message } from './message.js';
import { labelOf, refused } from './refusals.js';
import type { Consumer, Entry, Store } from './store.js';
import { integerOf } from './values.js';
import type { VirtualHost } from './virtual-host.js';

const DEFAULT_DELIVERY_LIMIT = 20;
/** How long at-least-once dead-lettering waits before it tries a message again. */
const DEAD_LETTER_RETRY_MS = 180_000;

/** A classic or a quorum queue. */
export class Queue implements Store {
  /** Those that take messages one by one, and count as no consumers. */
  readonly browsers = new Set<Consumer>();

  readonly #backlog: Backlog;
  /** In the order of their turns. */
  #consumers: Consumer[] = [];
  /** Also those that have stopped. */
  readonly #holders = new Set<Consumer>();
  /** With a single active consumer. */
  #active: Consumer | undefined;
  #arrivals = 0;
  /** The weight of the dead letters that no queue has taken yet. */
  #stuckWeight = 0;
  #disposed = false;
  #headAlarm: { readonly at: number; readonly cancel: () => void } | undefined;
  #cancelExpiry: (() => void) | undefined;

  readonly #ttlMs: number;
  readonly #maxLength: number;
  readonly #maxBytes: number;
  readonly #deliveryLimit: number;
  readonly #overflow: unknown;
  readonly #singleActive: boolean;
  readonly #deadLetterRoute: DeadLetterRoute | undefined;

  constructor(
    readonly spec: QueueSpec,
    readonly type: 'classic' | 'quorum',
    readonly owner: object | undefined,
    private readonly host: VirtualHost,
  ) {
    const args = spec.arguments;
    this.#backlog = new Backlog(type === 'quorum' ? type : (integerOf(args['x-max-priority']) ?? 0));
    this.#ttlMs = integerOf(args['x-message-ttl']) ?? Infinity;
    this.#maxLength = integerOf(args['x-max-length']) ?? Infinity;
    this.#maxBytes = integerOf(args['x-max-length-bytes']) ?? Infinity;
    const limit = type === 'quorum' ? (integerOf(args['x-delivery-limit']) ?? DEFAULT_DELIVERY_LIMIT) : -1;
    this.#deliveryLimit = limit < 0 ? Infinity : limit;
    // A quorum queue takes this one without a word, and then drops its head.
    const ignored = type === 'quorum' && args['x-overflow'] === 'reject-publish-dlx';
    this.#overflow = ignored ? 'drop-head' : (args['x-overflow'] ?? 'drop-head');
    this.#singleActive = args['x-single-active-consumer'] === true;
    const { 'x-dead-letter-exchange': exchange, 'x-dead-letter-routing-key': key } = args;
    if (typeof exchange === 'string') this.#deadLetterRoute = { exchange, routingKey: key as string | undefined };
    this.touch();
  }

  get counts() {
    const unacked = [...this.#holders].reduce((sum, { held }) => sum + held.size, 0);
    return { ready: this.#backlog.size, unacked, consumers: this.#consumers.length };
  }

  get entries(): Entry[] {
    return this.#backlog.entries;
  }

  enqueue(message: Message): boolean {
    const backlog = this.#backlog;
    const weight = backlog.weight + this.#stuckWeight;
    if (weight > 0 && weight + weightOf(message) > this.host.maxQueueBytes) return false;
    if (this.#overflow !== 'drop-head' && this.#refuses(message)) {
      if (this.#overflow === 'reject-publish-dlx') this.#deadLetter(message, 'maxlen');
      return false;
    }
    const time = this.host.clock.now + Math.min(this.#ttlMs, message.ttlMs ?? Infinity);
    const entry = { message, place: this.#arrivals++, time, returns: 0 };
    // Even a message with no time to live reaches a consumer that waits.
    if (backlog.size > 0 || !this.#offer(() => entry)) backlog.push(entry);
    this.#serve();
    return true;
  }

  attach(consumer: Consumer): void {
    const label = labelOf('queue', this.spec.name);
    if (consumer.stream) {
      throw refused('PRECONDITION_FAILED', `invalid arg 'x-stream-offset' for ${label} of queue type ${this.type}`);
    }
    const contested = consumer.exclusive && (this.#singleActive || this.#consumers.length > 0);
    // A quorum queue ignores the flag.
    if (this.type === 'classic' && (contested || this.#consumers.some(({ exclusive }) => exclusive))) {
      throw refused('ACCESS_REFUSED', `${label} in exclusive use`);
    }
    this.#consumers.push(consumer);
    this.#holders.add(consumer);
    this.touch();
    this.#serve();
  }

  /** The next message, which `browser` then holds. */
  take(browser: Consumer): Entry | undefined {
    this.#holders.add(browser);
    this.touch();
    this.#serve();
    const entry = this.#backlog.shift();
    if (entry) browser.held.add(entry);
    this.#serve();
    return entry;
  }

  stop(consumer: Consumer): void {
    if (!this.#consumers.includes(consumer)) return;
    this.#consumers = this.#consumers.filter((other) => other !== consumer);
    if (this.#active === consumer) this.#active = undefined;
    if (this.spec.autoDelete && this.#consumers.length === 0) return this.host.remove(this);
    this.touch();
    this.#serve();
  }

  detach(consumer: Consumer): void {
    this.browsers.delete(consumer);
    if (!this.#holders.delete(consumer)) return;
    // Before the next consumer has its turn, or it would start with a later message.
    for (const entry of consumer.held) this.#takeBack(entry);
    consumer.held.clear();
    this.stop(consumer);
    this.#serve();
  }

  settle(consumer: Consumer, entry: Entry, verdict: Verdict): void {
    if (!consumer.held.delete(entry) || this.#disposed) return;
    if (verdict === 'release') this.#takeBack(entry);
    else if (verdict === 'reject') this.#deadLetter(entry.message, 'rejected');
    this.#serve();
  }

  touch(): void {
    const expiresMs = integerOf(this.spec.arguments['x-expires']);
    this.#cancelExpiry?.();
    if (expiresMs === undefined || this.#consumers.length > 0 || this.#disposed) return;
    this.#cancelExpiry = this.host.clock.after(expiresMs, () => this.host.remove(this));
  }

  purge(): number {
    const { size } = this.#backlog;
    while (this.#backlog.shift());
    this.#serve();
    return size;
  }

  dispose(error: AmqpError): void {
    this.#disposed = true;
    this.#holders.clear();
    this.touch();
    for (const consumer of this.#consumers.splice(0)) consumer.cancel(error);
    this.purge();
  }

  /** A quorum queue refuses only once it is over its limit, and so takes one message more. */
  #refuses({ body }: Message): boolean {
    return this.type === 'quorum' ? this.#exceeds(0, 0) : this.#exceeds(1, body.length);
  }

  #exceeds(moreMessages: number, moreBytes: number): boolean {
    const { size, bodyBytes } = this.#backlog;
    return size + moreMessages > this.#maxLength || bodyBytes + moreBytes > this.#maxBytes;
  }

  #takeBack(entry: Entry): void {
    if (++entry.returns > this.#deliveryLimit) this.#deadLetter(entry.message, 'delivery_limit');
    else this.#backlog.restore(entry);
  }

  /** Expires, delivers and drops what it must. As in RabbitMQ, a message expires only once it is at the head. */
  #serve(): void {
    const backlog = this.#backlog;
    const { clock } = this.host;
    const shift = () => backlog.shift() as Entry;
    for (let head = backlog.first; head !== undefined; head = backlog.first) {
      if (head.time <= clock.now) this.#deadLetter(shift().message, 'expired');
      else if (this.#offer(shift)) continue;
      else if (this.#overflow === 'drop-head' && this.#exceeds(0, 0)) this.#deadLetter(shift().message, 'maxlen');
      else break;
    }
    const at = backlog.first?.time ?? Infinity;
    if (at === (this.#headAlarm?.at ?? Infinity)) return;
    this.#headAlarm?.cancel();
    this.#headAlarm = at === Infinity ? undefined : { at, cancel: clock.at(at, () => this.#serve()) };
  }

  /** False, with nothing taken, if no consumer has room. */
  #offer(take: () => Entry): boolean {
    const candidates = this.#singleActive ? this.#theActiveOne() : this.#consumers;
    const consumer = highest(candidates.filter(({ held, prefetch }) => prefetch === 0 || held.size < prefetch));
    if (consumer === undefined) return false;
    if (!this.#singleActive) this.#consumers.push(...this.#consumers.splice(this.#consumers.indexOf(consumer), 1));
    const entry = take();
    consumer.held.add(entry);
    consumer.deliver(entry);
    return true;
  }

  /** On a quorum queue a higher priority takes over, once the active consumer has settled all that it holds. */
  #theActiveOne(): Consumer[] {
    const best = this.type === 'quorum' ? highest(this.#consumers) : this.#consumers.at(0);
    if (best === undefined) return [];
    this.#active ??= best;
    if (this.type === 'quorum' && outranks(best, this.#active)) {
      if (this.#active.held.size > 0) return [];
      this.#active = best;
    }
    return [this.#active];
  }

  #deadLetter(original: Message, reason: Death['reason']): void {
    const { host, spec } = this;
    if (this.#deadLetterRoute === undefined) return;
    const time = new Date(host.clock.epochMs);
    const message = deadLettered(original, { queue: spec.name, reason }, this.#deadLetterRoute, time);
    const insists = spec.arguments['x-dead-letter-strategy'] === 'at-least-once' && this.#overflow === 'reject-publish';
    const attempt = (): void => {
      if (host.route(message) === 'confirmed' || !insists) return;
      this.#stuckWeight += weightOf(message);
      host.clock.after(DEAD_LETTER_RETRY_MS, () => {
        this.#stuckWeight -= weightOf(message);
        if (!this.#disposed) attempt();
      });
    };
    // In a step of its own, since it may come back to this queue.
    host.agenda.add(attempt);
  }
}

function outranks(one: Consumer, other: Consumer): boolean {
  return (one.priority ?? 0) > (other.priority ?? 0);
}

/** The first of those with the highest priority. */
function highest(consumers: readonly Consumer[]): Consumer | undefined {
  return consumers.reduce((best, other) => (outranks(other, best) ? other : best), consumers[0]);
}

import type { ConnectOptions } from '../core/connect-options.js';
import type { ConnectionEvents, Driver, DriverConnection } from '../core/driver.js';
import { AmqpError } from '../core/errors.js';
import { DEFAULT_LIMITS, MIB, type MessageProperties } from '../core/message.js';
import { integer, parse, suggest, text } from '../core/schema.js';
import { WATCH } from '../nest/driver-override.js';
import { Bodies, destinationOf, type Codec, type Runtime } from '../runtime/index.js';
import { Apps, FAKE_TIMERS_ADVICE } from './apps.js';
import { topicMatcher } from './broker/exchange.js';
import { messageFrom, type Message } from './broker/message.js';
import { VirtualHost, type Routed } from './broker/virtual-host.js';
import { Connection } from './driver/connection.js';
import { asDelivered, Inbound } from './driver/inbound.js';
import { Network } from './driver/network.js';
import { checkPublishable } from './driver/sender.js';
import { StreamConnection } from './driver/stream-connection.js';
import { nextTurn, real, sleep, timersAreFake } from './real-time.js';
import { PublishRecord } from './record.js';
import {
  brokerOptions,
  messageFilter,
  messageProperties,
  publishedFilter,
  waitOptions,
  type BrokerMessage,
  type InMemoryBrokerOptions,
  type MessageFilter,
  type PublishedFilter,
  type PublishedMessage,
  type QueueSnapshot,
  type WaitOptions,
} from './types.js';

/** The method that gives a driver in the place of `rabbitStream()`. */
export const STREAM_DRIVER = Symbol.for('nestjs-amqp-kit.stream-driver');

const DEFAULT_TIMEOUT_MS = 4_000;
/** The runtime lets up to two turns of the event loop pass between steps that the broker would see. */
const QUIET_TURNS = 3;

/**
 * A test double for RabbitMQ that lives in this process. It is a driver, so an app's real module, pipes, retries and
 * RPC run on it: pass it as `driver`, or let `AmqpTestingModule` swap it in. Several apps can share one.
 */
export class InMemoryBroker implements Driver {
  readonly name: string = 'in-memory';
  readonly schemes: readonly string[] = ['amqp', 'amqps'];

  readonly #host: VirtualHost;
  readonly #network: Network;
  readonly #apps = new Apps();
  readonly #realTime: boolean;
  readonly #maxPublished: number;
  /** Those of every app so far. */
  readonly #codecs: Record<string, Codec> = {};
  #bodies = new Bodies({}, DEFAULT_LIMITS.maxInboundBodyBytes);
  #record: PublishRecord;
  #nacks: { left: number; readonly matches: (message: Message) => boolean }[] = [];
  #advancing: Promise<unknown> = Promise.resolve();

  /** Throws `CONFIG_INVALID`. */
  constructor(options: InMemoryBrokerOptions = {}) {
    const given = parse(brokerOptions, options, 'Invalid InMemoryBroker options');
    this.#host = new VirtualHost(given.maxQueueBytes ?? 128 * MIB);
    this.#network = new Network(this.#host, (message, route) => this.#onPublish(message, route));
    this.#host.clock.running = this.#realTime = given.realTime ?? true;
    this.#record = new PublishRecord((this.#maxPublished = given.maxPublished ?? 10_000));
  }

  /** @internal */
  async connect(options: ConnectOptions, events: ConnectionEvents): Promise<DriverConnection> {
    return new Connection(await this.#network.dial(options, events));
  }

  /**
   * Publishes as another service would: the payload as JSON, unless it is bytes or `contentType` says otherwise. It is in
   * its queues when this returns, and `await idle()` lets the handlers run. Throws what a publish would fail with,
   * such as `NOT_FOUND` or `UNROUTABLE`.
   */
  publish(exchange: string, routingKey: string, payload: unknown, properties: MessageProperties = {}): void {
    const filled = parse(messageProperties, properties, 'Invalid message properties');
    const body = this.#bodies.encode(payload, filled);
    const message = messageFrom(exchange, routingKey, { body, properties: filled, mandatory: true }, DEFAULT_LIMITS);
    checkPublishable(this.#host, message);
    const outcome = this.#host.route(message);
    const destination = destinationOf({ exchange, routingKey });
    if (outcome === 'unroutable') throw new AmqpError('UNROUTABLE', `No queue takes a message to ${destination}`);
    if (outcome === 'rejected') throw new AmqpError('NACKED', `A full queue refused the message to ${destination}`);
  }

  /** `publish`, straight to a queue. */
  sendToQueue(queue: string, payload: unknown, properties?: MessageProperties): void {
    this.publish('', queue, payload, properties);
  }

  /**
   * What the apps have published, RPC requests included, oldest first. Left out are replies, the copies that retry,
   * park and replay a message, and what came through this broker's own `publish`.
   */
  published<T = unknown>(filter: PublishedFilter = {}): PublishedMessage<T>[] {
    const { partial, ...wanted } = parse(publishedFilter, filter, 'Invalid published() filter');
    const { all, dropped } = this.#record;
    if (dropped > 0 && !partial) {
      const problem = `The record of publishes is full, and has dropped the oldest ${dropped}`;
      const fix = 'Call clearPublished() earlier, raise maxPublished, or pass { partial: true } to read the rest';
      throw new AmqpError('BUFFER_FULL', `${problem}. ${fix}`, { retryable: false });
    }
    const matches = matcherOf(wanted);
    return all
      .filter(({ message }) => matches(message))
      .map(({ message, outcome }) => ({
        ...this.#read<T>(message),
        outcome: outcome === 'rejected' ? 'nacked' : outcome,
      }));
  }

  /** Empties the record that `published()` reads. */
  clearPublished(): void {
    this.#record = new PublishRecord(this.#maxPublished);
  }

  /** The names of all queues and streams, retry and dead queues included. */
  get queueNames(): string[] {
    return [...this.#host.queues.keys()];
  }

  /** Looks into a queue, and changes nothing. Parked messages are in `<queue>.dead`. Throws `NOT_FOUND`. */
  queue<T = unknown>(name: string): QueueSnapshot<T> {
    const queue = this.#host.queues.get(parse(text, name, 'Invalid queue name'));
    if (!queue) throw new AmqpError('NOT_FOUND', `No queue is named '${name}'; ${suggest(name, this.queueNames)}`);
    const { unacked, consumers } = queue.counts;
    return { messages: queue.entries.map((entry) => this.#read(asDelivered(entry, queue.type))), unacked, consumers };
  }

  /**
   * Resolves when nothing more happens until time passes or the test acts: no handler runs, nothing is on its way, and
   * the apps are connected. It doesn't wait for a retry's delay, a partial batch, a paused subscription's backlog or a
   * manual ack. Rejects with `TIMEOUT`, naming what is still busy.
   */
  async idle(options: WaitOptions = {}): Promise<void> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = parse(waitOptions, options, 'Invalid idle() options');
    await this.#settle(real.now() + timeoutMs, `idle() gave up after ${timeoutMs} ms`);
  }

  /**
   * Lets `ms` pass at once for retry delays, batch waits, TTLs and queue expiry. It stops at each moment at which
   * something is due until all is `idle()`, so one call runs a whole chain of retries. Timeouts of publishes and
   * requests, and the app's own timers, stay on real time.
   */
  async advance(ms: number, options: WaitOptions = {}): Promise<void> {
    const spanMs = parse(integer(0), ms, 'Invalid time for advance()');
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = parse(waitOptions, options, 'Invalid advance() options');
    const done = this.#advancing.then(() => this.#advance(spanMs, timeoutMs));
    this.#advancing = done.catch(() => undefined);
    await done;
  }

  /** Drops every connection, or those of the app with this `connectionName`. Unacked messages go back, and apps reconnect. */
  disconnect(connectionName?: string): void {
    this.#network.cut(connectionName);
  }

  /** Turns new connections away until `acceptConnections()`. With `disconnect()`, that is an outage. */
  refuseConnections(): void {
    this.#network.refusing = true;
  }

  /** Ends `refuseConnections()`. */
  acceptConnections(): void {
    this.#network.refusing = false;
  }

  /** Raises a resource alarm: connections that publish are blocked until `unblock()`, and consuming goes on. */
  block(reason = 'low on memory'): void {
    this.#network.alarm = parse(text, reason, 'Invalid reason for block()');
  }

  /** Ends `block()`. The publishes that waited go on. */
  unblock(): void {
    this.#network.alarm = undefined;
  }

  /** Nacks the apps' next `count` publishes that match `filter`. They reach no queue, and fail with `NACKED`. */
  nackNext(count = 1, filter: MessageFilter = {}): void {
    const left = parse(integer(1), count, 'Invalid count for nackNext()');
    this.#nacks.push({ left, matches: matcherOf(parse(messageFilter, filter, 'Invalid nackNext() filter')) });
  }

  /** @internal */
  [WATCH](runtime: Runtime): void {
    this.#apps.watch(runtime);
    Object.assign(this.#codecs, runtime.env.options.codecs);
    this.#bodies = new Bodies(this.#codecs, DEFAULT_LIMITS.maxInboundBodyBytes);
  }

  /** @internal */
  [STREAM_DRIVER](): Driver {
    const driver: Driver = {
      name: this.name,
      schemes: this.schemes,
      streamsOnly: true,
      connect: async (options, events) => new StreamConnection(await this.#network.dial(options, events)),
    };
    return Object.assign(driver, { [WATCH]: (runtime: Runtime) => this[WATCH](runtime) });
  }

  #onPublish(message: Message, route: () => Routed): Routed {
    const nack = this.#nacks.find(({ matches }) => matches(message));
    if (nack && --nack.left === 0) this.#nacks = this.#nacks.filter((other) => other !== nack);
    const outcome = nack ? 'rejected' : route();
    this.#record.add({ message, outcome });
    return outcome;
  }

  #read<T>(message: Message): BrokerMessage<T> {
    const { exchange, routingKey, body, properties } = new Inbound(message, DEFAULT_LIMITS.maxNesting);
    let payload: unknown = body;
    try {
      payload = this.#bodies.decode(body, properties);
    } catch {
      // A body that can't be decoded may be just what the test is about.
    }
    return { exchange, routingKey, payload: payload as T, body, headers: properties.headers ?? {}, properties };
  }

  /** The clock stands still meanwhile, or the time that handlers take would push a chain's last step past the end. */
  async #advance(spanMs: number, timeoutMs: number): Promise<void> {
    const { clock } = this.#host;
    const deadline = real.now() + timeoutMs;
    clock.running = false;
    const start = clock.now;
    const settle = () =>
      this.#settle(deadline, `advance(${spanMs}) gave up after ${timeoutMs} ms, at ${clock.now - start} ms`);
    try {
      await settle();
      while (clock.now < start + spanMs) {
        clock.jumpTo(Math.min(start + spanMs, clock.nextDueAt));
        await settle();
      }
    } finally {
      clock.running = this.#realTime;
    }
  }

  async #settle(deadline: number, failure: string): Promise<void> {
    const { agenda, clock } = this.#host;
    for (let quiet = 0; quiet < QUIET_TURNS;) {
      const before = agenda.added;
      await nextTurn();
      const moving = clock.ringDue() || !agenda.empty || agenda.added !== before;
      const work = this.#apps.work(this.#network);
      if (this.#host.questions > 0) work.push('a stream reader is taking its turn');
      quiet = moving || work.length > 0 ? 0 : quiet + 1;
      if (quiet > 0) continue;
      if (real.now() >= deadline) throw this.#timeout(failure, moving ? [...work, 'messages keep moving'] : work);
      if (!moving) await sleep(1);
    }
  }

  #timeout(failure: string, work: readonly string[]): AmqpError {
    const hints = [
      this.#network.alarm !== undefined && 'The broker is blocked until unblock()',
      this.#network.refusing && 'The broker refuses connections until acceptConnections()',
      timersAreFake() && FAKE_TIMERS_ADVICE,
    ];
    return new AmqpError('TIMEOUT', [`${failure}: ${work.join('; ')}`, ...hints.filter(Boolean)].join('. '));
  }
}

function matcherOf({ exchange, routingKey = '#' }: MessageFilter): (message: Message) => boolean {
  const matchesKey = topicMatcher(routingKey);
  return (message) => (exchange ?? message.exchange) === message.exchange && matchesKey(message.keys[0]);
}

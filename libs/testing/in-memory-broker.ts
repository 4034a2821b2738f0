import type { ConnectOptions } from '../core/connect-options.js';
import type { ConnectionEvents, Driver, DriverConnection } from '../core/driver.js';
import { AmqpError, orElse } from '../core/errors.js';
import { DEFAULT_LIMITS, MIB } from '../core/message.js';
import { integer, parse, suggest, text } from '../core/schema.js';
import { AMQP_SCHEMES } from '../core/url.js';
import type { MessageContract, OptionsArgument, PayloadInputOf } from '../nest/contract.js';
import { WATCH } from '../nest/driver-override.js';
import { Bodies, destinationOf, isContract, withLazyPayload, type Codec, type Runtime } from '../runtime/index.js';
import { Apps, FAKE_TIMERS_ADVICE } from './apps.js';
import { topicMatcher } from './broker/exchange.js';
import { encodeMessage, type Message } from './broker/message.js';
import { VirtualHost, type RoutingOutcome } from './broker/virtual-host.js';
import { InMemoryConnection } from './driver/connection.js';
import { ReceivedMessage, withDeliveryHeader } from './driver/delivery.js';
import { Network } from './driver/network.js';
import { checkPublishable } from './driver/sender.js';
import { InMemoryStreamConnection } from './driver/stream-connection.js';
import { Outboxes } from './outboxes.js';
import { byAddress, byContract, filterOf } from './outgoing.js';
import { PublishHistory } from './publish-history.js';
import { before, nextEventLoopTurn, real, sleep, timersAreFake } from './real-time.js';
import {
  brokerOptionsSchema,
  messageFilterSchema,
  publishedFilterSchema,
  waitOptionsSchema,
  type BrokerMessage,
  type InMemoryBrokerOptions,
  type MessageFilter,
  type PublishedFilter,
  type PublishedMessage,
  type QueueSnapshot,
  type TestPublishOptions,
  type WaitOptions,
} from './types.js';

/** The key of the method that returns the driver that replaces `rabbitStream()`. */
export const STREAM_DRIVER = Symbol.for('nestjs-amqp-kit.stream-driver');

const DEFAULT_TIMEOUT_MS = 4_000;
/**
 * How many turns of the event loop must pass without activity before the broker counts as idle. The runtime may let up
 * to two pass between actions that the broker can see.
 */
const IDLE_EVENT_LOOP_TURNS = 3;
const OUTBOX_WORK = 'the outbox is still sending, or its database is slow';

/**
 * A test double for RabbitMQ that runs in this process. It is a driver, so an app's real module, pipes, retries and RPC
 * run on it. Pass it as `driver`, or let `AmqpTestingModule` swap it in. Several apps can share one broker.
 */
export class InMemoryBroker implements Driver {
  readonly name: string = 'in-memory';
  readonly schemes: readonly string[] = AMQP_SCHEMES;

  readonly #vhost: VirtualHost;
  readonly #network: Network;
  readonly #apps = new Apps();
  readonly #createdAt = Date.now();
  readonly #realTime: boolean;
  readonly #maxPublished: number;
  /** The codecs of every app that has used this broker. */
  readonly #codecs: Record<string, Codec> = {};
  #bodies = new Bodies({}, DEFAULT_LIMITS.maxInboundBodyBytes);
  #history: PublishHistory;
  #nackRules: { remaining: number; readonly matches: (message: Message) => boolean }[] = [];
  readonly #captures: ((message: Message) => boolean)[] = [];
  #lastAdvance: Promise<unknown> = Promise.resolve();

  /** Throws `CONFIG_INVALID`. */
  constructor(options: InMemoryBrokerOptions = {}) {
    const parsed = parse(brokerOptionsSchema, options, 'Invalid InMemoryBroker options');
    this.#vhost = new VirtualHost(parsed.maxQueueBytes ?? 128 * MIB);
    this.#network = new Network(this.#vhost, (message, route) => this.#onPublish(message, route));
    this.#vhost.clock.running = this.#realTime = parsed.realTime ?? true;
    this.#history = new PublishHistory((this.#maxPublished = parsed.maxPublished ?? 10_000));
  }

  /** @internal */
  now(): number {
    return this.#createdAt + this.#vhost.clock.now;
  }

  /** @internal */
  async connect(options: ConnectOptions, events: ConnectionEvents): Promise<DriverConnection> {
    return new InMemoryConnection(await this.#network.connect(options, events));
  }

  /** Publishes by a contract, with `params` for its key. Throws `INVALID_MESSAGE` if a synchronous schema refuses it. */
  publish<C extends MessageContract>(
    contract: C,
    payload: PayloadInputOf<C>,
    ...properties: OptionsArgument<C, TestPublishOptions>
  ): void;
  /**
   * Publishes as another service would. The payload is sent as JSON, unless it is bytes or `contentType` says
   * otherwise. The message is in its queues when this returns; `await idle()` then lets the handlers run. Throws the
   * error that a real publish would fail with, such as `NOT_FOUND` or `UNROUTABLE`.
   */
  publish(exchange: string, routingKey: string, payload: unknown, properties?: TestPublishOptions): void;
  publish(to: string | MessageContract, second: unknown, third?: unknown, fourth?: unknown): void {
    const { exchange, routingKey, body, properties } = isContract(to)
      ? byContract(this.#bodies, to, second, third)
      : byAddress(this.#bodies, parse(text, to, 'Invalid exchange or contract'), second as string, third, fourth);
    const message = encodeMessage(exchange, routingKey, { body, properties, mandatory: true }, DEFAULT_LIMITS);
    checkPublishable(this.#vhost, message);
    const outcome = this.#vhost.route(message);
    const destination = destinationOf({ exchange, routingKey });
    if (outcome === 'unroutable') throw new AmqpError('UNROUTABLE', `No queue takes a message to ${destination}`);
    if (outcome === 'rejected') throw new AmqpError('NACKED', `A full queue refused the message to ${destination}`);
  }

  /** Like `publish()`, but straight to a queue. */
  sendToQueue(queue: string, payload: unknown, properties?: TestPublishOptions): void {
    this.publish('', queue, payload, properties);
  }

  /**
   * The messages that the apps have published, oldest first, including RPC requests. It leaves out RPC replies, the
   * copies made to retry, park or replay a message, and messages sent with this broker's own `publish()`. A delayed
   * message shows once it is due.
   */
  published<T = unknown>(filter: PublishedFilter = {}): PublishedMessage<T>[] {
    const { partial, ...criteria } = parse(publishedFilterSchema, filter, 'Invalid published() filter');
    const { all, droppedCount } = this.#history;
    if (droppedCount > 0 && !partial) {
      const problem = `The record of publishes is full, and has dropped the oldest ${droppedCount}`;
      const fix = 'Call clearPublished() earlier, raise maxPublished, or pass { partial: true } to read the rest';
      throw new AmqpError('BUFFER_FULL', `${problem}. ${fix}`, { retryable: false });
    }
    const matches = matcherOf(criteria);
    return all
      .filter(({ message }) => matches(message))
      .map(({ message, outcome }) =>
        Object.assign(this.#toBrokerMessage<T>(message), {
          outcome: outcome === 'rejected' ? 'nacked' : outcome,
        } as const),
      );
  }

  /**
   * Stands in for the service that would receive what the apps publish to `exchange`, with a key that matches
   * `routingKey`. Such a publish succeeds even if no queue is bound or nobody has declared the exchange. Returns a
   * function that reads them from `published()`.
   */
  capture<T = unknown>(exchange: string, routingKey?: string): () => PublishedMessage<T>[];
  /** The same for a contract's messages, whatever their params. */
  capture<C extends MessageContract>(contract: C): () => PublishedMessage<PayloadInputOf<C>>[];
  capture(to: string | MessageContract, routingKey?: string): () => PublishedMessage[] {
    const wanted = isContract(to) ? filterOf(to) : { exchange: to, routingKey };
    const exchange = parse(text, wanted.exchange, 'Invalid exchange or contract for capture()');
    const filter = parse(messageFilterSchema, wanted, 'Invalid capture()');
    this.#vhost.capturedExchanges.add(exchange);
    this.#captures.push(matcherOf(filter));
    return () => this.published(filter);
  }

  /** Empties the record that `published()` reads. */
  clearPublished(): void {
    this.#history = new PublishHistory(this.#maxPublished);
  }

  /** The names of all queues and streams, retry and dead queues included. */
  get queueNames(): string[] {
    return [...this.#vhost.queues.keys()];
  }

  /** Returns a snapshot of a queue without changing it. Parked messages are in `<queue>.dead`. Throws `NOT_FOUND`. */
  queue<T = unknown>(name: string): QueueSnapshot<T> {
    const queue = this.#vhost.queues.get(parse(text, name, 'Invalid queue name'));
    if (!queue) throw new AmqpError('NOT_FOUND', `No queue is named '${name}'; ${suggest(name, this.queueNames)}`);
    const { unacked, consumers } = queue.counts;
    return {
      messages: queue.entries.map((entry) => this.#toBrokerMessage(withDeliveryHeader(entry, queue.type))),
      unacked,
      consumers,
    };
  }

  /**
   * Resolves once nothing more will happen until time passes or the test acts: no handler is running, no message is in
   * transit or due in an outbox, and the apps are connected. It doesn't wait for a retry's delay, a partial batch, a paused
   * subscription's backlog or a manual ack. Rejects with `TIMEOUT`, naming what is still busy.
   */
  async idle(options: WaitOptions = {}): Promise<void> {
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = parse(waitOptionsSchema, options, 'Invalid idle() options');
    await this.#waitUntilIdle(real.now() + timeoutMs, `idle() gave up after ${timeoutMs} ms`);
  }

  /**
   * Moves the broker's clock forward by `ms`, for delayed and scheduled messages, retry delays, batch waits, a handler's
   * `timeoutMs`, rate limits, breakers, TTLs and queue expiry. Each time something falls due, it waits for `idle()` before
   * moving on, so one call runs a whole chain of retries. Publish and request timeouts, and the app's own timers, stay on
   * real time.
   */
  async advance(ms: number, options: WaitOptions = {}): Promise<void> {
    const durationMs = parse(integer(0), ms, 'Invalid time for advance()');
    const { timeoutMs = DEFAULT_TIMEOUT_MS } = parse(waitOptionsSchema, options, 'Invalid advance() options');
    const done = this.#lastAdvance.then(() => this.#advance(durationMs, timeoutMs));
    this.#lastAdvance = done.catch(() => undefined);
    await done;
  }

  /**
   * Drops every connection, or those of the app with this `connectionName`. Unacked messages are requeued, and the apps
   * reconnect.
   */
  disconnect(connectionName?: string): void {
    this.#network.disconnect(connectionName);
  }

  /** Refuses new connections until `acceptConnections()`. Together with `disconnect()`, this simulates an outage. */
  refuseConnections(): void {
    this.#network.refusing = true;
  }

  /** Ends `refuseConnections()`. */
  acceptConnections(): void {
    this.#network.refusing = false;
  }

  /** Raises a resource alarm: connections that publish are blocked until `unblock()`, while consuming continues. */
  block(reason = 'low on memory'): void {
    this.#network.alarm = parse(text, reason, 'Invalid reason for block()');
  }

  /** Ends `block()`. Publishes that were waiting continue. */
  unblock(): void {
    this.#network.alarm = undefined;
  }

  /** Nacks the apps' next `count` publishes that match `filter`. They reach no queue, and fail with `NACKED`. */
  nackNext(count = 1, filter: MessageFilter = {}): void {
    const remaining = parse(integer(1), count, 'Invalid count for nackNext()');
    this.#nackRules.push({
      remaining,
      matches: matcherOf(parse(messageFilterSchema, filter, 'Invalid nackNext() filter')),
    });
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
      connect: async (options, events) => new InMemoryStreamConnection(await this.#network.connect(options, events)),
    };
    return Object.assign(driver, { [WATCH]: (runtime: Runtime) => this[WATCH](runtime) });
  }

  #onPublish(message: Message, route: () => RoutingOutcome): RoutingOutcome {
    const nackRule = this.#nackRules.find(({ matches }) => matches(message));
    if (nackRule && --nackRule.remaining === 0) this.#nackRules = this.#nackRules.filter((other) => other !== nackRule);
    const routed = nackRule ? 'rejected' : route();
    const outcome =
      routed === 'unroutable' && this.#captures.some((matches) => matches(message)) ? 'confirmed' : routed;
    this.#history.add({ message, outcome });
    return outcome;
  }

  #toBrokerMessage<T>(message: Message): BrokerMessage<T> {
    const { exchange, routingKey, body, properties } = new ReceivedMessage(message, DEFAULT_LIMITS.maxNesting);
    // The bytes stand in for a payload that can't be decoded: the test may be about such a body.
    const decode = () => orElse(() => this.#bodies.decode(body, properties), body) as T;
    return withLazyPayload({ exchange, routingKey, body, headers: properties.headers ?? {}, properties }, decode);
  }

  /**
   * Pauses the clock while advancing. Otherwise the real time that handlers take would push the last step of a retry
   * chain past the end of `durationMs`.
   */
  async #advance(durationMs: number, timeoutMs: number): Promise<void> {
    const { clock } = this.#vhost;
    const deadline = real.now() + timeoutMs;
    clock.running = false;
    const start = clock.now;
    const gaveUp = () => `advance(${durationMs}) gave up after ${timeoutMs} ms, at ${clock.now - start} ms`;
    try {
      let outboxes = await this.#waitUntilIdle(deadline, gaveUp(), true);
      while (clock.now < start + durationMs) {
        const from = clock.now;
        clock.jumpTo(Math.min(start + durationMs, clock.nextDueAt, from + (outboxes?.nextInMs ?? Infinity)));
        // Before any timer fires, so that what its handler schedules counts from the new time.
        if (outboxes) await this.#ask(outboxes.advance(clock.now - from), deadline, gaveUp());
        clock.fireDueTimers();
        await this.#waitForApps(deadline, gaveUp(), true);
        // A query at each of many steps would use up the timeout.
        if (outboxes && !outboxes.stillEmpty) outboxes = await this.#waitUntilIdle(deadline, gaveUp(), true);
      }
    } finally {
      clock.running = this.#realTime;
    }
  }

  /** Resolves with what the apps' outboxes hold for later, if they have any. */
  async #waitUntilIdle(deadline: number, timeoutMessage: string, advancing = false): Promise<Outboxes | undefined> {
    const { scheduler } = this.#vhost;
    for (;;) {
      await this.#waitForApps(deadline, timeoutMessage, advancing);
      const { backlogs } = this.#apps;
      if (backlogs.length === 0) return undefined;
      const scheduledBefore = scheduler.scheduledCount;
      const outboxes = await this.#ask(Outboxes.look(backlogs), deadline, timeoutMessage);
      // A row that is gone may have been sent just now, and its handler may write another.
      if (!outboxes.wakeRelays() && scheduler.scheduledCount === scheduledBefore) return outboxes;
      if (real.now() >= deadline) throw this.#timeoutError(timeoutMessage, [OUTBOX_WORK]);
      await sleep(1);
    }
  }

  #ask<T>(query: Promise<T>, deadline: number, timeoutMessage: string): Promise<T> {
    return before(deadline, query, () => this.#timeoutError(timeoutMessage, [OUTBOX_WORK]));
  }

  async #waitForApps(deadline: number, timeoutMessage: string, advancing: boolean): Promise<void> {
    const { scheduler, clock } = this.#vhost;
    for (let idleTurns = 0; idleTurns < IDLE_EVENT_LOOP_TURNS;) {
      const scheduledBefore = scheduler.scheduledCount;
      await nextEventLoopTurn();
      const brokerBusy = clock.fireDueTimers() || !scheduler.isEmpty || scheduler.scheduledCount !== scheduledBefore;
      const pendingWork = this.#apps.work(this.#network, advancing);
      if (this.#vhost.pendingClientResponses > 0) pendingWork.push('a stream reader is taking its turn');
      idleTurns = brokerBusy || pendingWork.length > 0 ? 0 : idleTurns + 1;
      if (idleTurns > 0) continue;
      if (real.now() >= deadline)
        throw this.#timeoutError(timeoutMessage, brokerBusy ? [...pendingWork, 'messages keep moving'] : pendingWork);
      if (!brokerBusy) await sleep(1);
    }
  }

  #timeoutError(timeoutMessage: string, pendingWork: readonly string[]): AmqpError {
    const hints = [
      this.#network.alarm !== undefined && 'The broker is blocked until unblock()',
      this.#network.refusing && 'The broker refuses connections until acceptConnections()',
      timersAreFake() && FAKE_TIMERS_ADVICE,
    ];
    return new AmqpError(
      'TIMEOUT',
      [`${timeoutMessage}: ${pendingWork.join('; ')}`, ...hints.filter(Boolean)].join('. '),
    );
  }
}

function matcherOf({ exchange, routingKey = '#' }: MessageFilter): (message: Message) => boolean {
  const matchesKey = topicMatcher(routingKey);
  return (message) => (exchange ?? message.exchange) === message.exchange && matchesKey(message.routingKeys[0]);
}

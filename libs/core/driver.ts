/**
 * The seam between the runtime and a protocol. Setup uses promises; per message there are only synchronous calls.
 * `test/conformance` holds every driver to the rules stated here.
 *
 * Drivers never reconnect and hold no offline queue. Every promise here settles by a deadline of the driver's own,
 * and rejects only with an `AmqpError`. A connection whose broker is silent for about 15 s, outside an alarm, ends with
 * `CONNECTION_LOST`.
 */
import type { ConnectOptions } from './connect-options.js';
import type { AmqpError } from './errors.js';
import type { InboundMessage, OutboundMessage } from './message.js';
import type { OffsetStore, StreamOptions } from './stream.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from './topology.js';

/**
 * For the `driver` option: what `amqp10()` or `rabbitStream()` returns, or an `InMemoryBroker`. It speaks one protocol to
 * a broker. How it does is not public, so don't write one of your own.
 */
export interface Driver {
  /** How errors name the driver. */
  readonly name: string;
  /** The URL schemes that it serves, without the colon. */
  readonly schemes: readonly string[];
  /**
   * It reaches nothing but streams: a sender needs `SenderOptions.stream`, and can deduplicate.
   * @internal
   */
  readonly streamsOnly?: boolean;
  /**
   * From a broker that keeps a time of its own: milliseconds since 1970, in step with `Delivery.clock`.
   * @internal
   */
  now?(): number;
  /**
   * Rejects with `AUTH_FAILED`, `ACCESS_REFUSED` (the vhost), `CONFIG_INVALID`, `PROTOCOL_ERROR` or `CONNECT_FAILED`.
   * @internal
   */
  connect(options: ConnectOptions, events: ConnectionEvents): Promise<DriverConnection>;
}

export interface ConnectionEvents {
  /** The broker stopped reading from this connection for the given reason, or (`undefined`) reads again. */
  onBlocked(reason: string | undefined): void;
}

export interface Resource {
  /** Never rejects. `undefined` after a requested close, its own or its connection's. */
  readonly closed: Promise<AmqpError | undefined>;
  /** Sends what is still buffered, settlements included, and closes. Idempotent; never rejects. */
  close(): Promise<void>;
}

/** A feature that a driver lacks is a member that it leaves out; the runtime then fails with `UNSUPPORTED`. */
export interface DriverConnection extends Resource {
  /** Turns false in the same tick in which the connection ends, before any sender or receiver hears of it. */
  readonly open: boolean;
  /** Without it, queues must exist already, and there are no side queues: a message that fails for good is rejected. */
  readonly topology?: TopologyAdmin;
  /** Rejects with `NOT_FOUND` if the exchange is missing, as far as the user's permissions let the driver see. */
  openSender(options: SenderOptions): Promise<Sender>;
  openReceiver(options: ReceiverOptions): Promise<Receiver>;
  openBrowser?(queue: string): Promise<Browser>;
  /** Hands the broker a new password or token for this connection. */
  refreshCredentials?(password: string): Promise<void>;
  /** The streams that a super stream is made of; for a plain stream, its own name. */
  partitionsOf?(stream: string): Promise<readonly string[]>;
  /** Offsets that the broker keeps for named consumers. */
  readonly offsets?: OffsetStore;
  /** Whether `StreamOptions.turns` works. */
  readonly takesTurns?: boolean;
  /** The id up to which a stream, or every partition of one, has the producer's messages. 0 if there are none. */
  lastPublishingId?(stream: string, producer: string): Promise<bigint>;
  /** Drops the socket now, with no goodbye. Counts as a requested close. */
  destroy(): void;
}

/**
 * Calls may overlap, and one that fails harms no other call, sender or receiver. They reject with `TOPOLOGY_MISMATCH`,
 * `NOT_FOUND`, `ACCESS_REFUSED`, `RESOURCE_LOCKED`, `PRECONDITION_FAILED` (an argument refused) or the connection's error.
 */
export interface TopologyAdmin {
  declareExchange(exchange: ExchangeSpec): Promise<void>;
  /** Resolves with the queue's name. `onCount` learns how many messages are ready, where the broker says so. */
  declareQueue(queue: QueueSpec, onCount?: (messages: number) => void): Promise<string>;
  bind(binding: BindingSpec): Promise<void>;
  /** `undefined` if there is no such exchange. Changes nothing. `type` is missing where it can't be learnt. */
  findExchange(name: string): Promise<{ readonly type?: string } | undefined>;
  /** `undefined` if there is no such queue. Changes nothing. `messages` counts those ready for delivery. */
  findQueue(name: string): Promise<{ readonly messages: number; readonly consumers: number } | undefined>;
  deleteQueue(name: string): Promise<void>;
  /** Resolves with the number of messages removed. */
  purgeQueue(name: string): Promise<number>;
}

export interface SenderOptions {
  /** The empty string sends straight to the queue that the routing key names. */
  readonly exchange: string;
  /** With `Driver.streamsOnly`: the stream or super stream that takes all its messages, whatever their routing key. */
  readonly stream?: string;
  /** With `stream`: the name under which the broker deduplicates. Every message then needs a `publishingId`. */
  readonly producer?: string;
  /** Called when `writable` turns true again. */
  readonly onWritable: () => void;
  /** Asks for direct reply-to. Replies need no settling. */
  readonly onReply?: (reply: InboundMessage) => void;
  /** Says that the routing keys are the `replyTo` of requests, which a driver must not take for names of its user's. */
  readonly replies?: boolean;
}

export interface Sender extends Resource {
  /** Socket pressure, broker alarm and link credit together. False for good once the sender has ended. */
  readonly writable: boolean;
  /** With `onReply`: the address for a request's `replyTo`, or `undefined` if the driver has no direct reply-to. */
  readonly replyTo: string | undefined;
  /** With `producer`: the highest publishing id that the stream, or any partition of it, had when the sender opened. */
  readonly highestStoredId?: bigint;
  /**
   * Either throws with nothing written (`INVALID_MESSAGE`, or `CLOSED` once ended), or later, never from within this
   * call, reports exactly one outcome. Whatever is known to make the broker close the sender or the connection is refused
   * here. A dying sender reports `unknown` for all that is pending, in the order sent, before `closed` resolves.
   */
  send(routingKey: string, message: OutboundMessage, sink: OutcomeSink): void;
}

export type Outcome = 'confirmed' | 'unroutable' | 'rejected' | 'unknown';

export interface OutcomeSink {
  /** `cause` comes with all but `confirmed`. With `unknown` it is what ended the sender. Must not throw. */
  onOutcome(outcome: Outcome, cause?: AmqpError): void;
}

export interface ReceiverOptions {
  readonly queue: string;
  /** Unsettled deliveries never exceed it. */
  readonly prefetch: number;
  readonly exclusive?: boolean;
  readonly priority?: number;
  readonly consumerTag?: string;
  /** Set if and only if the queue is a stream. */
  readonly stream?: StreamOptions;
  /** May be called before `openReceiver` resolves. Must not throw. */
  readonly onDelivery: (delivery: Delivery) => void;
}

/**
 * When the broker cancels it (the queue was deleted, or its node went down), it ends with `NOT_FOUND`.
 * However it ends, the broker takes back what is unsettled.
 */
export interface Receiver extends Resource {
  /** No delivery arrives after this resolves; held ones can still be settled. Idempotent; never rejects. */
  stop(): Promise<void>;
  /** Resolves once the broker has read the settlements so far, or this has ended. Missing where that can't be known. */
  flush?(): Promise<void>;
}

/** `release` hands a message back untouched; `reject` lets the broker dead-letter it. */
export type Verdict = 'accept' | 'release' | 'reject';

/** The body stays valid after the callback returns. */
export interface Delivery extends InboundMessage {
  /** How often the broker handed this message out before, where it counts (quorum queues); else 0. */
  readonly deliveryCount: number;
  /** From a stream: its place there. Offsets rise, and may have gaps. Settling only makes room for more. */
  readonly offset?: bigint;
  /** From a stream, where the protocol tells: when the broker stored it, by the broker's clock. */
  readonly storedAtMs?: number;
  /** From a super stream: `ReceiverOptions.queue`. */
  readonly partition?: string;
  /** From a broker that keeps a time of its own: what the wait for a retry or a batch goes by. Default: real time. */
  readonly clock?: Clock;
  /** False, with nothing written, if it was settled before or its receiver has ended. */
  settle(verdict: Verdict): boolean;
}

export interface Clock {
  /** In milliseconds, from any starting point. */
  readonly now: number;
  /** Calls `action` after `delayMs`, unless the returned function is called first. */
  after(delayMs: number, action: () => void): () => void;
}

/** Takes a queue's messages one by one. Closing it puts the unsettled ones back, in their order. */
export interface Browser extends Resource {
  /** How many messages were ready when it began, which takes no permission but reading. Known after the first, or soon. */
  readonly backlog: number | undefined;
  /**
   * `undefined` when the queue has no more. `wanted` is how many the caller expects to ask for, this one included. Up to
   * that many, within a bound of the driver's, may be taken from the queue at once.
   */
  next(wanted?: number): Promise<Delivery | undefined>;
}

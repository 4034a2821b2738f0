/**
 * The seam between the runtime and a tracing or metrics library. All hooks are synchronous. One that throws is logged,
 * and harms no message.
 */
import type { FieldTable } from './field-value.js';

/** For the `instrumentation` option. Make one with `openTelemetry()` from `nestjs-amqp-kit/otel`. */
export interface Instrumentation {
  /** The library that it reports to. */
  readonly library: string;
  /**
   * Called for each connection, before it opens. It may never open, so this must hold on to nothing.
   * @internal
   */
  attach(connection: ConnectionInfo): Hooks;
}

export interface ConnectionInfo {
  readonly name: string;
  /** Missing when there are several URLs. */
  readonly server: { readonly host: string; readonly port: number } | undefined;
}

export interface Hooks {
  /** The connection starts. `read` gives its figures until the returned function is called. */
  watch(read: () => Readings): () => void;
  /** Only for the app's own messages. A copy keeps its original's headers, and is no operation. */
  send(message: Sending): Operation;
  /** For each call of a handler. */
  process(call: Processing): Operation;
}

export interface Operation {
  /** Headers to lay over those of the message being sent. */
  readonly headers?: Readonly<Record<string, string>>;
  /** Calls a handler within its operation. */
  run(work: () => void): void;
  /** Says which of a server's message patterns is being processed. */
  setPattern(pattern: string): void;
  /** Called once, and last. */
  end(failure: Failure | undefined): void;
}

export interface MessageInfo {
  /** Empty for a message that goes straight to the queue that `routingKey` names. */
  readonly exchange: string;
  readonly routingKey: string;
  readonly messageId: string | undefined;
  readonly correlationId: string | undefined;
  readonly headers: Readonly<FieldTable> | undefined;
}

export interface Sending extends MessageInfo {
  /** A request lasts until its last reply; the others end at the confirm. */
  readonly kind: 'send' | 'request' | 'reply';
  /** For a reply: the processing of its request. */
  readonly parent: Operation | undefined;
}

export interface Receipt extends MessageInfo {
  readonly attempt: number;
  readonly offset: bigint | undefined;
  /** This very delivery has been in the handler before. */
  readonly repeated: boolean;
}

export interface SubscriptionInfo {
  readonly handler: string;
  readonly queue: string;
  /** The queue goes with its consumer, so its name is likely to be a new one each time. */
  readonly temporary: boolean;
}

export interface Processing extends SubscriptionInfo {
  readonly batch: boolean;
  readonly messages: readonly Receipt[];
}

export interface Failure {
  /** One of few: an `AmqpError`'s code, why a message can't be taken, or an error's class. */
  readonly type: string | undefined;
  readonly message: string;
  readonly stack: string | undefined;
}

export interface SubscriptionReadings extends SubscriptionInfo {
  readonly state: string;
  readonly inFlight: number;
  readonly handled: number;
  readonly retried: number;
  readonly parked: number;
  readonly discarded: number;
}

/** The figures that extensions report. */
export type GaugeName = 'outbox.pending' | 'outbox.scheduled' | 'outbox.failed' | 'outbox.oldest_pending_age';

export interface GaugeReading {
  readonly name: GaugeName;
  readonly value: number;
}

export interface DepthReading extends Readonly<Record<'ready' | 'consumers' | 'retrying' | 'parked', number>> {
  readonly queue: string;
}

export interface Readings {
  /** Asks the broker. Never rejects. */
  readonly depths?: () => Promise<readonly DepthReading[]>;
  readonly gauges?: readonly GaugeReading[];
  readonly status: string;
  readonly reconnects: number;
  readonly buffer: Readonly<Record<'messages' | 'bytes' | 'maxMessages' | 'maxBytes', number>>;
  readonly pendingRequests: number;
  readonly subscriptions: readonly SubscriptionReadings[];
}

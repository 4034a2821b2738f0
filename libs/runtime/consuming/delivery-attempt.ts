import type { Clock, Delivery, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';
import type { IncomingMessage, Reply } from '../message/handler-call.js';
import { storedRedeliveries, type Origin, type Redeliveries } from '../message/stored-format.js';
import { AmqpContext } from '../options/context.js';
import type { Retry } from '../pipeline/extension.js';
import type { Target } from '../plan/router.js';
import { BACKGROUND_TIME } from '../support/clock.js';
import type { ConsumerSession } from './consumer-session.js';

/** For each state of an attempt, the states that may follow. */
const TRANSITIONS = {
  /** Received, and waiting for a slot, for its key's turn or for its batch to fill. */
  waiting: ['running', 'copying', 'delayed', 'replying', 'settled'],
  /** In the handler or, with manual acks, left unsettled by it. An item of a failed batch runs again, alone. */
  running: ['running', 'copying', 'delayed', 'replying', 'settled'],
  /** A copy is on its way to a retry or dead queue, or to the back of its own. If none can be made, the message waits. */
  copying: ['delayed', 'settled'],
  /** Waits in this process for its next attempt, or to be handed back. */
  delayed: ['settled'],
  /** A failed request's error is on its way to the caller. */
  replying: ['settled'],
  /** Over: the broker has been told or has taken the message back, or the next attempt has taken over. */
  settled: [],
} as const;

type State = keyof typeof TRANSITIONS;

/** What carries out the decision on an attempt. */
export interface AttemptSettler {
  /** Queues a call of the handler. */
  schedule(attempt: DeliveryAttempt): void;
  ack(attempt: DeliveryAttempt): void;
  /** Retries or gives up, as the retry policy says. `asked` is true for `context.retry()`. */
  fail(attempt: DeliveryAttempt, error: unknown, asked?: boolean): void;
  giveUp(attempt: DeliveryAttempt, error: unknown): void;
  bringBack(attempt: DeliveryAttempt, retry: Retry): void;
  requeue(attempt: DeliveryAttempt, redeliveries: Redeliveries, waits?: boolean): Promise<boolean>;
}

/** One attempt at one delivery. */
export class DeliveryAttempt implements IncomingMessage {
  readonly context: AmqpContext;
  failure: IncomingMessage['failure'];
  reply: Reply | undefined;
  callNumber = 0;
  /** Runs in a batch of its own. */
  alone: boolean;
  /** Whether a call with it is queued or under way. A handler can settle its message before it returns, or after. */
  inCall = false;
  /** Set by a retry in place during the call. Resolves after the delay with the next attempt, unless it was handed back. */
  next: Promise<DeliveryAttempt | undefined> | undefined;

  /** Set if it has come too early: what is left of its wait. */
  waitLeftMs: number | undefined;

  #state: State = 'waiting';
  #abort: AbortController | undefined;

  constructor(
    readonly delivery: Delivery,
    readonly session: ConsumerSession,
    /** Its place among its session's deliveries. */
    readonly sequence: number,
    readonly settler: AttemptSettler,
    /** `undefined` if no handler matches. The queue's default handler then settles it. */
    readonly target: Target | undefined,
    readonly exchange: string,
    readonly routingKey: string,
    /** From 1. */
    readonly number: number,
  ) {
    this.alone = number > 1;
    this.context = new AttemptContext(this);
  }

  get matched(): boolean {
    return this.target !== undefined;
  }

  get clock(): Clock {
    return this.delivery.clock ?? BACKGROUND_TIME;
  }

  get decided(): boolean {
    return this.#state !== 'waiting' && this.#state !== 'running';
  }

  get signal(): AbortSignal {
    if (this.#abort === undefined) {
      this.#abort = new AbortController();
      if (this.#state !== 'settled' || this.inCall) this.session.watch(this.#abort);
    }
    return this.#abort.signal;
  }

  /** False, with nothing changed, if `state` can't follow the current one. */
  moveTo(state: State): boolean {
    // Every message makes these two moves, which the table allows.
    const isUsual = this.#state === 'waiting' ? state === 'running' : this.#state === 'running' && state === 'settled';
    if (!isUsual && !(TRANSITIONS[this.#state] as readonly State[]).includes(state)) return false;
    this.#state = state;
    this.#unwatchIfOver();
    return true;
  }

  /** For a copy that has had this many attempts. */
  originAfter(attempts: number): Origin {
    return { exchange: this.exchange, routingKey: this.routingKey, attempts };
  }

  fail(error: unknown): void {
    this.settler.fail(this, error);
  }

  postpone(delayMs: number): void {
    if (this.decided) return;
    this.waitLeftMs = delayMs;
    this.settler.bringBack(this, { delayMs, free: true, place: 'process' });
  }

  abort(reason: AmqpError): void {
    (this.#abort ??= new AbortController()).abort(reason);
    this.session.unwatch(this.#abort);
  }

  /** The items of a failed batch run again, and need a signal that their batch's timeout hasn't aborted. */
  renewSignal(): void {
    if (this.#abort?.signal.aborted) this.#abort = undefined;
  }

  beginCall(): void {
    this.inCall = true;
    this.session.beginWork();
  }

  /** The call has finished, or won't be made. */
  endCall(): void {
    this.inCall = false;
    this.#unwatchIfOver();
    this.session.endWork();
  }

  /** Tells the broker. False if it was settled before, or if the channel is gone. */
  settle(verdict: Verdict): boolean {
    return this.moveTo('settled') && this.session.settle(this.delivery, verdict);
  }

  /** The attempt that takes the delivery over. */
  successor(number: number): DeliveryAttempt {
    this.moveTo('settled');
    const { delivery, session, sequence, settler, target, exchange, routingKey } = this;
    const next = new DeliveryAttempt(delivery, session, sequence, settler, target, exchange, routingKey, number);
    next.alone = true;
    return next;
  }

  #unwatchIfOver(): void {
    if (this.#abort && this.#state === 'settled' && !this.inCall) this.session.unwatch(this.#abort);
  }
}

/** What a handler sees of an attempt. Logging it shows the message and no internals. */
class AttemptContext extends AmqpContext {
  readonly body: Buffer;
  readonly exchange: string;
  readonly routingKey: string;
  readonly queue: string;
  readonly properties: MessageProperties;
  readonly redelivered: boolean;
  readonly attempt: number;

  readonly #source: DeliveryAttempt;
  #params: Record<string, string> | undefined;

  constructor(source: DeliveryAttempt) {
    super();
    this.#source = source;
    this.body = source.delivery.body;
    this.exchange = source.exchange;
    this.routingKey = source.routingKey;
    this.queue = source.session.queue;
    this.properties = source.delivery.properties;
    this.redelivered = source.delivery.redelivered || storedRedeliveries(source.delivery) !== undefined;
    this.attempt = source.number;
  }

  get params(): Readonly<Record<string, string>> {
    return (this.#params ??= this.#source.target?.readParams(this.routingKey) ?? {});
  }

  get headers(): FieldTable {
    return (this.properties.headers ??= {});
  }

  get offset(): bigint | undefined {
    return this.#source.session.stream && this.#source.delivery.offset;
  }

  get signal(): AbortSignal {
    return this.#source.signal;
  }

  ack(): void {
    this.#source.settler.ack(this.#source);
  }

  retry(error: unknown = 'The handler asked for a retry'): void {
    this.#source.settler.fail(this.#source, error, true);
  }

  deadLetter(error: unknown = 'The handler gave the message up'): void {
    this.#source.settler.giveUp(this.#source, error);
  }
}

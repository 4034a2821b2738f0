import { hasCode, messageOf, wrapError, type AmqpError } from '../../core/errors.js';
import { fieldsOf } from '../events/logging.js';
import { eventOf } from '../events/public-events.js';
import { describeWithCauses } from '../message/causes.js';
import type { Emit, IncomingMessage, Reply } from '../message/handler-call.js';
import type { ReplyContent } from '../message/message-factory.js';
import type { Done } from '../message/outgoing-message.js';
import { causeOf } from '../message/unprocessable.js';
import type { AmqpContext } from '../options/context.js';
import type { Log } from '../support/log.js';
import { Monitor } from '../support/monitor.js';
import { RPC_HEADER } from './headers.js';
import { isUnhandled } from './unhandled.js';

/** The server's side of one wire format. */
export interface ReplyFormat {
  /** Whether the caller gets every value of an Observable, and not only its last. */
  takesStream(request: AmqpContext): boolean;
  /** One value of a stream. */
  value(value: unknown): ReplyContent;
  /** The last reply, which holds the handler's result. After a stream there is none. */
  result(result: unknown): ReplyContent;
  /** If a format has this, it ends a stream in place of `result`, and the caller can tell whether a value was lost. */
  count?(values: number): ReplyContent;
  /** What the caller may learn of an error. For `undefined`, an error that says nothing. */
  error(error: unknown): ReplyContent;
  /** Whether the error is meant for the caller, and so isn't logged. */
  isExpected(error: unknown): boolean;
  /** A value of the stream didn't get to the broker. Without this, the stream ends at its next value. */
  onValueLost?(error: AmqpError): void;
}

/** Sends one reply, and calls `done` once the broker has it. `last` is false for a value of a stream. */
export type SendReply = (request: IncomingMessage, content: ReplyContent, last: boolean, done: Done) => void;

/** Sends the replies to one request: a result, or a stream of values and its end, or an error. */
export class ReplyWriter implements Reply {
  readonly emit: Emit | undefined;

  #sent = 0;
  #unconfirmed = 0;
  #progress: Monitor | undefined;
  /** Why a value of the stream didn't get to the broker. No value may follow it. */
  #failure: AmqpError | undefined;
  #ended = false;

  constructor(
    private readonly name: string,
    private readonly request: IncomingMessage,
    private readonly format: ReplyFormat,
    readonly acks: boolean,
    private readonly send: SendReply,
    private readonly log: Log,
  ) {
    const { context } = request;
    if (context.properties.replyTo && format.takesStream(context)) this.emit = (value) => this.#sendValue(value);
  }

  finish(result: unknown): Promise<void> {
    if (this.#ended || !this.request.context.properties.replyTo) return Promise.resolve();
    return this.emit ? this.#endStream(this.emit, result) : this.#sendLast('result', result);
  }

  async fail(error: unknown): Promise<void> {
    const { name, format } = this;
    const { routingKey, properties } = this.request.context;
    if (!properties.replyTo || !format.isExpected(error)) {
      const problem = `${name} failed on a request with key '${routingKey}': ${describeWithCauses(causeOf(error))}`;
      const fields = fieldsOf(eventOf('discarded', { name }, this.request, error));
      this.log.error(`${name}'s failures`, problem, isUnhandled(error) ? undefined : causeOf(error), fields);
    }
    if (this.#ended || !properties.replyTo) return;
    try {
      await this.#sendLast('error', error);
    } catch (problem) {
      this.log.error(`${name}'s failures`, `${name} threw an error that can't be sent: ${messageOf(problem)}`);
      await this.#sendLast('error', undefined).catch((last: unknown) => this.#logUnsent(last));
    }
  }

  async #endStream(emit: Emit, result: unknown): Promise<void> {
    const isCounted = this.format.count !== undefined;
    if (isCounted && result !== undefined) emit(result);
    // With no count at its end, a caller would take a stream with a lost value for a whole one.
    if (!isCounted && this.#unconfirmed > 0)
      await (this.#progress = new Monitor()).until(() => this.#unconfirmed === 0);
    if (this.#failure) throw this.#failure;
    await this.#sendLast('result', result, this.format.count?.(this.#sent));
  }

  #sendValue(value: unknown): void {
    if (this.#failure === undefined && !this.#ended) {
      const content = this.format.value(value);
      const headers = { ...content.headers, [RPC_HEADER.stream]: this.#sent++ };
      this.#unconfirmed++;
      this.send(this.request, { ...content, headers }, false, (error) => {
        if (error) this.#onValueLost(error);
        this.#unconfirmed--;
        this.#progress?.notify();
      });
    }
    if (this.#failure) throw this.#failure;
  }

  #onValueLost(error: AmqpError): void {
    this.#failure ??= this.#explain(error);
    this.format.onValueLost?.(this.#failure);
  }

  /** Rejects if the reply itself may be at fault, so that an error can be sent in its place. */
  #sendLast(kind: 'result' | 'error', value: unknown, count?: ReplyContent): Promise<void> {
    return new Promise((resolve, reject) => {
      const content = count ?? this.format[kind](value);
      this.#ended = true;
      this.send(this.request, content, true, (error) => {
        this.#ended = error?.code !== 'INVALID_MESSAGE' && error?.code !== 'NACKED';
        if (error && !this.#ended) return reject(error);
        // Running the request again wouldn't help: its caller times out and decides.
        if (error) this.#logUnsent(this.#explain(error));
        resolve();
      });
    });
  }

  /** A publish's advice, to declare what is missing, doesn't fit an address that the caller chose. */
  #explain(error: AmqpError): AmqpError {
    if (!hasCode(error, 'UNROUTABLE', 'NOT_FOUND')) return error;
    const { replyTo } = this.request.context.properties;
    return wrapError(error.code, `the request's replyTo, '${replyTo}', leads to no queue`, error);
  }

  #logUnsent(error: unknown): void {
    this.log.error(`${this.name}'s replies`, `${this.name} couldn't reply: ${messageOf(error)}`);
  }
}

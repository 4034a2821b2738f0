import { HttpException } from '@nestjs/common';
import { RpcException, type MessageHandler, type Serializer } from '@nestjs/microservices';
import { isObservable } from 'rxjs';
import { JobContext, Unprocessable, type AmqpContext, type HandlerSource, type Runtime } from '../../runtime/index.js';
import { settle } from '../discovery/results.js';
import { WANTS_RAW_ERRORS } from '../internals/rpc-errors.js';
import { AmqpServerContext, ChannelShim, RmqMessage } from './context.js';
import { EnvelopeReplies, INTERNAL_ERROR } from './envelope-format.js';
import type { Inbound, InboundReader } from './inbound.js';

/** Callers match on these words, which are the built-in transport's. */
const NO_HANDLER = 'There is no matching message handler defined in the remote service.';
const GUARD_REFUSAL = 'Forbidden resource';

/** Runs `work` inside Nest's processing hooks, which tracing uses. */
export type WithHooks = (context: AmqpServerContext, work: () => Promise<void>) => Promise<void>;

/** Takes each of a server's messages to its handler. An event that fails is thrown to the runtime; a request never is. */
export class ServerDispatcher {
  readonly #channel = new ChannelShim();
  readonly #replies: EnvelopeReplies;
  /** The patterns whose handlers have returned without an ack, and were warned of once. */
  readonly #warned = new WeakSet<MessageHandler>();
  #deliveries = 0;

  constructor(
    private readonly name: string,
    private readonly runtime: Runtime,
    private readonly reader: InboundReader,
    private readonly withHooks: WithHooks,
    private readonly manualAck: boolean,
    serializer: Serializer | undefined,
  ) {
    this.#replies = new EnvelopeReplies(name, runtime, serializer);
  }

  async handle(amqp: AmqpContext): Promise<void> {
    const message = new RmqMessage(amqp, ++this.#deliveries);
    const { replyTo } = amqp.properties;
    const observation = JobContext.observationOf(amqp);
    let inbound: Inbound;
    try {
      const read = this.reader.read(amqp, message.properties);
      inbound = read instanceof Promise ? await read : read;
    } catch (error) {
      observation?.fail(error);
      if (replyTo)
        await this.#replies.finish(amqp, {
          err: { status: 'error', message: (error as Error).message },
          isDisposed: true,
        });
      throw error;
    }

    const { handler, pattern, data, id, enveloped } = inbound;
    observation?.setPattern(pattern);
    const isRequest = Boolean(replyTo) && (enveloped ? id !== undefined : handler?.isEventHandler === false);
    if (handler === undefined) {
      const unmatched = new Unprocessable('unmatched', `No handler has the pattern '${pattern}'`);
      if (!isRequest) throw unmatched;
      observation?.fail(unmatched);
      await this.#replies.finish(amqp, { id, status: 'error', err: NO_HANDLER });
      return amqp.ack();
    }

    const context = new AmqpServerContext(amqp, message, this.#channel, pattern);
    if (!isRequest) return this.withHooks(context, () => this.#runEvent(handler, data, context, message));
    await this.withHooks(context, () =>
      enveloped ? this.#answer(handler, data, context) : this.#answerBare(handler, data, context),
    );
    // Also with manual acks: a request that has its reply is done.
    amqp.ack();
  }

  async #runEvent(
    handler: MessageHandler,
    data: unknown,
    context: AmqpServerContext,
    message: RmqMessage,
  ): Promise<void> {
    context[WANTS_RAW_ERRORS] = true;
    if (this.manualAck) this.#channel.track(message);
    try {
      const result: unknown = await handler(data, context);
      if (isObservable(result)) await settle(result, context.getAmqpContext());
    } catch (error) {
      this.#channel.forget(message);
      throw judged(error);
    }
    if (!this.manualAck || !this.#channel.holds(message) || this.#warned.has(handler)) return;
    this.#warned.add(handler);
    const problem = `The handler of '${context.getPattern()}' returned without settling its message, and noAck: false leaves that to it`;
    this.runtime.env.log.warn(
      `${this.name}'s acks`,
      `${problem}. If it never does, the queue stalls once the prefetch is used up`,
    );
  }

  async #answer(handler: MessageHandler, data: unknown, context: AmqpServerContext): Promise<void> {
    const amqp = context.getAmqpContext();
    let result: unknown;
    try {
      result = await handler(data, context);
    } catch (error) {
      // Nest turns a handler's errors into an Observable; this one came from an exception filter.
      this.runtime.env.log.error(`${this.name}'s failures`, `${this.name} failed on '${context.getPattern()}'`, error);
      return this.#replies.finish(amqp, { err: INTERNAL_ERROR, isDisposed: true });
    }
    await this.#replies.answer(amqp, result);
  }

  /** A caller without the envelope gets what `@AmqpRpc` would send: a bare body, and errors in headers. */
  async #answerBare(handler: MessageHandler, data: unknown, context: AmqpServerContext): Promise<void> {
    const amqp = context.getAmqpContext();
    const source: HandlerSource = {
      name: this.name,
      options: {},
      method: handler,
      invoke: (payload, _, emit) => settle(handler(payload, context), amqp, emit),
    };
    // What Nest's filters let out is meant for the caller; a real error has slipped past them.
    const { invoke, answerFailure } = this.runtime.responder.wrap(source, (error) =>
      typeof (error as Error | undefined)?.stack === 'string' ? undefined : error,
    );
    try {
      await invoke(data, amqp);
    } catch (error) {
      await answerFailure?.(amqp, error);
    }
  }
}

/** Here a pipe's or guard's error can't be told from the handler's, so it goes by what Nest's own throw. */
function judged(error: unknown): unknown {
  const status = error instanceof HttpException ? error.getStatus() : undefined;
  if (status === 400 || status === 422) return new Unprocessable('invalid', error);
  const isRefusal =
    status === 401 || status === 403 || (error instanceof RpcException && error.getError() === GUARD_REFUSAL);
  return isRefusal ? new Unprocessable('refused', error) : error;
}

import { asAmqpError, messageOf, type AmqpError } from '../../core/errors.js';
import type { MessageProperties } from '../../core/message.js';
import { JobContext } from '../consuming/delivery-attempt.js';
import type { MessageFactory } from '../message/message-factory.js';
import { causeOf, describeError, Unprocessable } from '../message/unprocessable.js';
import type { AmqpContext } from '../options/context.js';
import type { Environment } from '../pipeline/environment.js';
import type { HandlerSource, Invoke } from '../plan/plan.js';
import { isThenable } from '../support/promises.js';
import { RPC_HEADER } from './headers.js';
import type { Replier } from './rpc-server.js';

/** What a caller may learn of an error; `undefined` if it is the server's own business. */
export type Disclose = (error: unknown) => unknown;

const GENERIC_ERROR = { message: 'Internal server error' };
const MAX_SUMMARY_LENGTH = 500;

/** Turns a handler into one that answers requests. Whatever happens, a request is answered at most once and then acked. */
export class Responder {
  constructor(
    private readonly replier: Replier,
    private readonly composer: MessageFactory,
    private readonly env: Environment,
  ) {}

  wrap(source: HandlerSource, disclose: Disclose): HandlerSource {
    const { name, invoke } = source;
    return {
      ...source,
      invoke: (payload, context) => this.#serve(name, invoke, payload, context as AmqpContext),
      answerFailure: (context, error) => this.#answerFailure(name, context, error, disclose),
    };
  }

  #serve(name: string, invoke: Invoke, payload: unknown, request: AmqpContext): unknown {
    const { replyTo, headers } = request.properties;
    if (!replyTo) return invoke(payload, request);
    if (headers?.[RPC_HEADER.stream]) return this.#serveStream(name, invoke, payload, request);
    const reply = (value: unknown) => this.#reply(request, value).then((error) => this.#noteUnsent(name, error));
    const result = invoke(payload, request);
    return isThenable(result) ? result.then(reply) : reply(result);
  }

  async #serveStream(name: string, invoke: Invoke, payload: unknown, request: AmqpContext): Promise<void> {
    let count = 0;
    let failure: AmqpError | undefined;
    // Throwing from here ends the handler's stream.
    const emit = (value: unknown): void => {
      if (failure) throw failure;
      void this.#reply(request, value, count).then((error) => (failure ??= error));
      count++;
    };
    const only = await invoke(payload, request, emit);
    if (only !== undefined) emit(only);
    if (failure) throw failure;
    this.#noteUnsent(name, await this.replier.send(request, '', { headers: { [RPC_HEADER.end]: count } }, true));
  }

  /** Throws if `value` can't be encoded. `place` is for a stream's values. No value is an empty body with no content type. */
  #reply(request: AmqpContext, value: unknown, place?: number): Promise<AmqpError | undefined> {
    const { queue, exchange, routingKey } = request;
    const properties: MessageProperties = place === undefined ? {} : { headers: { [RPC_HEADER.stream]: place } };
    const transformer = this.env.transformers.forDelivery(queue, exchange);
    const body = value === undefined ? '' : this.composer.bodyOf(exchange, routingKey, value, properties, transformer);
    return this.replier.send(request, body, properties, place === undefined);
  }

  async #answerFailure(name: string, request: AmqpContext, error: unknown, disclose: Disclose): Promise<void> {
    JobContext.observationOf(request)?.fail(error);
    const cause = causeOf(error);
    const isOurs = error instanceof Unprocessable && error.reason !== 'invalid' && error.reason !== 'refused';
    const content = isOurs ? { message: error.message } : disclose(cause);
    const { replyTo } = request.properties;
    if (content === undefined || isOurs || !replyTo) {
      const problem = `${name} failed on a request with key '${request.routingKey}': ${describeError(cause)}`;
      this.env.log.error(`${name}'s failures`, problem, isOurs ? undefined : cause);
    }
    if (!replyTo) return;

    const answer = async (shown: unknown) => {
      const properties = { headers: { [RPC_HEADER.error]: summaryOf(shown) } };
      return this.replier.send(
        request,
        this.composer.bodyOf('', replyTo, shown, properties, undefined),
        properties,
        true,
      );
    };
    let unsent: AmqpError | undefined;
    try {
      unsent = await answer(content ?? GENERIC_ERROR);
    } catch (encoding) {
      this.env.log.error(`${name}'s failures`, `${name} threw an error that can't be sent: ${messageOf(encoding)}`);
      unsent = await answer(GENERIC_ERROR).catch((error: unknown) => asAmqpError(error, 'INVALID_MESSAGE'));
    }
    this.#noteUnsent(name, unsent);
  }

  /** Running the request again wouldn't help: its caller times out and decides. */
  #noteUnsent(name: string, error: AmqpError | undefined): void {
    if (error) this.env.log.error(`${name}'s replies`, `${name} couldn't reply: ${error.message}`);
  }
}

function summaryOf(content: unknown): string {
  const { message } = (content ?? {}) as { message?: unknown };
  const summary = Array.isArray(message) ? message.map(messageOf).join('; ') : messageOf(content);
  return summary.slice(0, MAX_SUMMARY_LENGTH);
}

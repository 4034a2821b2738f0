import { AmqpError, messageOf } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import { DEFAULT_TIMEOUT_MS, type MessageFactory } from '../message/message-factory.js';
import { transform, type Transformer } from '../message/transformers.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { Environment } from '../pipeline/environment.js';
import { uncomposable } from '../publishing/failures.js';
import { outOfPlace, RPC_HEADER } from './headers.js';
import type { Call, CallListener, Calls } from './rpc-client.js';

/** The properties that a call sets itself. */
const OWN_OPTIONS = ['correlationId', 'replyTo', 'expiration', 'mandatory'] as const;
const STREAM_OPTIONS = ['producer', 'publishingId', 'partitionKey'] as const;

/** A request isn't persistent unless `persistent` says so: its caller wouldn't outlive a broker's restart. */
export type RequestOptions = Omit<PublishOptions, (typeof OWN_OPTIONS | typeof STREAM_OPTIONS)[number]>;

/** Hears any number of values (one, unless it asked for a stream) and then the end, or an error. */
export interface ReplyObserver {
  next(value: unknown): void;
  complete(): void;
  error(error: AmqpError): void;
}

/** Reads the replies of one call in our own RPC convention. */
class Replies implements CallListener {
  #received = 0;

  constructor(
    private readonly env: Environment,
    private readonly transformer: Transformer | undefined,
    private readonly stream: boolean,
    private readonly observer: ReplyObserver,
  ) {}

  onReply(reply: InboundMessage, call: Call): void {
    const { headers } = reply.properties;
    if (headers?.[RPC_HEADER.error] !== undefined) return call.fail(this.#remoteError(reply, call));
    if (this.stream) {
      const broken = outOfPlace(headers, this.#received, call.message.destination);
      if (broken) return call.fail(broken);
      if (headers?.[RPC_HEADER.end] !== undefined) return void (call.end() && this.observer.complete());
    }
    let value: unknown;
    try {
      value = this.#decode(reply, call);
    } catch (error) {
      return call.failOnUnreadable(error);
    }
    this.#received++;
    if (!this.stream) call.end();
    this.observer.next(value);
    if (!this.stream) this.observer.complete();
  }

  onFailure(error: AmqpError): void {
    this.observer.error(error);
  }

  #decode({ body, properties, defect }: InboundMessage, { request: { exchange, routingKey } }: Call): unknown {
    if (defect) throw defect;
    if (body.length === 0 && properties.contentType === undefined) return undefined;
    const value = this.env.bodies.decode(body, properties);
    if (this.transformer === undefined) return value;
    return transform(this.transformer, 'inbound', value, {
      exchange,
      routingKey,
      properties,
      headers: properties.headers ?? {},
    });
  }

  #remoteError({ body, properties }: InboundMessage, call: Call): AmqpError {
    const summary = messageOf(properties.headers?.[RPC_HEADER.error]);
    let remote: unknown = summary;
    try {
      if (body.length > 0) remote = this.env.bodies.decode(body, properties);
    } catch {
      // The header says enough.
    }
    return new AmqpError('RPC_REMOTE', `The request to ${call.message.destination} failed: ${summary}`, { remote });
  }
}

/** Makes requests. */
export class Caller {
  constructor(
    private readonly calls: Calls,
    private readonly composer: MessageFactory,
    private readonly env: Environment,
  ) {}

  /** Never throws. Returns the call, to end it early, unless it failed at once. */
  request(
    exchange: string,
    routingKey: string,
    payload: unknown,
    given: RequestOptions | undefined,
    stream: boolean,
    observer: ReplyObserver,
  ): Call | undefined {
    try {
      const options = this.composer.optionsFor(exchange, routingKey, given);
      const own = given && OWN_OPTIONS.find((name) => (given as PublishOptions)[name] !== undefined);
      if (own) throw new AmqpError('INVALID_MESSAGE', `a request sets its own ${own}`);
      const foreign = given && STREAM_OPTIONS.find((name) => options[name] !== undefined);
      if (foreign) throw new AmqpError('UNSUPPORTED', `${foreign} is for streams, not for requests`);
      const properties = this.composer.propertiesOf(options, false);
      if (stream) (properties.headers ??= {})[RPC_HEADER.stream] = true;
      else if (properties.headers) properties.headers[RPC_HEADER.stream] = undefined;
      const transformer = this.env.transformers.forPublish(exchange, routingKey);
      const body = this.composer.bodyOf(exchange, routingKey, payload, properties, transformer);
      const { timeoutMs = DEFAULT_TIMEOUT_MS, signal } = options;
      const replies = new Replies(this.env, transformer, stream, observer);
      return this.calls.start(
        { id: this.calls.newId(), exchange, routingKey, body, properties, timeoutMs, signal },
        replies,
      );
    } catch (error) {
      const refusal = uncomposable(exchange, routingKey, error);
      this.env.observer?.refuse('request', exchange, routingKey, refusal);
      observer.error(refusal);
      return undefined;
    }
  }
}

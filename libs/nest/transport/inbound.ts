import { isUtf8 } from 'node:buffer';
import type { Deserializer, MessageHandler } from '@nestjs/microservices';
import { isThenable, mayBeCompressed, Unprocessable, type AmqpContext, type Bodies } from '../../runtime/index.js';
import type { Patterns } from './patterns.js';

/** A message as the server understands it. */
export interface Inbound {
  readonly pattern: string;
  readonly data: unknown;
  /** Set on a request in Nest's envelope. */
  readonly id: unknown;
  /** False for a bare body from another language. */
  readonly enveloped: boolean;
  readonly handler: MessageHandler | undefined;
}

interface Envelope {
  pattern?: unknown;
  data?: unknown;
  id?: unknown;
}

/** What Nest hands a deserializer: JSON if the body parses, else its text. */
export function parseLeniently(
  { body, properties }: Pick<AmqpContext, 'body' | 'properties'>,
  bodies: Bodies,
): unknown {
  // A record can name any content encoding, and Nest sends it as text all the same.
  const text = (mayBeCompressed(properties) && !isUtf8(body) ? bodies.decompress(body, properties) : body).toString();
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Reads Nest's envelope, or takes a bare body by its routing key. */
export class InboundReader {
  constructor(
    private readonly patterns: Patterns,
    private readonly bodies: Bodies,
    private readonly deserializer: Deserializer | undefined,
    /** Whether only a handler's pattern can have brought a message from this exchange. */
    private readonly routedByPattern: (context: AmqpContext) => boolean,
  ) {}

  /** Throws `Unprocessable`. */
  read(context: AmqpContext, properties: Record<string, unknown>): Inbound | Promise<Inbound> {
    const undecodable = (error: unknown): never => {
      throw new Unprocessable('undecodable', error);
    };
    let value: unknown;
    try {
      this.bodies.checkSize(context.body);
      value = this.deserializer
        ? this.deserializer.deserialize(parseLeniently(context, this.bodies), properties)
        : this.#decode(context);
    } catch (error) {
      undecodable(error);
    }
    if (!this.deserializer || !isThenable(value)) return this.#interpret(value, context);
    return Promise.resolve(value).then((packet) => this.#interpret(packet, context), undecodable);
  }

  /** A record can give an envelope any content type; it is JSON all the same. */
  #decode({ body, properties }: AmqpContext): unknown {
    const looksEnveloped =
      properties.contentType !== 'application/json' && body.toString('latin1', 0, 11) === '{"pattern":';
    return this.bodies.decode(body, looksEnveloped ? {} : properties);
  }

  #interpret(value: unknown, context: AmqpContext): Inbound {
    const { routingKey } = context;
    const { pattern, data, id } = (value ?? {}) as Envelope;
    const byKey = () => this.patterns.find(routingKey);
    const payload = this.deserializer ? data : value;
    const bare = () => ({ pattern: routingKey, data: payload, id: undefined, enveloped: false, handler: byKey() });
    if (pattern === undefined || pattern === null) return bare();

    const text = typeof pattern === 'string' ? pattern : JSON.stringify(pattern);
    const handler = this.patterns.find(text);
    // A record without data makes an event that has nothing but its pattern.
    const isEmptyEvent = () =>
      handler !== undefined && Object.keys(value as Envelope).length === 1 && (text === routingKey || !byKey());
    if (data === undefined && id === undefined && !this.deserializer && !isEmptyEvent()) return bare();
    // A device's payload may have fields called `pattern` and `data` of its own.
    if (handler === undefined && context.exchange !== '' && byKey()) return bare();
    if (handler !== undefined && text !== routingKey && this.routedByPattern(context) && handler !== byKey()) {
      // The broker's permissions go by the routing key, so the body must not pick another handler.
      throw new Unprocessable('refused', `Its pattern names another handler than its routing key does`);
    }
    return { pattern: text, data, id, enveloped: true, handler };
  }
}

import { isUtf8 } from 'node:buffer';
import type { Deserializer, MessageHandler } from '@nestjs/microservices';
import type { MessageProperties } from '../../core/message.js';
import {
  hasNoPayload,
  isThenable,
  mayBeCompressed,
  Unprocessable,
  type AmqpContext,
  type Bodies,
} from '../../runtime/index.js';
import type { Patterns } from './patterns.js';

const JSON_TYPE = 'application/json';
/** Decodes as JSON if the body parses, and else gives its bytes. */
const UNLABELLED: MessageProperties = {};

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

/** Reads Nest's envelope. A bare body goes by its routing key, or else to the handler that has no pattern. */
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
    const { deserializer } = this;
    if (deserializer === undefined) return this.#readBody(context);
    const packet: unknown = decoding(() => {
      this.bodies.checkSize(context.body);
      return deserializer.deserialize(parseLeniently(context, this.bodies), properties) as unknown;
    });
    const interpret = (read: unknown): Inbound => {
      const { data, id } = (read ?? {}) as Envelope;
      return this.#byPattern(read, context) ?? this.#byKey(data, context) ?? this.#toFallback(data, id, context);
    };
    return isThenable(packet) ? Promise.resolve(packet).then(interpret, undecodable) : interpret(packet);
  }

  /** Nest reads every body as JSON, whatever its content type and encoding say. Only a bare body goes by those. */
  #readBody(context: AmqpContext): Inbound {
    const { body, properties } = context;
    const decode = (labels: MessageProperties) => decoding(() => this.bodies.decode(body, labels));
    const { contentType = JSON_TYPE, contentEncoding } = properties;
    const isPlainJson = contentType === JSON_TYPE && contentEncoding === undefined;
    const json = hasNoPayload(context) ? undefined : decode(isPlainJson ? properties : UNLABELLED);
    const enveloped = this.#byPattern(json, context);
    if (enveloped) return enveloped;

    const isJson = !Buffer.isBuffer(json);
    const isForFallback = isJson && this.patterns.fallback && !this.patterns.find(context.routingKey);
    const value = isPlainJson || isForFallback ? json : decode(properties);
    const found = (value === json ? undefined : this.#byPattern(value, context)) ?? this.#byKey(value, context);
    if (found) return found;
    // Nest takes anything with `data` for an envelope, and gives text for what isn't JSON.
    const { data, id } = (value ?? {}) as Envelope;
    if (data !== undefined) return this.#toFallback(data, id, context);
    return this.#toFallback(Buffer.isBuffer(value) && isUtf8(value) ? value.toString() : value, undefined, context);
  }

  /** `undefined` if `value` is no envelope. */
  #byPattern(value: unknown, context: AmqpContext): Inbound | undefined {
    const { routingKey } = context;
    const { pattern, data, id } = (value ?? {}) as Envelope;
    if (pattern === undefined || pattern === null) return undefined;

    const text = typeof pattern === 'string' ? pattern : decoding(() => JSON.stringify(pattern));
    const handler = this.patterns.find(text);
    const byKey = () => this.patterns.find(routingKey);
    // A record without data makes an event that has nothing but its pattern.
    const isEmptyEvent = () =>
      handler !== undefined && (!byKey() || (text === routingKey && Object.keys(value as Envelope).length === 1));
    if (data === undefined && id === undefined && !this.deserializer && !isEmptyEvent()) return undefined;
    // A device's payload may have fields called `pattern` and `data` of its own.
    if (handler === undefined && context.exchange !== '' && byKey()) return undefined;
    if (handler !== undefined && text !== routingKey && this.routedByPattern(context) && handler !== byKey()) {
      // The broker's permissions go by the routing key, so the body must not pick another handler.
      throw new Unprocessable('refused', `Its pattern names another handler than its routing key does`);
    }
    return { pattern: text, data, id, enveloped: true, handler };
  }

  /** `undefined` if the message is for the handler without a pattern. */
  #byKey(data: unknown, { routingKey }: AmqpContext): Inbound | undefined {
    const handler = this.patterns.find(routingKey);
    if (handler === undefined && this.patterns.fallback) return undefined;
    return { pattern: routingKey, data, id: undefined, enveloped: false, handler };
  }

  #toFallback(data: unknown, id: unknown, { routingKey }: AmqpContext): Inbound {
    return { pattern: routingKey, data, id, enveloped: id !== undefined, handler: this.patterns.fallback };
  }
}

function decoding<T>(work: () => T): T {
  try {
    return work();
  } catch (error) {
    return undecodable(error);
  }
}

function undecodable(error: unknown): never {
  throw new Unprocessable('undecodable', error);
}

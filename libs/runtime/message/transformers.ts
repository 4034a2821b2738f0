import { AmqpError, messageOf } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';
import { refuse } from '../../core/schema.js';
import { synchronous } from '../support/promises.js';

/** The message that a payload belongs to. On the way out, a transformer may change its properties and headers. */
export interface MessageInfo {
  readonly exchange: string;
  readonly routingKey: string;
  readonly properties: MessageProperties;
  readonly headers: FieldTable;
}

/**
 * Changes payloads after decoding and before encoding, synchronously. One with a `queue` or an `exchange` serves that
 * destination and replaces the default one, which has neither.
 */
export interface Transformer {
  /** Serves this queue. */
  queue?: string;
  /** Serves this exchange. */
  exchange?: string;
  /** Returns the payload that the handler gets. */
  inbound?(payload: unknown, message: MessageInfo): unknown;
  /** Returns the payload that is encoded. */
  outbound?(payload: unknown, message: MessageInfo): unknown;
}

export class Transformers {
  readonly #byQueue = new Map<string, Transformer>();
  readonly #byExchange = new Map<string, Transformer>();
  readonly #default: Transformer | undefined;

  constructor(transformers: readonly Transformer[] = []) {
    const problems: string[] = [];
    const unbound = new Map<string, Transformer>();
    transformers.forEach((transformer, index) => {
      const { queue, exchange } = transformer;
      const group = queue ? this.#byQueue : exchange ? this.#byExchange : unbound;
      const destination = queue ?? exchange ?? '';
      if (queue && exchange) problems.push(`transformers[${index}] must name a queue or an exchange, not both`);
      if (group.has(destination)) problems.push(`transformers[${index}] has the same destination as an earlier one`);
      group.set(destination, transformer);
    });
    refuse('Invalid AMQP options', problems);
    this.#default = unbound.get('');
  }

  forPublish(exchange: string, routingKey: string): Transformer | undefined {
    return (exchange === '' ? this.#byQueue.get(routingKey) : this.#byExchange.get(exchange)) ?? this.#default;
  }

  forDelivery(queue: string, exchange: string): Transformer | undefined {
    return this.#byQueue.get(queue) ?? this.#byExchange.get(exchange) ?? this.#default;
  }
}

/** Throws `INVALID_MESSAGE`. */
export function transform(
  transformer: Transformer,
  way: 'inbound' | 'outbound',
  payload: unknown,
  message: MessageInfo,
): unknown {
  if (transformer[way] === undefined) return payload;
  try {
    return synchronous(transformer[way](payload, message), 'a transformer');
  } catch (error) {
    throw new AmqpError('INVALID_MESSAGE', `The ${way} transformer failed: ${messageOf(error)}`, { cause: error });
  }
}

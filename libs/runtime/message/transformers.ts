import { AmqpError, messageOf } from '../../core/errors.js';
import { refuse } from '../../core/schema.js';
import type { MessageInfo, Transformer } from '../options/body-options.js';
import { synchronous } from '../support/promises.js';

/** Finds the transformer for a message. */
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

import type { TopologyAdmin } from '../../core/driver.js';
import { AmqpError, hasCode, onCode } from '../../core/errors.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../core/topology.js';
import { describeExchange, exchangeTypeIn } from '../../wire/rabbitmq.js';
import type { Args, Reply, Request } from '../codec/method-table.js';
import { LAVINMQ_MISMATCH } from '../protocol/replies.js';
import type { Session } from '../protocol/session.js';
import { SpareChannels } from './spare-channels.js';

export class Amqp091Topology implements TopologyAdmin {
  readonly #channels: SpareChannels;

  constructor(session: Session) {
    this.#channels = new SpareChannels(session);
  }

  async declareExchange({ name, type, durable, autoDelete, internal, arguments: args }: ExchangeSpec): Promise<void> {
    await this.#call('exchange.declare', { exchange: name, type, durable, autoDelete, internal, arguments: args });
  }

  async declareQueue({ name: queue, ...fields }: QueueSpec, onCount?: (messages: number) => void): Promise<string> {
    const declared = await this.#call('queue.declare', { queue, ...fields });
    onCount?.(declared.messageCount);
    return declared.queue;
  }

  async bind({ source, destination, destinationType, routingKey, arguments: args }: BindingSpec): Promise<void> {
    await (destinationType === 'queue'
      ? this.#call('queue.bind', { queue: named(destination), exchange: source, routingKey, arguments: args })
      : this.#call('exchange.bind', { destination, source, routingKey, arguments: args }));
  }

  /** Rejects with `NOT_FOUND` if the exchange is missing. Resolves with false if the user may not look. */
  async checkExchange(exchange: string): Promise<boolean> {
    try {
      if (exchange !== '') await this.#call('exchange.declare', { exchange, type: 'direct', passive: true });
      return true;
    } catch (error) {
      if (hasCode(error, 'ACCESS_REFUSED') && error.replyCode === 403) return false;
      throw error;
    }
  }

  findExchange(name: string): Promise<{ type?: string } | undefined> {
    return describeExchange(name, this.checkExchange(name), () => this.#learnType(name));
  }

  async findQueue(name: string): Promise<{ messages: number; consumers: number } | undefined> {
    if (name === '') return undefined;
    const reply = await this.#call('queue.declare', { queue: name, passive: true }).catch(
      onCode('NOT_FOUND', undefined),
    );
    return reply && { messages: reply.messageCount, consumers: reply.consumerCount };
  }

  async deleteQueue(name: string): Promise<void> {
    await this.#call('queue.delete', { queue: named(name) });
  }

  async purgeQueue(name: string): Promise<number> {
    return (await this.#call('queue.purge', { queue: named(name) })).messageCount;
  }

  /** RabbitMQ's first refusal tells the type. LavinMQ's tells nothing, so there each is tried. */
  async #learnType(exchange: string): Promise<string | undefined> {
    for (const type of ['topic', 'direct', 'fanout', 'headers']) {
      try {
        await this.#call('exchange.declare', { exchange, type, durable: true });
        return type;
      } catch (error) {
        if (!(error instanceof AmqpError) || (error.replyCode !== 403 && error.replyCode !== 406)) throw error;
        if (!error.replyText?.includes(LAVINMQ_MISMATCH)) return exchangeTypeIn(error.replyText);
      }
    }
    return undefined;
  }

  #call<N extends Request>(name: N, args: Partial<Args<N>>): Promise<Reply<N>> {
    return this.#channels.run((channel) => channel.call(name, args));
  }
}

/** The empty name means the queue last declared on the channel, which on a shared one could be any. */
function named(queue: string): string {
  if (queue === '') throw new AmqpError('NOT_FOUND', 'No queue has the empty name');
  return queue;
}

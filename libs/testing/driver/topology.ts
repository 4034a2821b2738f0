import type { TopologyAdmin } from '../../core/driver.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../core/topology.js';
import { argumentsFrom } from '../broker/message.js';
import type { Store } from '../broker/store.js';
import { withoutNewlines } from '../broker/virtual-host.js';
import type { Line } from './line.js';

/** Each call copies its arguments first, and so fails on what the wire can't carry. */
export class Topology implements TopologyAdmin {
  constructor(protected readonly line: Line) {}

  async declareExchange(exchange: ExchangeSpec): Promise<void> {
    const args = argumentsFrom({ exchange: exchange.name, type: exchange.type }, exchange.arguments);
    const spec = { ...exchange, arguments: args };
    return this.line.call(() => this.line.host.declareExchange(spec));
  }

  async declareQueue(queue: QueueSpec): Promise<string> {
    const spec = { ...queue, arguments: argumentsFrom({ queue: queue.name }, queue.arguments) };
    return this.line.call(() => this.line.host.declareQueue(spec, this.line));
  }

  async bind({ source, destination, destinationType, routingKey, arguments: given }: BindingSpec): Promise<void> {
    const args = argumentsFrom({ source, destination, routingKey }, given);
    const spec = { source, destination, destinationType, routingKey, arguments: args };
    return this.line.call(() => this.line.host.bind(spec, this.line));
  }

  async findExchange(name: string): Promise<{ type: string } | undefined> {
    argumentsFrom({ exchange: name });
    return this.line.call(() => {
      const exchange = this.line.host.exchanges.get(withoutNewlines(name));
      return exchange && { type: exchange.spec.type };
    });
  }

  findQueue(name: string): Promise<{ messages: number; consumers: number } | undefined> {
    return this.#ifThere(name, (queue) => {
      queue.touch();
      const { ready, consumers } = queue.counts;
      return { messages: ready, consumers };
    });
  }

  deleteQueue(name: string): Promise<void> {
    return this.#ifThere(name, (queue) => this.line.host.remove(queue));
  }

  async purgeQueue(name: string): Promise<number> {
    argumentsFrom({ queue: name });
    return this.line.call(() => this.line.host.queue(withoutNewlines(name), this.line).purge());
  }

  async #ifThere<T>(given: string, work: (queue: Store) => T): Promise<T | undefined> {
    argumentsFrom({ queue: given });
    const { line } = this;
    const name = withoutNewlines(given);
    return line.call(() => (line.host.queues.has(name) ? work(line.host.queue(name, line)) : undefined));
  }
}

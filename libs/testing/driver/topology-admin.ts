import type { TopologyAdmin } from '../../core/driver.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../core/topology.js';
import type { MessageStore } from '../broker/message-store.js';
import { toWireArguments } from '../broker/message.js';
import { withoutNewlines } from '../broker/virtual-host.js';
import type { VirtualSocket } from './virtual-socket.js';

/** Each call encodes its arguments first. That copies them, and fails on values that AMQP can't carry. */
export class InMemoryTopologyAdmin implements TopologyAdmin {
  constructor(protected readonly socket: VirtualSocket) {}

  async declareExchange(exchange: ExchangeSpec): Promise<void> {
    const args = toWireArguments({ exchange: exchange.name, type: exchange.type }, exchange.arguments);
    const spec = { ...exchange, arguments: args };
    return this.socket.request(() => this.socket.vhost.declareExchange(spec));
  }

  async declareQueue(queue: QueueSpec, onCount?: (messages: number) => void): Promise<string> {
    const spec = { ...queue, arguments: toWireArguments({ queue: queue.name }, queue.arguments) };
    const { vhost } = this.socket;
    const name = await this.socket.request(() => vhost.declareQueue(spec, this.socket));
    onCount?.(vhost.queues.get(name)?.counts.ready ?? 0);
    return name;
  }

  async bind({
    source,
    destination,
    destinationType,
    routingKey,
    arguments: rawArguments,
  }: BindingSpec): Promise<void> {
    const args = toWireArguments({ source, destination, routingKey }, rawArguments);
    const spec = { source, destination, destinationType, routingKey, arguments: args };
    return this.socket.request(() => this.socket.vhost.bind(spec, this.socket));
  }

  async findExchange(name: string): Promise<{ type: string } | undefined> {
    toWireArguments({ exchange: name });
    return this.socket.request(() => {
      const exchange = this.socket.vhost.exchanges.get(withoutNewlines(name));
      return exchange && { type: exchange.spec.type };
    });
  }

  findQueue(name: string): Promise<{ messages: number; consumers: number } | undefined> {
    return this.#ifQueueExists(name, (queue) => {
      queue.resetExpiry();
      const { ready, consumers } = queue.counts;
      return { messages: ready, consumers };
    });
  }

  deleteQueue(name: string): Promise<void> {
    return this.#ifQueueExists(name, (queue) => this.socket.vhost.deleteQueue(queue));
  }

  async purgeQueue(name: string): Promise<number> {
    toWireArguments({ queue: name });
    return this.socket.request(() => this.socket.vhost.getQueue(withoutNewlines(name), this.socket).purge());
  }

  async #ifQueueExists<T>(rawName: string, action: (queue: MessageStore) => T): Promise<T | undefined> {
    toWireArguments({ queue: rawName });
    const { socket } = this;
    const name = withoutNewlines(rawName);
    return socket.request(() =>
      socket.vhost.queues.has(name) ? action(socket.vhost.getQueue(name, socket)) : undefined,
    );
  }
}

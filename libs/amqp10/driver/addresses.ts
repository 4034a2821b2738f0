import { AmqpError, messageOf } from '../../core/errors.js';
import type { Connection } from '../protocol/connection.js';
import type { Broker, NodeType } from './brokers.js';
import type { Amqp10Address, Amqp10Node, Amqp10Options } from './options.js';
import { visit } from './receiving.js';

/**
 * The address for one of the app's names. On a JMS broker it is of the given `type`, unless the `address` option says
 * otherwise: left to itself, Artemis would make a topic of a queue, and ActiveMQ Classic a queue of a topic.
 */
export function resolveAddress(
  node: Amqp10Node,
  type: NodeType,
  broker: Broker,
  options: Amqp10Options,
): Amqp10Address {
  return marked(fromOption(node, options), type, broker);
}

/**
 * Where to publish for an exchange. Artemis confirms and drops a topic's message to an address that is only a queue, and
 * tells only a subscriber so. If no subscriber is let in, the address goes unmarked, and Artemis takes it for what it is.
 */
export async function resolveExchange(
  connection: Connection,
  name: string,
  broker: Broker,
  options: Amqp10Options,
): Promise<Amqp10Address> {
  const given = fromOption({ kind: 'exchange', name, role: 'target' }, options);
  const topic = marked(given, 'topic', broker);
  if (broker.kind !== 'artemis' || given.capabilities || !topic.capabilities?.includes('topic')) return topic;
  return visit(connection, { source: { kind: 'source', ...topic } }).then(
    () => topic,
    () => given,
  );
}

function marked({ address, capabilities }: Amqp10Address, type: NodeType, broker: Broker): Amqp10Address {
  // `address::queue` names one queue of either kind. Artemis drops a message to it that is marked as the other.
  const isQualified = broker.kind === 'artemis' && address.includes('::');
  if (broker.kind === 'other' || isQualified) return { address, capabilities };
  const prefixed = (['queue', 'topic'] as const).find((one) => address.startsWith(`${one}://`));
  const chosen = capabilities ?? [prefixed ?? type];
  const prefix = address.includes('://') ? '' : broker.prefixes[chosen.includes('topic') ? 'topic' : 'queue'];
  return { address: prefix + address, capabilities: chosen };
}

function fromOption(node: Amqp10Node, options: Amqp10Options): Amqp10Address {
  try {
    const given = options.address?.(node) ?? node.name;
    const { address, capabilities } = typeof given === 'string' ? { address: given, capabilities: undefined } : given;
    if (typeof address !== 'string') throw new TypeError('it gave no address');
    if (capabilities?.every((name) => typeof name === 'string') === false)
      throw new TypeError('a capability is no string');
    return { address, capabilities };
  } catch (cause) {
    throw new AmqpError('CONFIG_INVALID', `The address option failed for '${node.name}': ${messageOf(cause)}`, {
      cause,
    });
  }
}

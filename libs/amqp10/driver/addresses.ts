import { AmqpError, messageOf } from '../../core/errors.js';
import type { Broker, NodeType } from './brokers.js';
import type { Amqp10Address, Amqp10Node, Amqp10Options } from './options.js';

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
  const { address, capabilities } = fromOption(node, options);
  if (broker.kind === 'other') return { address, capabilities };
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

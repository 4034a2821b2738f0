/** The generic dialect: what the specification gives, and the filters that JMS brokers share. It has no topology. */
import type { Receiver, ReceiverOptions, Sender, SenderOptions } from '../../core/driver.js';
import { AmqpError, messageOf } from '../../core/errors.js';
import type { Fields } from '../codec/composite-table.js';
import { STANDARD } from '../codec/message.js';
import { described, scalar } from '../codec/types.js';
import type { Connection } from '../protocol/connection.js';
import { BaseConnection, refuseExclusive } from './base-connection.js';
import { AddressSender, QueueSender } from './generic-sender.js';
import type { Amqp10Address, Amqp10Node, Amqp10Options, Amqp10Source } from './options.js';
import { openReceiver } from './receiving.js';
import type { Sending } from './sending.js';

/** From the registry of filters at amqp.org: `apache.org:no-local-filter:list` and `apache.org:selector-filter:string`. */
const NO_LOCAL = scalar('ulong', 0x468c_0000_0003);
const SELECTOR = scalar('ulong', 0x468c_0000_0004);
/** Section 3.5.5: the terminus and its unsettled deliveries are both kept. */
const DURABLE = 2;

export class GenericConnection extends BaseConnection {
  readonly #options: Amqp10Options;

  constructor(connection: Connection, options: Amqp10Options) {
    super(connection, STANDARD);
    this.#options = options;
  }

  async openSender({ exchange, onWritable, onReply, replies }: SenderOptions): Promise<Sender> {
    const sender =
      exchange === '' ? this.#queueSender(onWritable, replies) : await this.#addressSender(exchange, onWritable);
    if (onReply !== undefined) sender.replyTo = await this.listenForReplies(sender, 'temporary-queue', onReply);
    return sender;
  }

  async openReceiver(options: ReceiverOptions): Promise<Receiver> {
    const { queue, priority, stream } = options;
    refuseExclusive(options);
    if (priority !== undefined || stream !== undefined) {
      const feature = stream === undefined ? 'consumer priorities' : 'streams';
      throw new AmqpError('UNSUPPORTED', `Over AMQP 1.0, only RabbitMQ has ${feature}`);
    }
    const { sources = {} } = this.#options;
    const wanted = Object.hasOwn(sources, queue) ? sources[queue] : {};
    const node = this.#resolve({ kind: 'queue', name: queue, role: 'source' });
    const lasting = wanted.durableSubscription === undefined ? {} : { durable: DURABLE, expiryPolicy: 'never' };
    const attachment = {
      name: wanted.durableSubscription,
      source: {
        kind: 'source',
        ...node,
        ...lasting,
        filter: filtersOf(wanted),
        // A message that its consumer took along when it died counts as a failed delivery.
        defaultOutcome: { kind: 'modified', deliveryFailed: true },
        outcomes: ['accepted', 'rejected', 'released', 'modified'].map((outcome) => `amqp:${outcome}:list`),
      },
    } as const;
    // A message to a topic has come through an exchange, even though the subscription reads from that same address.
    const ownAddress = node.capabilities?.includes('topic') ? undefined : node.address;
    return openReceiver(this.connection.session(), attachment, this.sourceOf(queue, ownAddress), options);
  }

  /** A request's `replyTo` is an address already. */
  #queueSender(onWritable: () => void, replies: boolean | undefined): Sending {
    this.connection.throwIfClosed();
    const nodeOf = (name: string) =>
      replies ? { address: name } : this.#resolve({ kind: 'queue', name, role: 'target' });
    return new QueueSender(this.connection, (name) => ({ kind: 'target', ...nodeOf(name) }), onWritable);
  }

  async #addressSender(exchange: string, onWritable: () => void): Promise<Sending> {
    const node = this.#resolve({ kind: 'exchange', name: exchange, role: 'target' });
    const sender = new AddressSender(this.connection, exchange, { kind: 'target', ...node }, onWritable);
    await sender.link.opened;
    return sender;
  }

  #resolve(node: Amqp10Node): Amqp10Address {
    try {
      const given = this.#options.address?.(node) ?? node.name;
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
}

function filtersOf({ selector, noLocal }: Amqp10Source): Fields | undefined {
  if (selector === undefined && !noLocal) return undefined;
  return {
    ...(selector !== undefined && { 'jms-selector': described(SELECTOR, selector) }),
    ...(noLocal && { 'no-local': described(NO_LOCAL, []) }),
  };
}

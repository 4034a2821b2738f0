import { boolean, callback, object, oneOf, optional, parse, record, refuse, text } from '../../core/schema.js';

/** What a handler or a publisher named, for a broker's own naming rules. */
export interface Amqp10Node {
  /** `queue` for a handler's queue and for `sendToQueue`; `exchange` for `publish`. */
  readonly kind: 'queue' | 'exchange';
  readonly name: string;
  readonly role: 'source' | 'target';
}

/** A node as the broker names it. */
export interface Amqp10Address {
  address: string;
  /** Such as `queue` or `topic`, by which some brokers choose the kind of node. */
  capabilities?: readonly string[];
}

/** How to receive from one queue. */
export interface Amqp10Source {
  /** A JMS selector, such as `region = 'eu'`. */
  selector?: string;
  /** Leaves out messages that the broker takes for this client's own. */
  noLocal?: boolean;
  /** The name of a subscription to a topic that collects messages while the app is down. Needs `containerId`. */
  durableSubscription?: string;
}

/** For `amqp10()`. */
export interface Amqp10Options {
  /** Default: `rabbitmq` if the broker says that it is RabbitMQ, else `generic`. */
  dialect?: 'rabbitmq' | 'generic';
  /** Default: a random one for each call of `amqp10()`. */
  containerId?: string;
  /** Generic dialect: the address for a name. Default, also for `undefined`: the name itself. */
  address?: (node: Amqp10Node) => string | Amqp10Address | undefined;
  /** Generic dialect: by the queue name that handlers give. */
  sources?: Record<string, Amqp10Source>;
}

const schema = object<Amqp10Options>({
  dialect: optional(oneOf('rabbitmq', 'generic')),
  containerId: optional(text),
  address: optional(callback()),
  sources: optional(
    record(
      object<Amqp10Source>({
        selector: optional(text),
        noLocal: optional(boolean),
        durableSubscription: optional(text),
      }),
    ),
  ),
});

const SUBJECT = 'The options of amqp10() are invalid';

/** Throws `CONFIG_INVALID`. */
export function checkOptions(given: Amqp10Options): Amqp10Options {
  const options = parse(schema, given, SUBJECT);
  const orphans = Object.entries(options.sources ?? {}).filter(
    ([, source]) => source.durableSubscription !== undefined && options.containerId === undefined,
  );
  refuse(
    SUBJECT,
    orphans.map(
      ([queue]) => `sources.${queue}.durableSubscription needs containerId, by which the broker finds it again`,
    ),
  );
  return options;
}

import { array, boolean, callback, object, oneOf, optional, parse, record, refuse, text } from '../../core/schema.js';

/** What a handler or a publisher named, for a broker's own naming rules. */
export interface Amqp10Node {
  /** `queue` for a handler's queue and for `sendToQueue`; `exchange` for `publish`, and for a handler's subscription. */
  readonly kind: 'queue' | 'exchange';
  readonly name: string;
  readonly role: 'source' | 'target';
}

/** A node as the broker names it. */
export interface Amqp10Address {
  address: string;
  /** Such as `queue` or `topic`. Default on Artemis and ActiveMQ Classic: the one of these two that fits the name. */
  capabilities?: readonly string[];
}

/** How to receive from one queue. */
export interface Amqp10Source {
  /** A JMS selector, such as `region = 'eu'`. */
  selector?: string;
  /** Leaves out the messages that this app has published. */
  noLocal?: boolean;
  /** The name of a subscription to a topic that collects messages while the app is down. Needs `containerId` or `shared`. */
  durableSubscription?: string;
  /** Whether replicas share one durable subscription. Default: true for a handler with an `exchange`, where it can be. */
  shared?: boolean;
}

/** For `amqp10()`. */
export interface Amqp10Options {
  /** Default: `rabbitmq` if the broker says that it is RabbitMQ, else `generic`. */
  dialect?: 'rabbitmq' | 'generic';
  /** The consuming connection's id, by which the broker finds a subscription that isn't shared. Default: a random one. */
  containerId?: string;
  /** Generic dialect: the address for a name. Default, also for `undefined`: the name itself. */
  address?: (node: Amqp10Node) => string | Amqp10Address | undefined;
  /** Generic dialect: by the queue name that handlers give. */
  sources?: Record<string, Amqp10Source>;
  /**
   * Generic dialect: the password is a token for claims-based security, as Azure Service Bus has it. `audiences` are
   * the URLs that it is put for; default: `amqp://<host>/`.
   */
  cbs?: { audiences?: readonly string[] };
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
        shared: optional(boolean),
      }),
    ),
  ),
  cbs: optional(object<NonNullable<Amqp10Options['cbs']>>({ audiences: optional(array(text)) })),
});

const SUBJECT = 'The options of amqp10() are invalid';

/** Throws `CONFIG_INVALID`. */
export function checkOptions(given: Amqp10Options): Amqp10Options {
  const options = parse(schema, given, SUBJECT);
  const problems: string[] = [];
  for (const [queue, { durableSubscription, shared, noLocal }] of Object.entries(options.sources ?? {})) {
    if (durableSubscription !== undefined && !shared && options.containerId === undefined)
      problems.push(
        `sources.${queue}.durableSubscription needs containerId, by which the broker finds it again, or shared`,
      );
    if (shared && noLocal) problems.push(`sources.${queue} is shared by replicas, so it can't have noLocal`);
  }
  if (options.cbs?.audiences?.length === 0) problems.push('cbs.audiences is empty, so no token would be put');
  refuse(SUBJECT, problems);
  return options;
}

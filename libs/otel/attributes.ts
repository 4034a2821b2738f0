import type { Attributes } from '@opentelemetry/api';
import type { ConnectionInfo, MessageInfo, Sending, SubscriptionInfo } from '../core/instrumentation.js';

export const SCOPE = 'nestjs-amqp-kit';
/** The conventions' word for a value that isn't one of the known few. */
export const OTHER = '_OTHER';
export const DESTINATION = 'messaging.destination.name';

const MAX_NAMES = 500;
const MAX_OPERATIONS = 2_000;
/** The names that RabbitMQ and common clients make up for temporary queues and reply addresses. */
const GENERATED = /^amq\.|(^|[.-])gen-[\w-]{16,}$|[\da-f]{8}(-?[\da-f]{4}){3}-?[\da-f]{12}/i;

/** Lets only so many different names through. */
class Vocabulary {
  readonly #known = new Set<string>();

  admit(name: string): string {
    if (this.#known.size < MAX_NAMES) this.#known.add(name);
    return this.#known.has(name) ? name : OTHER;
  }
}

/** What all sends to one destination have in common, or all calls of one handler. */
export interface OperationLabels {
  readonly spanName: string;
  readonly ofSpan: Attributes;
  readonly ofMetric: Attributes;
}

/** The attributes that take few values, and so can go into a metric or a span's name. */
export class Labels {
  #connection: Attributes | undefined;
  readonly #destinations = new Vocabulary();
  readonly #queues = new Vocabulary();
  readonly #handlers = new Vocabulary();
  readonly #operations = new Map<string, OperationLabels>();

  constructor(private readonly info: ConnectionInfo) {}

  /** Tells connections apart, whatever their broker turns out to be. */
  get key(): string {
    return JSON.stringify([this.info.name, this.info.server]);
  }

  get connection(): Attributes {
    const { name, server } = this.info;
    const system = this.info.system();
    if (this.#connection?.['messaging.system'] === system) return this.#connection;
    this.#operations.clear();
    return (this.#connection = {
      // The conventions have renamed it, and back ends know one name or the other.
      'messaging.system': system,
      'messaging.system.name': system,
      ...(server && { 'server.address': server.host, 'server.port': server.port }),
      'amqp_kit.connection': name,
    });
  }

  ofSend({ kind, exchange, routingKey }: Sending): OperationLabels {
    const anonymous = kind === 'reply' || (exchange === '' && GENERATED.test(routingKey));
    const name = anonymous ? '' : this.#destinations.admit(exchange || routingKey || 'amq.default');
    return this.#operation(kind, 'send', name, () =>
      anonymous ? { 'messaging.destination.anonymous': true } : { [DESTINATION]: name },
    );
  }

  ofSubscription({ handler, queue, temporary }: SubscriptionInfo): Attributes {
    return {
      ...this.connection,
      ...(temporary ? { 'messaging.destination.temporary': true } : { [DESTINATION]: this.#queues.admit(queue) }),
      'amqp_kit.handler': this.#handlers.admit(handler),
    };
  }

  ofProcess(subscription: SubscriptionInfo): OperationLabels {
    const { handler, queue, temporary } = subscription;
    const id = `${handler}\n${temporary ? '' : queue}`;
    return this.#operation('process', 'process', id, () => this.ofSubscription(subscription));
  }

  /** Cached, since merging attributes would cost a message more than its span does. */
  #operation(name: string, type: string, id: string, describe: () => Attributes): OperationLabels {
    const { connection } = this;
    const key = `${name}\n${id}`;
    const known = this.#operations.get(key);
    if (known !== undefined) return known;

    const ofMetric: Attributes = {
      ...connection,
      'messaging.operation.name': name,
      'messaging.operation.type': type,
      ...describe(),
    };
    const template = ofMetric[DESTINATION] === OTHER ? undefined : (ofMetric[DESTINATION] as string | undefined);
    const labels = template
      ? {
          spanName: `${name} ${template}`,
          ofSpan: { ...ofMetric, 'messaging.destination.template': template },
          ofMetric,
        }
      : { spanName: name, ofSpan: ofMetric, ofMetric };
    if (this.#operations.size >= MAX_OPERATIONS) this.#operations.clear();
    this.#operations.set(key, labels);
    return labels;
  }
}

/** Adds to a span's or a link's attributes. The destination is `exchange:key:queue`, as the conventions for RabbitMQ have it. */
export function addDetails(attributes: Attributes, message: MessageInfo, queue = ''): Attributes {
  const { exchange, routingKey, messageId, correlationId } = message;
  attributes[DESTINATION] = joined(joined(exchange, routingKey), queue === routingKey ? '' : queue) || 'amq.default';
  if (routingKey !== '') attributes['messaging.rabbitmq.destination.routing_key'] = routingKey;
  if (messageId !== undefined) attributes['messaging.message.id'] = messageId;
  if (correlationId !== undefined) attributes['messaging.message.conversation_id'] = correlationId;
  return attributes;
}

function joined(left: string, right: string): string {
  return left && right ? `${left}:${right}` : left || right;
}

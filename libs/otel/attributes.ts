import type { Attributes } from '@opentelemetry/api';
import type { ConnectionInfo, MessageInfo, Sending, SubscriptionInfo } from '../core/instrumentation.js';

export const SCOPE = 'nestjs-amqp-kit';
/** The conventions' word for a value that isn't one of the known few. */
export const OTHER = '_OTHER';
export const DESTINATION = 'messaging.destination.name';

const MAX_NAMES = 500;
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

/** The attributes that take few values, and so can go into a metric or a span's name. */
export class Labels {
  #connection: Attributes | undefined;
  readonly #destinations = new Vocabulary();
  readonly #queues = new Vocabulary();
  readonly #handlers = new Vocabulary();

  constructor(private readonly info: ConnectionInfo) {}

  /** Tells connections apart, whatever their broker turns out to be. */
  get key(): string {
    return JSON.stringify([this.info.name, this.info.server]);
  }

  get connection(): Attributes {
    const { name, server } = this.info;
    const system = this.info.system();
    if (this.#connection?.['messaging.system'] === system) return this.#connection;
    return (this.#connection = {
      // The conventions have renamed it, and back ends know one name or the other.
      'messaging.system': system,
      'messaging.system.name': system,
      ...(server && { 'server.address': server.host, 'server.port': server.port }),
      'amqp_kit.connection': name,
    });
  }

  ofSend({ kind, exchange, routingKey }: Sending): Attributes {
    const anonymous = kind === 'reply' || (exchange === '' && GENERATED.test(routingKey));
    return {
      ...this.connection,
      'messaging.operation.name': kind,
      'messaging.operation.type': 'send',
      ...(anonymous
        ? { 'messaging.destination.anonymous': true }
        : { [DESTINATION]: this.#destinations.admit(exchange || routingKey || 'amq.default') }),
    };
  }

  ofSubscription({ handler, queue, temporary }: SubscriptionInfo): Attributes {
    return {
      ...this.connection,
      ...(temporary ? { 'messaging.destination.temporary': true } : { [DESTINATION]: this.#queues.admit(queue) }),
      'amqp_kit.handler': this.#handlers.admit(handler),
    };
  }

  ofProcess(subscription: SubscriptionInfo): Attributes {
    return {
      ...this.ofSubscription(subscription),
      'messaging.operation.name': 'process',
      'messaging.operation.type': 'process',
    };
  }
}

/** For a span or a link. The destination is `exchange:key:queue`, as the conventions for RabbitMQ have it. */
export function detailsOf({ exchange, routingKey, messageId, correlationId }: MessageInfo, queue = ''): Attributes {
  const parts = [exchange, routingKey, queue === routingKey ? '' : queue];
  return {
    [DESTINATION]: parts.filter(Boolean).join(':') || 'amq.default',
    ...(routingKey !== '' && { 'messaging.rabbitmq.destination.routing_key': routingKey }),
    ...(messageId !== undefined && { 'messaging.message.id': messageId }),
    ...(correlationId !== undefined && { 'messaging.message.conversation_id': correlationId }),
  };
}

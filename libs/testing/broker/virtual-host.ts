import { randomBytes } from 'node:crypto';
import type { Outcome } from '../../core/driver.js';
import type { FieldTable } from '../../core/field-value.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../core/topology.js';
import { BUILT_IN_EXCHANGE_TYPES } from '../../wire/rabbitmq.js';
import { BrokerClock } from './clock.js';
import { isDeadLetterCycle } from './dead-lettering.js';
import { brokerError, labelOf } from './errors.js';
import { Exchange } from './exchange.js';
import type { MessageStore } from './message-store.js';
import { headersOf, type Message } from './message.js';
import { checkEquivalentQueue, checkQueueFlags, validateArgumentsAndGetType } from './queue-arguments.js';
import { Queue } from './queue.js';
import { Stream } from './stream.js';
import { TaskScheduler } from './task-scheduler.js';

export type RoutingOutcome = Exclude<Outcome, 'unknown'>;

/** These exist only when a plugin creates them. */
const PLUGIN_EXCHANGES = ['amq.rabbitmq.event', 'amq.rabbitmq.log'];

/** Holds the exchanges and queues, and routes messages through them. A refused operation throws RabbitMQ's error. */
export class VirtualHost {
  readonly clock = new BrokerClock();
  readonly scheduler = new TaskScheduler();
  readonly exchanges = new Map<string, Exchange>();
  readonly queues = new Map<string, MessageStore>();
  /** Exchanges that a test captures. A publish to one succeeds even if nobody has declared it. */
  readonly capturedExchanges = new Set<string>();
  /** The partition names of each super stream. */
  readonly superStreams = new Map<string, readonly string[]>();
  /** For direct reply-to: the function that delivers a reply, by reply address. */
  readonly directReplyHandlers = new Map<string, (reply: Message) => void>();
  /** How many responses the broker is waiting for from clients, such as a stream reader's start position. */
  pendingClientResponses = 0;

  constructor(readonly maxQueueBytes: number) {
    for (const [name, type] of BUILT_IN_EXCHANGE_TYPES) {
      const spec = { name, type, durable: true, autoDelete: false, internal: name.startsWith('amq.rabbitmq.') };
      if (!PLUGIN_EXCHANGES.includes(name)) this.exchanges.set(name, new Exchange({ ...spec, arguments: {} }));
    }
  }

  trackClientResponse(response: Promise<unknown>): void {
    this.pendingClientResponses++;
    void response.finally(() => this.pendingClientResponses--);
  }

  getExchange(name: string): Exchange {
    const exchange = this.exchanges.get(name);
    if (exchange === undefined) throw brokerError('NOT_FOUND', `no ${labelOf('exchange', name)}`);
    return exchange;
  }

  /** As `getExchange`, but `undefined` for a captured exchange that nobody has declared. */
  publishTarget(name: string): Exchange | undefined {
    return this.capturedExchanges.has(name) ? this.exchanges.get(name) : this.getExchange(name);
  }

  /** Throws if the queue is missing, or is exclusive to a connection other than `connection`. */
  getQueue(name: string, connection: object): MessageStore {
    const queue = this.queues.get(name);
    if (queue === undefined) throw brokerError('NOT_FOUND', `no ${labelOf('queue', name)}`);
    if (queue.owner !== undefined && queue.owner !== connection) throw resourceLockedError(name);
    return queue;
  }

  declareExchange(spec: ExchangeSpec): void {
    const name = withoutNewlines(spec.name);
    const requested = new Exchange({ ...spec, name });
    refuseDefaultExchange(name);
    const existing = this.exchanges.get(name);
    if (existing) return existing.checkEquivalentTo(requested);
    refuseReservedName('exchange', name);
    this.exchanges.set(name, requested);
  }

  declareQueue(requested: QueueSpec, connection: object): string {
    const requestedName = withoutNewlines(requested.name);
    const spec = { ...requested, name: requestedName || `amq.gen-${randomBytes(16).toString('base64url')}` };
    const { name } = spec;
    const owner = spec.exclusive ? connection : undefined;
    refuseReservedName('queue', requestedName);
    const existing = this.queues.get(name);
    if (existing) {
      if (existing.owner !== owner) throw resourceLockedError(name);
      checkEquivalentQueue(spec, existing.spec, existing.type);
      existing.resetExpiry();
      return name;
    }
    const type = validateArgumentsAndGetType(spec);
    if (requestedName === '' && type !== 'classic') {
      throw brokerError('PRECONDITION_FAILED', `Cannot declare a queue of type ${type} with a server-generated name`);
    }
    checkQueueFlags(spec, type);
    this.queues.set(name, type === 'stream' ? new Stream(spec, this) : new Queue(spec, type, owner, this));
    return name;
  }

  bind(requested: BindingSpec, connection: object): void {
    const spec = {
      ...requested,
      source: withoutNewlines(requested.source),
      destination: withoutNewlines(requested.destination),
    };
    refuseDefaultExchange(spec.source);
    if (spec.destinationType === 'exchange') refuseDefaultExchange(spec.destination);
    const source = this.getExchange(spec.source);
    if (spec.destinationType === 'queue') this.getQueue(spec.destination, connection);
    else this.getExchange(spec.destination);
    source.bind(spec);
  }

  deleteQueue(queue: MessageStore): void {
    const { name } = queue.spec;
    if (this.queues.get(name) !== queue) return;
    this.queues.delete(name);
    this.#unbindDestination('queue', name);
    queue.dispose(brokerError('NOT_FOUND', `${labelOf('queue', name)} was deleted`));
  }

  /** If one queue refuses the message, the others still get it. */
  route(message: Message): RoutingOutcome {
    let outcome: RoutingOutcome = 'unroutable';
    for (const name of this.#destinationsOf(message)) {
      const deliverReply = this.directReplyHandlers.get(name);
      const queue = this.queues.get(name);
      if (!deliverReply && !queue) continue;
      if (outcome === 'unroutable') outcome = 'confirmed';
      if (deliverReply) deliverReply(message);
      else if (!isDeadLetterCycle(message, name) && !queue?.enqueue(message)) outcome = 'rejected';
    }
    return outcome;
  }

  /** Visits each exchange once and lists each queue once, even if bindings overlap or form a cycle. */
  #destinationsOf(message: Message): Set<string> {
    let headers: FieldTable | undefined;
    const keys = [...message.routingKeys, ...message.bccKeys];
    const routingInput = { keys, headers: () => (headers ??= headersOf(message)) };
    const queues = new Set<string>();
    const visitedExchanges = new Set([message.exchange]);
    for (const name of visitedExchanges) {
      if (name === '') for (const key of keys) queues.add(key);
      const exchange = this.exchanges.get(name);
      const bindings = exchange?.matchingBindings(routingInput) ?? [];
      for (const { destinationType, destination } of bindings) {
        (destinationType === 'queue' ? queues : visitedExchanges).add(destination);
      }
      if (bindings.length === 0 && exchange?.alternateExchange !== undefined)
        visitedExchanges.add(exchange.alternateExchange);
    }
    return queues;
  }

  #unbindDestination(type: BindingSpec['destinationType'], destination: string): void {
    for (const [name, exchange] of this.exchanges) {
      if (!exchange.unbindDestination(type, destination)) continue;
      this.exchanges.delete(name);
      this.#unbindDestination('exchange', name);
    }
  }
}

export function withoutNewlines(name: string): string {
  return name.replace(/[\r\n]/g, '');
}

function resourceLockedError(name: string) {
  const reason = 'It belongs to another connection, or was declared with another value for exclusive';
  return brokerError(
    'RESOURCE_LOCKED',
    `cannot obtain exclusive access to locked ${labelOf('queue', name)}. ${reason}`,
  );
}

function refuseDefaultExchange(name: string): void {
  if (name === '') throw brokerError('ACCESS_REFUSED', 'operation not permitted on the default exchange');
}

function refuseReservedName(kind: string, name: string): void {
  if (!name.startsWith('amq.')) return;
  throw brokerError('ACCESS_REFUSED', `${kind} name '${name}' contains reserved prefix 'amq.*'`);
}

import { randomBytes } from 'node:crypto';
import type { Outcome } from '../../core/driver.js';
import type { FieldTable } from '../../core/field-value.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../core/topology.js';
import { BUILT_IN_EXCHANGE_TYPES } from '../../wire/rabbitmq.js';
import { Agenda } from './agenda.js';
import { BrokerClock } from './clock.js';
import { goesInCircles } from './dead-lettering.js';
import { Exchange } from './exchange.js';
import { headersOf, type Message } from './message.js';
import { checkedTypeOf, checkFlags, checkSameQueue } from './queue-arguments.js';
import { Queue } from './queue.js';
import { labelOf, refused } from './refusals.js';
import type { Store } from './store.js';
import { Stream } from './stream.js';

export type Routed = Exclude<Outcome, 'unknown'>;

/** Only a plugin makes these. */
const PLUGIN_EXCHANGES = ['amq.rabbitmq.event', 'amq.rabbitmq.log'];

/** The exchanges and queues, and the way of a message through them. What is refused throws RabbitMQ's error. */
export class VirtualHost {
  readonly clock = new BrokerClock();
  readonly agenda = new Agenda();
  readonly exchanges = new Map<string, Exchange>();
  readonly queues = new Map<string, Store>();
  /** The names of each one's partitions. */
  readonly superStreams = new Map<string, readonly string[]>();
  /** The addresses for direct reply-to. */
  readonly replyAddresses = new Map<string, (reply: Message) => void>();
  /** How many questions to clients are open. */
  questions = 0;

  constructor(readonly maxQueueBytes: number) {
    for (const [name, type] of BUILT_IN_EXCHANGE_TYPES) {
      const spec = { name, type, durable: true, autoDelete: false, internal: name.startsWith('amq.rabbitmq.') };
      if (!PLUGIN_EXCHANGES.includes(name)) this.exchanges.set(name, new Exchange({ ...spec, arguments: {} }));
    }
  }

  awaitsClient(answer: Promise<unknown>): void {
    this.questions++;
    void answer.finally(() => this.questions--);
  }

  exchange(name: string): Exchange {
    const exchange = this.exchanges.get(name);
    if (exchange === undefined) throw refused('NOT_FOUND', `no ${labelOf('exchange', name)}`);
    return exchange;
  }

  /** For `client`, which may not touch another connection's exclusive queue. */
  queue(name: string, client: object): Store {
    const queue = this.queues.get(name);
    if (queue === undefined) throw refused('NOT_FOUND', `no ${labelOf('queue', name)}`);
    if (queue.owner !== undefined && queue.owner !== client) throw locked(name);
    return queue;
  }

  declareExchange(spec: ExchangeSpec): void {
    const name = withoutNewlines(spec.name);
    const wanted = new Exchange({ ...spec, name });
    refuseDefaultExchange(name);
    const known = this.exchanges.get(name);
    if (known) return known.checkSame(wanted);
    refuseReserved('exchange', name);
    this.exchanges.set(name, wanted);
  }

  declareQueue(given: QueueSpec, client: object): string {
    const asked = withoutNewlines(given.name);
    const spec = { ...given, name: asked || `amq.gen-${randomBytes(16).toString('base64url')}` };
    const { name } = spec;
    const owner = spec.exclusive ? client : undefined;
    refuseReserved('queue', asked);
    const known = this.queues.get(name);
    if (known) {
      if (known.owner !== owner) throw locked(name);
      checkSameQueue(spec, known.spec, known.type);
      known.touch();
      return name;
    }
    const type = checkedTypeOf(spec);
    if (asked === '' && type !== 'classic') {
      throw refused('PRECONDITION_FAILED', `Cannot declare a queue of type ${type} with a server-generated name`);
    }
    checkFlags(spec, type);
    this.queues.set(name, type === 'stream' ? new Stream(spec, this) : new Queue(spec, type, owner, this));
    return name;
  }

  bind(given: BindingSpec, client: object): void {
    const spec = { ...given, source: withoutNewlines(given.source), destination: withoutNewlines(given.destination) };
    refuseDefaultExchange(spec.source);
    if (spec.destinationType === 'exchange') refuseDefaultExchange(spec.destination);
    const source = this.exchange(spec.source);
    if (spec.destinationType === 'queue') this.queue(spec.destination, client);
    else this.exchange(spec.destination);
    source.bind(spec);
  }

  remove(queue: Store): void {
    const { name } = queue.spec;
    if (this.queues.get(name) !== queue) return;
    this.queues.delete(name);
    this.#unbindAll('queue', name);
    queue.dispose(refused('NOT_FOUND', `${labelOf('queue', name)} was deleted`));
  }

  /** A refusal by one queue doesn't keep the message from the others. */
  route(message: Message): Routed {
    let outcome: Routed = 'unroutable';
    for (const name of this.#destinationsOf(message)) {
      const reply = this.replyAddresses.get(name);
      const queue = this.queues.get(name);
      if (!reply && !queue) continue;
      if (outcome === 'unroutable') outcome = 'confirmed';
      if (reply) reply(message);
      else if (!goesInCircles(message, name) && !queue?.enqueue(message)) outcome = 'rejected';
    }
    return outcome;
  }

  /** Each exchange is passed once and each queue reached once, however the bindings run. */
  #destinationsOf(message: Message): Set<string> {
    let headers: FieldTable | undefined;
    const keys = [...message.keys, ...message.blindKeys];
    const routable = { keys, headers: () => (headers ??= headersOf(message)) };
    const queues = new Set<string>();
    const passed = new Set([message.exchange]);
    for (const name of passed) {
      if (name === '') for (const key of keys) queues.add(key);
      const exchange = this.exchanges.get(name);
      const bindings = exchange?.matching(routable) ?? [];
      for (const { destinationType, destination } of bindings) {
        (destinationType === 'queue' ? queues : passed).add(destination);
      }
      if (bindings.length === 0 && exchange?.alternate !== undefined) passed.add(exchange.alternate);
    }
    return queues;
  }

  #unbindAll(type: BindingSpec['destinationType'], destination: string): void {
    for (const [name, exchange] of this.exchanges) {
      if (!exchange.unbindAll(type, destination)) continue;
      this.exchanges.delete(name);
      this.#unbindAll('exchange', name);
    }
  }
}

export function withoutNewlines(name: string): string {
  return name.replace(/[\r\n]/g, '');
}

function locked(name: string) {
  const why = 'It belongs to another connection, or was declared with another value for exclusive';
  return refused('RESOURCE_LOCKED', `cannot obtain exclusive access to locked ${labelOf('queue', name)}. ${why}`);
}

function refuseDefaultExchange(name: string): void {
  if (name === '') throw refused('ACCESS_REFUSED', 'operation not permitted on the default exchange');
}

function refuseReserved(kind: string, name: string): void {
  if (!name.startsWith('amq.')) return;
  throw refused('ACCESS_REFUSED', `${kind} name '${name}' contains reserved prefix 'amq.*'`);
}

/** An AsyncAPI 3 document of what the app receives. Names stay out of descriptions, which are Markdown. */
import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { messageOf } from '../../../core/errors.js';
import type { StandardSchema } from '../../../core/standard-schema.js';
import type { ExchangeSpec, QueueSpec } from '../../../core/topology.js';
import {
  ExchangeTypes,
  keysOf,
  paramOf,
  wordsOf,
  type BindingPlan,
  type HandlerPlan,
  type QueuePlan,
} from '../../../runtime/index.js';
import { describeTable, type Topology } from '../model.js';
import { jsonSchemaAt } from './json-schema.js';

const BINDING_VERSION = '0.3.0';
const BOUND_TYPES = ['topic', 'direct', 'fanout', 'headers'];
const WILDCARDS = new Map([
  ['*', { name: 'word', description: 'Any one word.' }],
  ['#', { name: 'words', description: 'Any number of words, or none.' }],
]);

export function asyncApiOf(topologies: readonly Topology[], warn: (line: string) => void): object {
  const document = new Document(warn);
  for (const topology of topologies) document.add(topology);
  return document.build();
}

/** One of the document's maps. Its keys are safe in a reference, and unique. */
class Section {
  readonly entries = new Map<string, object>();

  constructor(private readonly pointer: string) {}

  /** Returns the entry's pointer. */
  add(name: string, make: (pointer: string) => object): string {
    const stem = name.replace(/[^A-Za-z0-9-]+/g, '_') || '_';
    let key = stem;
    for (let count = 2; this.entries.has(key); count++) key = `${stem}_${count}`;
    const pointer = `${this.pointer}/${key}`;
    this.entries.set(key, make(pointer));
    return pointer;
  }

  toJSON(): object {
    return Object.fromEntries(this.entries);
  }
}

class Document {
  readonly #servers = new Section('#/servers');
  readonly #channels = new Section('#/channels');
  readonly #operations = new Section('#/operations');
  readonly #messages = new Section('#/components/messages');
  readonly #schemas = new Section('#/components/schemas');
  readonly #payloads = new Map<StandardSchema, string | undefined>();

  constructor(private readonly warn: (line: string) => void) {}

  build(): object {
    return {
      asyncapi: '3.0.0',
      info: infoOf(),
      defaultContentType: 'application/json',
      servers: this.#servers,
      channels: this.#channels,
      operations: this.#operations,
      components: { messages: this.#messages, schemas: this.#schemas },
    };
  }

  add(topology: Topology): void {
    const { scheme, host, port, vhost } = topology.broker.first.endpoint;
    const server = this.#servers.add(topology.connection, () => ({
      host: `${isIPv6(host) ? `[${host}]` : host}:${port}`,
      protocol: scheme,
      ...(vhost !== '/' && { pathname: `/${encodeURIComponent(vhost)}` }),
    }));
    for (const consumer of topology.consumers.filter(({ enabled }) => enabled)) {
      for (const handler of consumer.handlers) this.#addHandler(handler, consumer, server, vhost);
    }
  }

  /** An operation has one channel and a channel one address, so a handler with several keys has several of each. */
  #addHandler(handler: HandlerPlan, consumer: QueuePlan, server: string, vhost: string): void {
    const { name, contract, failure } = handler;
    const message = this.#message(name, contract?.schema);
    const reply = failure.end === 'answer' ? this.#reply(handler, server) : undefined;
    for (const route of routesOf(handler.binding, consumer, vhost)) {
      const channel = this.#channel(name, route, server, message);
      this.#operations.add(name, () => ({
        action: 'receive',
        title: name,
        ...channel,
        reply,
        bindings: { amqp: { ack: true, bindingVersion: BINDING_VERSION } },
        'x-queue': consumer.queue.spec.name || undefined,
      }));
    }
  }

  #reply({ name, contract }: HandlerPlan, server: string): object {
    const message = this.#message(`${name} reply`, contract?.reply);
    const route = { address: null, description: `The queue in the request's reply-to property.` };
    return this.#channel(`${name} reply`, route, server, message);
  }

  /** Returns the references that an operation or a reply needs. */
  #channel(name: string, route: object, server: string, message: string): object {
    const channel = this.#channels.add(name, () => ({
      ...route,
      servers: [{ $ref: server }],
      messages: { message: { $ref: message } },
    }));
    return { channel: { $ref: channel }, messages: [{ $ref: `${channel}/messages/message` }] };
  }

  #message(name: string, schema: StandardSchema | undefined): string {
    const payload = schema && this.#payload(name, schema);
    return this.#messages.add(name, () => ({ title: name, payload: payload && { $ref: payload } }));
  }

  #payload(name: string, schema: StandardSchema): string | undefined {
    if (this.#payloads.has(schema)) return this.#payloads.get(schema);
    let pointer: string | undefined;
    try {
      pointer = this.#schemas.add(name, (place) => jsonSchemaAt(place, schema));
    } catch (error) {
      this.warn(`The schema of ${name} is left out: ${messageOf(error)}`);
    }
    this.#payloads.set(schema, pointer);
    return pointer;
  }
}

/** A handler without a binding of its own is reached through its queue. */
function routesOf(binding: BindingPlan | undefined, { queue, slice }: QueuePlan, vhost: string): object[] {
  const exchange = slice.exchanges.find(({ spec }) => spec.name === binding?.source);
  if (binding === undefined || exchange === undefined) return [queueRoute(queue.spec, vhost)];
  const types = new ExchangeTypes(slice.exchanges);
  const match = describeTable(binding.table);
  return keysOf(binding, types).map((key) => ({
    ...(types.of(binding.source) === 'topic' ? topicAddress(key) : { address: literal(key) }),
    bindings: exchangeBindings(exchange.spec, vhost),
    'x-routing-key': key,
    ...(match.length > 0 && { 'x-binding-arguments': match }),
  }));
}

function queueRoute({ name, durable, exclusive, autoDelete }: QueueSpec, vhost: string): object {
  const queue = { name: name || undefined, durable, exclusive, autoDelete, vhost };
  return { address: literal(name), bindings: { amqp: { is: 'queue', queue, bindingVersion: BINDING_VERSION } } };
}

function exchangeBindings({ name, type, durable, autoDelete }: ExchangeSpec, vhost: string): object {
  const exchange = { name, type: BOUND_TYPES.includes(type) ? type : undefined, durable, autoDelete, vhost };
  return { amqp: { is: 'routingKey', exchange, bindingVersion: BINDING_VERSION } };
}

/** An address may hold no `?` or `#`, and braces only around a parameter. `null` is AsyncAPI's "unknown". */
function literal(text: string): string | null {
  return /^[^?#{}]+$/.test(text) ? text : null;
}

/** Wildcards become parameters too. */
function topicAddress(key: string): object {
  const words = wordsOf(key);
  const isVariable = (word: string) => WILDCARDS.has(word) || /^[\w-]+$/.test(paramOf(word) ?? '');
  if (key === '' || words.some((word) => word !== '' && !isVariable(word) && literal(word) === null))
    return { address: null };
  const parameters = new Map<string, object>(words.flatMap((word) => paramOf(word) ?? []).map((name) => [name, {}]));
  const address = words.map((word) => {
    const wildcard = WILDCARDS.get(word);
    if (wildcard === undefined) return word;
    let { name } = wildcard;
    for (let count = 2; parameters.has(name); count++) name = `${wildcard.name}${count}`;
    parameters.set(name, { description: wildcard.description });
    return `{${name}}`;
  });
  return { address: address.join('.'), ...(parameters.size > 0 && { parameters: Object.fromEntries(parameters) }) };
}

function infoOf(): object {
  let manifest: { name?: unknown; version?: unknown } | null = null;
  try {
    manifest = JSON.parse(readFileSync('package.json', 'utf8')) as object;
  } catch {
    // Both fields have a stand-in.
  }
  const textOr = (value: unknown, standIn: string) => (typeof value === 'string' ? value : standIn);
  return { title: textOr(manifest?.name, 'AMQP handlers'), version: textOr(manifest?.version, '0.0.0') };
}

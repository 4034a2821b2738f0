/** An AsyncAPI 3 document of what the app receives. Names are never put in descriptions, since those are Markdown. */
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
const ASYNCAPI_EXCHANGE_TYPES = ['topic', 'direct', 'fanout', 'headers'];
const WILDCARDS = new Map([
  ['*', { name: 'word', description: 'Any one word.' }],
  ['#', { name: 'words', description: 'Any number of words, or none.' }],
]);

export function toAsyncApi(topologies: readonly Topology[], warn: (line: string) => void): object {
  const document = new AsyncApiDocument(warn);
  for (const topology of topologies) document.add(topology);
  return document.build();
}

/** One of the document's maps, such as `channels`. Its keys are made unique, and safe to use in a `$ref`. */
class DocumentSection {
  readonly entries = new Map<string, object>();

  constructor(private readonly pointer: string) {}

  /** Returns the new entry's JSON pointer. */
  add(name: string, createEntry: (pointer: string) => object): string {
    const baseKey = name.replace(/[^A-Za-z0-9-]+/g, '_') || '_';
    let key = baseKey;
    for (let count = 2; this.entries.has(key); count++) key = `${baseKey}_${count}`;
    const pointer = `${this.pointer}/${key}`;
    this.entries.set(key, createEntry(pointer));
    return pointer;
  }

  toJSON(): object {
    return Object.fromEntries(this.entries);
  }
}

class AsyncApiDocument {
  readonly #servers = new DocumentSection('#/servers');
  readonly #channels = new DocumentSection('#/channels');
  readonly #operations = new DocumentSection('#/operations');
  readonly #messages = new DocumentSection('#/components/messages');
  readonly #schemas = new DocumentSection('#/components/schemas');
  readonly #schemaPointers = new Map<StandardSchema, string | undefined>();

  constructor(private readonly warn: (line: string) => void) {}

  build(): object {
    return {
      asyncapi: '3.0.0',
      info: readPackageInfo(),
      defaultContentType: 'application/json',
      servers: this.#servers,
      channels: this.#channels,
      operations: this.#operations,
      components: { messages: this.#messages, schemas: this.#schemas },
    };
  }

  add(topology: Topology): void {
    const { scheme, host, port, vhost } = topology.broker.connectOptions.endpoint;
    const server = this.#servers.add(topology.connection, () => ({
      host: `${isIPv6(host) ? `[${host}]` : host}:${port}`,
      protocol: scheme,
      ...(vhost !== '/' && { pathname: `/${encodeURIComponent(vhost)}` }),
    }));
    for (const consumer of topology.consumers.filter(
      ({ enabled, defaultHandler }) => enabled && !defaultHandler.internal,
    )) {
      for (const handler of consumer.handlers) this.#addHandler(handler, consumer, server, vhost);
    }
  }

  /** An operation has one channel and a channel has one address, so a handler gets one of each per routing key. */
  #addHandler(handler: HandlerPlan, consumer: QueuePlan, server: string, vhost: string): void {
    const { name, contract, failure } = handler;
    const message = this.#addMessage(name, contract?.schema);
    const reply = failure.end === 'answer' ? this.#addReply(handler, server) : undefined;
    for (const route of routesOf(handler.binding, consumer, vhost)) {
      const channel = this.#addChannel(name, route, server, message);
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

  #addReply({ name, contract }: HandlerPlan, server: string): object {
    const message = this.#addMessage(`${name} reply`, contract?.reply);
    const route = { address: null, description: `The queue in the request's reply-to property.` };
    return this.#addChannel(`${name} reply`, route, server, message);
  }

  /** Returns the references that an operation or a reply needs. */
  #addChannel(name: string, route: object, server: string, message: string): object {
    const channel = this.#channels.add(name, () => ({
      ...route,
      servers: [{ $ref: server }],
      messages: { message: { $ref: message } },
    }));
    return { channel: { $ref: channel }, messages: [{ $ref: `${channel}/messages/message` }] };
  }

  #addMessage(name: string, schema: StandardSchema | undefined): string {
    const payload = schema && this.#addPayloadSchema(name, schema);
    return this.#messages.add(name, () => ({ title: name, payload: payload && { $ref: payload } }));
  }

  #addPayloadSchema(name: string, schema: StandardSchema): string | undefined {
    if (this.#schemaPointers.has(schema)) return this.#schemaPointers.get(schema);
    let pointer: string | undefined;
    try {
      pointer = this.#schemas.add(name, (schemaPointer) => jsonSchemaAt(schemaPointer, schema));
    } catch (error) {
      this.warn(`The schema of ${name} is left out: ${messageOf(error)}`);
    }
    this.#schemaPointers.set(schema, pointer);
    return pointer;
  }
}

/** For a handler without a binding of its own, the route is its queue. */
function routesOf(binding: BindingPlan | undefined, { queue, slice }: QueuePlan, vhost: string): object[] {
  const exchange = slice.exchanges.find(({ spec }) => spec.name === binding?.source);
  if (binding === undefined || exchange === undefined) return [queueRoute(queue.spec, vhost)];
  const types = new ExchangeTypes(slice.exchanges);
  const bindingArguments = describeTable(binding.table);
  return keysOf(binding, types).map((key) => ({
    ...(types.of(binding.source) === 'topic' ? topicAddress(key) : { address: literalAddress(key) }),
    bindings: exchangeBindings(exchange.spec, vhost),
    'x-routing-key': key,
    ...(bindingArguments.length > 0 && { 'x-binding-arguments': bindingArguments }),
  }));
}

function queueRoute({ name, durable, exclusive, autoDelete }: QueueSpec, vhost: string): object {
  const queue = { name: name || undefined, durable, exclusive, autoDelete, vhost };
  return { address: literalAddress(name), bindings: { amqp: { is: 'queue', queue, bindingVersion: BINDING_VERSION } } };
}

function exchangeBindings({ name, type, durable, autoDelete }: ExchangeSpec, vhost: string): object {
  const exchange = {
    name,
    type: ASYNCAPI_EXCHANGE_TYPES.includes(type) ? type : undefined,
    durable,
    autoDelete,
    vhost,
  };
  return { amqp: { is: 'routingKey', exchange, bindingVersion: BINDING_VERSION } };
}

/**
 * An address may not contain `?` or `#`, or braces except around a parameter. For such text this returns `null`,
 * AsyncAPI's "unknown".
 */
function literalAddress(text: string): string | null {
  return /^[^?#{}]+$/.test(text) ? text : null;
}

/** The address for a topic pattern. Both named parameters and wildcards become AsyncAPI parameters. */
function topicAddress(key: string): object {
  const words = wordsOf(key);
  const isVariable = (word: string) => WILDCARDS.has(word) || /^[\w-]+$/.test(paramOf(word) ?? '');
  if (key === '' || words.some((word) => word !== '' && !isVariable(word) && literalAddress(word) === null))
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

function readPackageInfo(): object {
  let manifest: { name?: unknown; version?: unknown } | null = null;
  try {
    manifest = JSON.parse(readFileSync('package.json', 'utf8')) as object;
  } catch {
    // Without a readable package.json, both fields use their fallback.
  }
  const textOr = (value: unknown, fallback: string) => (typeof value === 'string' ? value : fallback);
  return { title: textOr(manifest?.name, 'AMQP handlers'), version: textOr(manifest?.version, '0.0.0') };
}

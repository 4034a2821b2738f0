import { randomBytes } from 'node:crypto';
import type { TopologyAdmin } from '../../core/driver.js';
import { AmqpError, hasCode, onCode, type AmqpErrorCode } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { BindingSpec, ExchangeSpec, QueueSpec } from '../../core/topology.js';
import { describeExchange, exchangeTypeIn } from '../../wire/rabbitmq.js';
import { refusal } from '../../wire/unencodable.js';
import { escapeSegment, queueAddress } from '../codec/conventions.js';
import { fromHeaderValue, toHeaderValue } from '../codec/header-values.js';
import type { Value } from '../codec/types.js';
import type { Management, Response } from './management.js';

const NESTING = 64;

export function exchangeAddress(exchange: string): string {
  return `/exchanges/${escapeSegment(exchange)}`;
}

export class RabbitMqTopology implements TopologyAdmin {
  readonly #management: Management;

  constructor(management: Management) {
    this.#management = management;
  }

  async declareExchange({ name, type, durable, autoDelete, internal, arguments: args }: ExchangeSpec): Promise<void> {
    await this.#call('PUT', exchangeAddress(name), {
      type,
      durable,
      auto_delete: autoDelete,
      internal,
      arguments: args,
    });
  }

  /** Over this protocol the broker names no queues, and keeps its own prefix `amq.gen-` to itself. */
  async declareQueue(queue: QueueSpec, onCount?: (messages: number) => void): Promise<string> {
    const { durable, exclusive, autoDelete, arguments: args } = queue;
    const name = queue.name || `amqp-kit.gen-${randomBytes(16).toString('base64url')}`;
    const fields = { durable, exclusive, auto_delete: autoDelete, arguments: args };
    const declared = await this.#call('PUT', queueAddress(name), fields);
    onCount?.(Number(fieldOf(declared, 'message_count')));
    return name;
  }

  async bind({ source, destination, destinationType, routingKey, arguments: args }: BindingSpec): Promise<void> {
    const binding = {
      source,
      [`destination_${destinationType}`]: destination,
      binding_key: routingKey,
      arguments: args,
    };
    await this.#call('POST', '/bindings', binding);
  }

  /** Rejects with `NOT_FOUND` if the exchange is missing. Resolves with false if the user may not publish to it. */
  async checkExchange(name: string): Promise<boolean> {
    return (
      name === '' || this.#management.probe(exchangeAddress(name)).then(() => true, onCode('ACCESS_REFUSED', false))
    );
  }

  findExchange(name: string): Promise<{ type?: string } | undefined> {
    return describeExchange(name, this.checkExchange(name), () => this.#learnType(name));
  }

  async findQueue(name: string): Promise<{ messages: number; consumers: number } | undefined> {
    if (name === '') return undefined;
    const queue = await this.#call('GET', queueAddress(name)).catch(onCode('NOT_FOUND', undefined));
    return (
      queue && {
        messages: Number(fieldOf(queue, 'message_count')),
        consumers: Number(fieldOf(queue, 'consumer_count')),
      }
    );
  }

  /** `undefined` if the user may not look. */
  async isStream(name: string): Promise<boolean | undefined> {
    const queue = await this.#call('GET', queueAddress(name)).catch(onCode('ACCESS_REFUSED', undefined));
    return queue && fieldOf(queue, 'type') === 'stream';
  }

  async deleteQueue(name: string): Promise<void> {
    await this.#call('DELETE', queueAddress(name));
  }

  async purgeQueue(name: string): Promise<number> {
    return Number(fieldOf(await this.#call('DELETE', `${queueAddress(name)}/messages`), 'message_count'));
  }

  async renewToken(token: string): Promise<void> {
    checked(await this.#management.request('PUT', '/auth/tokens', Buffer.from(token)));
  }

  async #learnType(name: string): Promise<string | undefined> {
    try {
      await this.#call('PUT', exchangeAddress(name), { type: 'topic' });
      return 'topic';
    } catch (error) {
      if (hasCode(error, 'TOPOLOGY_MISMATCH')) return exchangeTypeIn(error.replyText);
      return onCode('ACCESS_REFUSED', undefined)(error);
    }
  }

  async #call(method: string, path: string, fields?: FieldTable): Promise<Response> {
    return checked(await this.#management.request(method, path, fields && encode(fields)));
  }
}

function encode(fields: FieldTable): Value {
  try {
    return fromHeaderValue(fields, NESTING);
  } catch (error) {
    throw refusal('CONFIG_INVALID', 'Cannot declare it', error);
  }
}

function fieldOf({ fields }: Response, name: string): unknown {
  return toHeaderValue(fields.get(name) ?? null, false);
}

function checked(response: Response): Response {
  const { status, text } = response;
  if (status >= 200 && status < 300) return response;
  throw new AmqpError(codeOf(response), `The broker refused: ${status} ${text}`, {
    replyCode: status,
    replyText: text,
  });
}

/** RabbitMQ answers 400 or 409 for many faults, so only its words tell them apart. */
function codeOf({ status, text }: Response): AmqpErrorCode {
  if (text.includes('inequivalent arg')) return 'TOPOLOGY_MISMATCH';
  if (text.includes('exclusive access')) return 'RESOURCE_LOCKED';
  if (text.includes('is deprecated')) return 'UNSUPPORTED';
  if (status === 404 || /^no (queue|exchange) |is down or inaccessible|process is stopped|has crashed/.test(text))
    return 'NOT_FOUND';
  if (status === 403) return 'ACCESS_REFUSED';
  return status === 503 ? 'TIMEOUT' : 'PRECONDITION_FAILED';
}

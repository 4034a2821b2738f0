import { constants } from 'node:buffer';
import { AmqpError, messageOf } from '../../core/errors.js';
import type { MessageProperties } from '../../core/message.js';
import { isRecord, suggest } from '../../core/schema.js';
import {
  Bodies,
  check,
  DEFAULT_TIMEOUT_MS,
  destinationOf,
  isThenable,
  paramOf,
  readBodyFormat,
  refused,
  uncomposable,
  wordsOf,
  type AmqpContext,
  type Checked,
  type Contract,
  type Eventually,
  type PublishOptions,
  type Runtime,
} from '../../runtime/index.js';
import { exchangeOf, isContract } from '../contract.js';

/** A message as it was at the call, which can be sent later. */
export interface Draft {
  readonly exchange: string;
  readonly routingKey: string;
  /** The finished body, unless a codec or a transformer has yet to see it. */
  readonly payload: unknown;
  readonly options: PublishOptions;
  readonly timeoutMs: number;
  /** Set while an asynchronous schema is at work. Rejects with an `AmqpError` if the message must not go. */
  readonly approval?: Promise<void>;
}

/**
 * Checks what goes out. A schema sees the payload as the receiver will, encoded and decoded again, so that what JSON
 * changes, such as a `Date`, fails here instead of being parked there. Its output is dropped: the receiver makes its own.
 */
export class Drafts {
  readonly #bodies: Bodies;
  readonly #codecTypes: ReadonlySet<string | undefined>;

  constructor(private readonly runtime: Runtime) {
    const { codecs = {} } = runtime.env.options;
    this.#bodies = new Bodies(codecs, constants.MAX_LENGTH);
    this.#codecTypes = new Set(Object.keys(codecs).map((type) => readBodyFormat(type).type));
  }

  /** Throws an `AmqpError`. */
  plain(exchange: string, routingKey: string, payload: unknown, options: PublishOptions | undefined): Draft {
    return refusing(exchange, routingKey, () => this.#compose(exchange, routingKey, payload, options).draft);
  }

  /** Throws an `AmqpError`. */
  of(contract: unknown, payload: unknown, given: unknown): Draft {
    if (!isContract(contract)) {
      throw invalid(`Can't publish: the destination must be given as strings, or as a contract from defineMessage()`);
    }
    const exchange = exchangeOf(contract);
    const { draft, received } = refusing(exchange, contract.routingKey, () => {
      if (!isRecord(given ?? {})) throw invalid('the options must be an object');
      const { params, ...options } = (given ?? {}) as PublishOptions & { params?: unknown };
      const { draft, receive } = this.#compose(exchange, keyOf(contract, params ?? {}), payload, options);
      return { draft, received: receive() };
    });
    const approval = approve(contract, received, destinationOf(exchange, draft.routingKey));
    return approval ? { ...draft, approval } : draft;
  }

  /** A reply as its caller will get it. */
  received(reply: unknown, { queue, exchange }: AmqpContext): unknown {
    if (reply === undefined || this.runtime.env.transformers.forDelivery(queue, exchange)?.outbound) return reply;
    const properties: MessageProperties = {};
    return this.#bodies.decode(bytesOf(this.#bodies.encode(reply, properties)), properties);
  }

  #compose(exchange: string, routingKey: string, payload: unknown, given: PublishOptions | undefined) {
    const { composer, env } = this.runtime;
    const merged = composer.optionsFor(exchange, routingKey, given);
    const options = { ...given, headers: given?.headers && { ...given.headers } };
    const draft = { exchange, routingKey, payload, options, timeoutMs: merged.timeoutMs ?? DEFAULT_TIMEOUT_MS };
    // Only the receiver's own transformer knows how to undo this one.
    if (env.transformers.forPublish(exchange, routingKey)?.outbound) return { draft, receive: () => payload };

    const properties = composer.propertiesOf(merged, true);
    const body = bytesOf(this.#bodies.encode(payload, properties));
    if (this.#codecTypes.size === 0 || !this.#codecTypes.has(readBodyFormat(properties.contentType).type)) {
      draft.payload = body;
      options.contentType = properties.contentType;
    }
    return { draft, receive: () => this.#bodies.decode(body, properties) };
  }
}

function keyOf({ routingKey }: Contract, params: unknown): string {
  if (!isRecord(params)) throw invalid('params must be an object');
  const words = wordsOf(routingKey);
  const names = words.map(paramOf);
  for (const name of Object.keys(params)) {
    if (names.includes(name)) continue;
    const known = names.filter((other) => other !== undefined);
    throw invalid(`the key has no param named ${name}; ${suggest(name, known)}`);
  }
  return names.map((name, index) => (name ? wordOf(name, params[name]) : words[index])).join('.');
}

function wordOf(name: string, value: unknown): string {
  if (value === undefined || value === null) throw invalid(`params.${name} is missing`);
  if (typeof value !== 'string') throw invalid(`params.${name} must be a string`);
  if (value === '') throw invalid(`params.${name} is empty`);
  if (value.includes('.')) throw invalid(`params.${name} holds a dot, which would split it into two words of the key`);
  return value;
}

function approve({ schema }: Contract, payload: unknown, destination: string): Promise<void> | undefined {
  const judge = ({ problems }: Checked): undefined => {
    if (problems) throw refused(destination, invalid(`the payload breaks its contract: ${problems.join('; ')}`));
  };
  // A schema that breaks, as when its database is down, has said nothing about the message.
  const broke = (cause: unknown): never => {
    const message = `A message to ${destination} was not sent: its schema threw: ${messageOf(cause)}`;
    throw new AmqpError('NOT_SENT', message, { cause });
  };
  let answer: Eventually<Checked>;
  try {
    answer = check(schema, payload);
  } catch (error) {
    return broke(error);
  }
  return isThenable(answer) ? answer.then(judge, broke) : judge(answer);
}

function refusing<T>(exchange: string, routingKey: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw uncomposable(exchange, routingKey, error);
  }
}

function bytesOf(body: Uint8Array | string): Buffer {
  return typeof body === 'string' ? Buffer.from(body) : Buffer.from(body.buffer, body.byteOffset, body.length);
}

function invalid(problem: string): AmqpError {
  return new AmqpError('INVALID_MESSAGE', problem);
}

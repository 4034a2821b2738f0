import { AmqpError } from '../../core/errors.js';
import type { MessageProperties } from '../../core/message.js';
import { isRecord, MAX_TIMER_MS, suggest } from '../../core/schema.js';
import { FILTER_HEADER } from '../../core/stream.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { Environment } from '../pipeline/environment.js';
import { newMessageId } from './message-id.js';
import { transform, type Transformer } from './transformers.js';

export const DEFAULT_TIMEOUT_MS = 15_000;

const TEXT_OPTIONS = [
  'contentType',
  'contentEncoding',
  'correlationId',
  'replyTo',
  'messageId',
  'type',
  'userId',
  'appId',
  'clusterId',
  'filterValue',
  'partitionKey',
];

/** What each option must be. Ranges and lengths are the encoder's to check. */
const OPTIONS = new Map<string, readonly [expected: string, test: (value: unknown) => boolean]>([
  ...TEXT_OPTIONS.map((name) => [name, ['a string', (value: unknown) => typeof value === 'string']] as const),
  ['headers', ['an object', isRecord]],
  ['deliveryMode', ['1 or 2', (value) => value === 1 || value === 2]],
  ['priority', ['a whole number', Number.isInteger]],
  ['expiration', ['a whole number of milliseconds', (value) => /^\d+$/.test(String(value))]],
  ['timestamp', ['a Date', (value) => typeof (value as Partial<Date>).getTime === 'function']],
  ['persistent', ['true or false', (value) => typeof value === 'boolean']],
  ['mandatory', ['true or false', (value) => typeof value === 'boolean']],
  [
    'timeoutMs',
    [`from 1 to ${MAX_TIMER_MS}`, (value) => typeof value === 'number' && value >= 1 && value <= MAX_TIMER_MS],
  ],
  ['producer', ['a name', (value) => typeof value === 'string' && value !== '']],
  [
    'publishingId',
    ['a bigint from 1 to 2^63 - 1', (value) => typeof value === 'bigint' && value > 0n && value < 2n ** 63n],
  ],
  ['signal', ['an AbortSignal', (value) => typeof (value as Partial<AbortSignal>).aborted === 'boolean']],
]);

/** Builds a message's properties and body from what a caller gave. Everything here throws `INVALID_MESSAGE`. */
export class MessageFactory {
  readonly #defaults: PublishOptions;
  #date = new Date();

  constructor(
    private readonly env: Environment,
    private readonly maxBodyBytes: number,
  ) {
    this.#defaults = env.options.defaults?.publish ?? {};
  }

  /** Checks a call's arguments, and lays its options over the defaults. */
  optionsFor(exchange: string, routingKey: string, options: PublishOptions | undefined): PublishOptions {
    if (typeof exchange !== 'string' || typeof routingKey !== 'string')
      throw invalid('the destination must be given as strings');
    if (options === undefined) return this.#defaults;
    if (!isRecord(options)) throw invalid('the options must be an object');
    const merged: Record<string, unknown> = { ...this.#defaults };
    if (options.persistent !== undefined) delete merged.deliveryMode;
    for (const name in options) {
      const value = options[name];
      if (value === undefined || value === null) continue;
      const rule = OPTIONS.get(name);
      if (rule === undefined) throw invalid(`${name} is not an option; ${suggest(name, [...OPTIONS.keys()])}`);
      if (!rule[1](value)) throw invalid(`${name} must be ${rule[0]}`);
      merged[name] = name === 'headers' && this.#defaults.headers ? { ...this.#defaults.headers, ...value } : value;
    }
    return merged;
  }

  propertiesOf(options: PublishOptions, persistentByDefault: boolean): MessageProperties {
    return {
      contentType: options.contentType,
      contentEncoding: options.contentEncoding,
      headers: headersOf(options),
      deliveryMode: options.deliveryMode ?? ((options.persistent ?? persistentByDefault) ? 2 : 1),
      priority: options.priority,
      correlationId: options.correlationId,
      replyTo: options.replyTo,
      expiration: options.expiration?.toString(),
      messageId: options.messageId ?? newMessageId(),
      timestamp: options.timestamp ?? this.#now(),
      type: options.type,
      userId: options.userId,
      appId: options.appId,
      clusterId: options.clusterId,
    };
  }

  /** Fills in the content type. */
  bodyOf(
    exchange: string,
    routingKey: string,
    payload: unknown,
    properties: MessageProperties,
    transformer: Transformer | undefined,
  ): Uint8Array | string {
    const outbound = transformer?.outbound
      ? transform(transformer, 'outbound', payload, {
          exchange,
          routingKey,
          properties,
          headers: (properties.headers ??= {}),
        })
      : payload;
    const body = this.env.bodies.encode(outbound, properties);
    // UTF-8 takes at most three bytes for a string's unit, so most bodies need no counting.
    const bytes =
      typeof body === 'string' && body.length * 3 > this.maxBodyBytes ? Buffer.byteLength(body) : body.length;
    if (bytes > this.maxBodyBytes) {
      throw invalid(`the body has ${bytes} bytes, above limits.maxOutboundBodyBytes (${this.maxBodyBytes})`);
    }
    return body;
  }

  /** Messages of one millisecond share a `Date`, which is slow to make. */
  #now(): Date {
    const now = Date.now();
    return this.#date.getTime() === now ? this.#date : (this.#date = new Date(now));
  }
}

/** A copy, since the message may wait while the caller reuses its object. */
function headersOf({ headers, filterValue }: PublishOptions): MessageProperties['headers'] {
  return filterValue === undefined ? headers && { ...headers } : { ...headers, [FILTER_HEADER]: filterValue };
}

function invalid(problem: string): AmqpError {
  return new AmqpError('INVALID_MESSAGE', problem);
}

import { invalidConfig } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { MessageProperties } from '../../core/message.js';
import { isRecord, MAX_TIMER_MS, suggest } from '../../core/schema.js';
import { FILTER_HEADER } from '../../core/stream.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { RuntimeOptions } from '../options/runtime-options.js';
import { roughSizeOf } from '../support/rough-size.js';
import type { Bodies } from './bodies.js';
import { withoutBookkeeping } from './bookkeeping.js';
import { isMislabelled } from './compression.js';
import { exchangeNameOf, isContract, routingKeyOf, type Contract } from './contract.js';
import { invalidMessage } from './errors.js';
import type { IncomingMessage } from './handler-call.js';
import { newMessageId } from './message-id.js';
import { OutgoingMessage, type Address, type Send } from './outgoing-message.js';
import { transform, type Transformers } from './transformers.js';

export const DEFAULT_TIMEOUT_MS = 15_000;

const CONTENT_OPTIONS = ['contentType', 'contentEncoding', 'type', 'filterValue'];
const ID_OPTIONS = ['correlationId', 'replyTo', 'messageId', 'userId', 'appId', 'clusterId', 'partitionKey'];
const TEXT_OPTIONS = [...CONTENT_OPTIONS, ...ID_OPTIONS];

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
  ['delayMs', ['a number of milliseconds', Number.isFinite]],
  ['deliverAt', ['a valid Date', (value) => Number.isFinite((value as Partial<Date>).getTime?.())]],
  ['producer', ['a name', (value) => typeof value === 'string' && value !== '']],
  [
    'publishingId',
    ['a bigint from 1 to 2^63 - 1', (value) => typeof value === 'bigint' && value > 0n && value < 2n ** 63n],
  ],
  ['signal', ['an AbortSignal', (value) => typeof (value as Partial<AbortSignal>).aborted === 'boolean']],
]);

/** golevelup's caller ignores a reply that doesn't echo this header. */
const REQUEST_ID = 'X-Request-ID';
const NO_OPTIONS: PublishOptions = {};

/** What a reply holds, in one wire format. No payload is an empty body with no content type. */
export interface ReplyContent {
  readonly payload: unknown;
  readonly headers?: FieldTable;
  readonly options?: PublishOptions;
  /** Whether the payload skips the outbound transformer. */
  readonly untransformed?: boolean;
}

/** The one place that builds a publish, a request or a reply. It throws `INVALID_MESSAGE` for a bad one. */
export class MessageFactory {
  readonly #defaults: PublishOptions;
  readonly #mayDelay: boolean;
  #date = new Date();

  constructor(
    options: RuntimeOptions,
    private readonly bodies: Bodies,
    private readonly transformers: Transformers,
    private readonly maxBodyBytes: number,
  ) {
    this.#defaults = options.defaults?.publish ?? NO_OPTIONS;
    this.#mayDelay = options.delays !== undefined;
  }

  /** `to` is an exchange or a contract, which brings its own key. The arguments are a user's, so they may be anything. */
  create(
    kind: 'send' | 'request',
    to: string | Contract,
    routingKey: string,
    payload: unknown,
    given: PublishOptions | undefined,
    transmit: Send,
  ): OutgoingMessage {
    if (typeof to !== 'string' || typeof routingKey !== 'string')
      return this.#byContract(kind, to, payload, given, transmit);
    const options = this.#withDefaults(given);
    const properties = this.#propertiesOf(options, kind === 'send');
    const transformer = this.transformers.forPublish(to, routingKey);
    return new OutgoingMessage(kind, to, routingKey, payload, options, properties, transformer, transmit);
  }

  /** Without `options`, a reply gets no id, no timestamp and none of the defaults. */
  reply(request: IncomingMessage, content: ReplyContent, transmit: Send): OutgoingMessage {
    const { queue, exchange, properties: asked } = request.context;
    const { replyTo = '' } = asked;
    const options = content.options ? this.#withDefaults(content.options) : NO_OPTIONS;
    const properties = content.options ? this.#propertiesOf(options, false) : {};
    properties.correlationId = asked.correlationId;
    const echoed = asked.headers?.[REQUEST_ID] === undefined ? undefined : { [REQUEST_ID]: asked.headers[REQUEST_ID] };
    if (content.headers || echoed) properties.headers = { ...properties.headers, ...content.headers, ...echoed };
    const transformer = content.untransformed ? undefined : this.transformers.forDelivery(queue, exchange);
    const { payload } = content;
    const reply = new OutgoingMessage('reply', '', replyTo, payload, options, properties, transformer, transmit);
    reply.request = request;
    if (payload === undefined) reply.body = '';
    return reply;
  }

  /** Transforms and encodes the payload, and fills in the content type. A second call returns the same body. */
  encode(message: OutgoingMessage): Uint8Array | string {
    if (message.body !== undefined) return message.body;
    const { properties, transformer } = message;
    let { payload } = message;
    if (transformer?.outbound) {
      const { exchange, routingKey } = message.request?.context ?? message;
      const headers = (properties.headers ??= {});
      payload = transform(transformer, 'outbound', payload, { exchange, routingKey, properties, headers });
    }
    const body = this.bodies.encode(payload, properties);
    // UTF-8 takes at most three bytes for a string's unit, so most bodies need no counting.
    const bytes =
      typeof body === 'string' && body.length * 3 > this.maxBodyBytes ? Buffer.byteLength(body) : body.length;
    if (bytes > this.maxBodyBytes) {
      throw invalidMessage(`the body has ${bytes} bytes, above limits.maxOutboundBodyBytes (${this.maxBodyBytes})`);
    }
    if (properties.headers !== undefined) {
      // A handler that passes its message's headers on would label the new body as the old one was compressed.
      if (isMislabelled(body, properties.headers))
        properties.headers = { ...properties.headers, compression: undefined };
      message.headerBytes = roughSizeOf(properties.headers, 4);
    }
    return (message.body = body);
  }

  #byContract(kind: 'send' | 'request', to: unknown, payload: unknown, given: unknown, transmit: Send) {
    if (!isContract(to))
      throw invalidMessage('the destination must be given as strings, or as a contract from defineMessage()');
    if (!isRecord(given ?? {})) throw invalidMessage('the options must be an object');
    const { params, ...options } = (given ?? {}) as PublishOptions & { params?: unknown };
    const message = this.create(kind, exchangeNameOf(to), routingKeyOf(to, params ?? {}), payload, options, transmit);
    message.contract = to;
    return message;
  }

  /** Checks a call's options, and lays them over the defaults. */
  #withDefaults(options: PublishOptions | undefined): PublishOptions {
    if (options === undefined) return this.#defaults;
    if (!isRecord(options)) throw invalidMessage('the options must be an object');
    const merged: Record<string, unknown> = { ...this.#defaults };
    if (options.persistent !== undefined) delete merged.deliveryMode;
    for (const name in options) {
      const value = options[name];
      if (value === undefined || value === null) continue;
      const rule = OPTIONS.get(name);
      if (rule === undefined) throw invalidMessage(`${name} is not an option; ${suggest(name, [...OPTIONS.keys()])}`);
      if (!rule[1](value)) throw invalidMessage(`${name} must be ${rule[0]}`);
      merged[name] = name === 'headers' && this.#defaults.headers ? { ...this.#defaults.headers, ...value } : value;
    }
    if (!this.#mayDelay && (options.delayMs ?? options.deliverAt ?? undefined) !== undefined)
      throw invalidConfig(
        `delayMs and deliverAt need the delays option, as in forRoot({ delays: { name: 'billing' } })`,
      );
    return merged;
  }

  #propertiesOf(options: PublishOptions, persistentByDefault: boolean): MessageProperties {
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

  /** Messages of one millisecond share a `Date`, which is slow to make. */
  #now(): Date {
    const now = Date.now();
    return this.#date.getTime() === now ? this.#date : (this.#date = new Date(now));
  }
}

/** A copy, since the message may wait while the caller reuses its object. */
function headersOf({ headers, filterValue }: PublishOptions): MessageProperties['headers'] {
  const own = headers && withoutBookkeeping(headers);
  return filterValue === undefined ? own : { ...own, [FILTER_HEADER]: filterValue };
}

/** The address that a caller asked for, as far as it is text. For the error of a message that couldn't be built. */
export function addressOf(to: unknown, routingKey: unknown): Address {
  if (isContract(to)) return { exchange: exchangeNameOf(to), routingKey: to.routingKey };
  return { exchange: typeof to === 'string' ? to : '', routingKey: typeof routingKey === 'string' ? routingKey : '' };
}

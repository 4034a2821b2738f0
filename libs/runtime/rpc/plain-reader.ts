import { AmqpError, messageOf, unsupported } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import type { InboundMessage } from '../../core/message.js';
import { isRecord } from '../../core/schema.js';
import type { Bodies } from '../message/bodies.js';
import { mayBeCompressed } from '../message/compression.js';
import { invalidMessage } from '../message/errors.js';
import { afterInflating } from '../message/large-replies.js';
import type { OutgoingMessage } from '../message/outgoing-message.js';
import { transform } from '../message/transformers.js';
import type { PublishOptions } from '../options/publish-options.js';
import { roughSizeOf } from '../support/rough-size.js';
import { Sequence } from '../support/sequence.js';
import { gapBefore, RPC_HEADER } from './headers.js';
import type { PendingRequest, ReplyReader } from './pending-request.js';

/** The properties that a request sets itself. */
const OWN_OPTIONS = ['replyTo', 'expiration', 'mandatory'] as const;
const STREAM_OPTIONS = ['producer', 'publishingId', 'partitionKey'] as const;

/** A request isn't persistent unless `persistent` says so: its caller wouldn't outlive a broker's restart. */
export type RequestOptions = Omit<
  PublishOptions,
  (typeof OWN_OPTIONS | typeof STREAM_OPTIONS)[number] | 'delayMs' | 'deliverAt'
>;

/** Reads one request's replies in the plain format: a bare body, with errors and stream positions in headers. */
export class PlainReader implements ReplyReader {
  #received = 0;
  /** Keeps the replies in order from the first compressed one on, since a large one is decompressed in the background. */
  #sequence: Sequence | undefined;

  constructor(
    private readonly bodies: Bodies,
    private readonly stream: boolean,
  ) {}

  prepare(request: OutgoingMessage, given: PublishOptions | undefined): void {
    const { properties, options } = request;
    const own = given && OWN_OPTIONS.find((name) => given[name] !== undefined);
    if (own) throw invalidMessage(`a request sets its own ${own}`);
    const foreign = given && STREAM_OPTIONS.find((name) => options[name] !== undefined);
    if (foreign) throw unsupported(`${foreign} is for streams, not for requests`);
    // It would match every reply that has no id.
    if (options.correlationId === '') throw invalidMessage('correlationId must not be empty');
    if (request.payload === undefined) leaveEmpty(request);
    if (this.stream) (properties.headers ??= {})[RPC_HEADER.stream] = true;
    else if (properties.headers) properties.headers[RPC_HEADER.stream] = undefined;
  }

  read(reply: InboundMessage, request: PendingRequest): void {
    if (this.#sequence === undefined && !mayBeCompressed(reply.properties)) return this.#read(reply, request);
    this.#sequence ??= new Sequence((error) => request.failOnUnreadable(error));
    this.#sequence.add(() => request.open && afterInflating(reply, this.bodies, () => this.#read(reply, request)));
  }

  #read(reply: InboundMessage, request: PendingRequest): void {
    const { headers } = reply.properties;
    if (headers?.[RPC_HEADER.error] !== undefined) return request.end(this.#remoteError(reply, request));
    if (this.stream) {
      const gap = gapBefore(headers, this.#received++, request.destination);
      if (gap || headers?.[RPC_HEADER.end] !== undefined) return request.end(gap);
    }
    let value: unknown;
    try {
      value = this.#decode(reply, request.message);
    } catch (error) {
      return request.failOnUnreadable(error);
    }
    const thrown = springExceptionIn(value, headers);
    if (thrown) request.end(remoteFailure(request.destination, messageOf(thrown.message ?? 'an exception'), thrown));
    else if (this.stream) request.emit(value);
    else request.endWith(value);
  }

  #decode({ body, properties, defect }: InboundMessage, { exchange, routingKey, transformer }: OutgoingMessage) {
    if (defect) throw defect;
    if (body.length === 0 && properties.contentType === undefined) return undefined;
    const value = this.bodies.decode(body, properties);
    if (transformer === undefined) return value;
    const headers = properties.headers ?? {};
    return transform(transformer, 'inbound', value, { exchange, routingKey, properties, headers });
  }

  #remoteError({ body, properties }: InboundMessage, { destination }: PendingRequest): AmqpError {
    const summary = messageOf(properties.headers?.[RPC_HEADER.error]);
    let remote: unknown = summary;
    try {
      if (body.length > 0) remote = this.bodies.decode(body, properties);
    } catch {
      // The header says enough.
    }
    return remoteFailure(destination, summary, remote);
  }
}

function remoteFailure(destination: string, summary: string, remote: unknown): AmqpError {
  return new AmqpError('RPC_REMOTE', `The request to ${destination} failed: ${summary}`, { remote });
}

/**
 * A Spring listener with `returnExceptions` answers a failure with `{ exception, value: null }`. Its type header still
 * names the type of a success, so only the shape tells.
 */
function springExceptionIn(value: unknown, headers: FieldTable | undefined): Record<string, unknown> | undefined {
  if (headers?.__TypeId__ === undefined || !isRecord(value) || value.value !== null) return undefined;
  const { exception } = value;
  const isThrowable = isRecord(exception) && Array.isArray(exception.stackTrace);
  return isThrowable && Object.keys(value).length === 2 ? exception : undefined;
}

/** Like a reply of `undefined`, it has an empty body, and passes no codec or transformer. */
function leaveEmpty(request: OutgoingMessage): void {
  const { properties } = request;
  properties.contentType = properties.contentEncoding = undefined;
  (properties.headers ??= {})[RPC_HEADER.noPayload] = true;
  request.body = '';
  request.headerBytes = roughSizeOf(properties.headers, 4);
}

import { isUint8Array } from 'node:util/types';
import type { OutcomeSink } from '../../core/driver.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { refusal, Unencodable } from '../../wire/unencodable.js';
import { FRAME_OVERHEAD } from '../codec/frames.js';
import { writeBody } from '../codec/hot-frames.js';
import { writeContentHeader, type WritableProperties } from '../codec/properties.js';
import { PublishMethod } from '../codec/publish-method.js';
import type { Confirms } from './confirms.js';
import type { Context } from './context.js';
import type { Inbox } from './inbox.js';
import type { Sent } from './return-match.js';

export const DIRECT_REPLY_TO = 'amq.rabbitmq.reply-to';

/** RabbitMQ's usual limit. Larger body frames would gain nothing, and need larger buffers. */
const LARGEST_BODY_FRAME = 128 * 1024;
const TEN_YEARS_MS = 315_360_000_000;

type Body = Uint8Array | string;

/** The sending half of a channel: checks a message and encodes it straight into the outgoing batch. */
export class Publisher {
  /** Set once the channel is in confirm mode. */
  confirms: Confirms | undefined;

  readonly #context: Context;
  readonly #channel: number;
  readonly #inbox: Inbox;
  readonly #method: PublishMethod;
  readonly #bodyBytesPerFrame: number;

  constructor(context: Context, channel: number, inbox: Inbox) {
    this.#context = context;
    this.#channel = channel;
    this.#inbox = inbox;
    this.#method = new PublishMethod(channel);
    this.#bodyBytesPerFrame = Math.min(context.frameMax, LARGEST_BODY_FRAME) - FRAME_OVERHEAD;
  }

  /** Throws `INVALID_MESSAGE` with nothing written and no sequence number taken. */
  publish(
    exchange: string,
    routingKey: string,
    body: Body,
    properties: WritableProperties,
    mandatory: boolean,
    sink: OutcomeSink,
    bodyBytes?: number,
  ): void {
    const writer = this.#context.transport.writer();
    const start = writer.length;
    let size: number;
    try {
      size = this.#measure(body, bodyBytes);
      this.#method.write(writer, exchange, routingKey, mandatory);
      this.#writeHeader(writer, size, properties);
    } catch (error) {
      writer.length = start;
      throw refusal('INVALID_MESSAGE', 'Cannot publish the message', error);
    }
    this.#writeBody(writer, body, size);
    this.confirms?.add(sink, mandatory ? sent(exchange, routingKey, body, properties) : undefined);
    this.#context.counters.published++;
  }

  #measure(body: Body, known: number | undefined): number {
    // `isUint8Array` knows the arrays of other realms too, but costs more.
    if (typeof body !== 'string' && !(body instanceof Uint8Array || isUint8Array(body)))
      throw new Unencodable('must be a string or bytes', 'body');
    const size = typeof body === 'string' ? (known ?? Buffer.byteLength(body)) : body.length;
    const limit = this.#context.limits.maxOutboundBodyBytes;
    if (size > limit) throw new Unencodable(`is ${size} bytes, and limits.maxOutboundBodyBytes is ${limit}`, 'body');
    return size;
  }

  /** RabbitMQ answers each of these faults by closing the channel or the connection. */
  #writeHeader(writer: ByteWriter, bodySize: number, properties: WritableProperties): void {
    const { frameMax, limits } = this.#context;
    const size = writeContentHeader(writer, this.#channel, bodySize, properties, limits.maxNesting);
    if (size > frameMax) {
      throw new Unencodable(`and properties take ${size} bytes, and must fit one frame of ${frameMax}`, 'headers');
    }
    const { expiration, headers, replyTo } = properties;
    if (expiration !== undefined && expiration !== null) checkExpiration(expiration);
    if (headers?.CC !== undefined) checkRoutes(headers.CC, 'headers.CC');
    if (headers?.BCC !== undefined) checkRoutes(headers.BCC, 'headers.BCC');
    if (replyTo === DIRECT_REPLY_TO && !this.#inbox.consumes(DIRECT_REPLY_TO)) {
      throw new Unencodable(`is ${DIRECT_REPLY_TO}, which this channel must consume first`, 'replyTo');
    }
  }

  /** A large body leaves frame by frame, through the same few buffers. */
  #writeBody(writer: ByteWriter, body: Body, size: number): void {
    const { transport } = this.#context;
    const step = this.#bodyBytesPerFrame;
    if (size <= step) {
      if (size > 0) writeBody(writer, this.#channel, body, 0, size);
      return transport.commit();
    }
    const bytes = typeof body === 'string' ? Buffer.from(body) : body;
    transport.allowFor?.(size);
    for (let from = 0; from < size; from += step) {
      writeBody(transport.writer(), this.#channel, bytes, from, Math.min(from + step, size));
      transport.commit();
    }
  }
}

function sent(exchange: string, routingKey: string, body: Body, properties: WritableProperties): Sent {
  const { messageId, correlationId, headers } = properties;
  return { exchange, routingKey, messageId, correlationId, body, headers };
}

function checkExpiration(expiration: string | Uint8Array): void {
  const text = typeof expiration === 'string' ? expiration : Buffer.from(expiration).toString();
  if (/^\d+$/.test(text) && Number(text) <= TEN_YEARS_MS) return;
  throw new Unencodable('must be whole milliseconds in decimal digits, and at most ten years', 'expiration');
}

function checkRoutes(routes: unknown, path: string): void {
  if (!Array.isArray(routes)) throw new Unencodable('must be an array of routing keys', path);
}

import type { Deserializer, WritePacket } from '@nestjs/microservices';
import { AmqpError, messageOf } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import {
  afterInflating,
  andThen,
  gapBefore,
  Sequence,
  type Bodies,
  type PendingRequest,
  type PublishOptions,
  type ReplyReader,
} from '../../runtime/index.js';
import { parseLeniently } from './inbound.js';

const ENVELOPE_KEYS = new Set(['id', 'err', 'response', 'isDisposed', 'status']);

/** Reads the replies to one request in the built-in transport's format. Each value that it emits is a whole packet. */
export class EnvelopeReader implements ReplyReader {
  /** Keeps the replies in order, since a deserializer may be asynchronous. */
  #sequence: Sequence | undefined;
  #received = 0;
  expirationMs: number | undefined;

  constructor(
    private readonly bodies: Bodies,
    private readonly deserializer: Deserializer | undefined,
  ) {}

  /** Keeps the `expiration` of a record. */
  prepare(_request: unknown, given: PublishOptions | undefined): void {
    if (given?.expiration !== undefined && given.expiration !== null) this.expirationMs = Number(given.expiration);
  }

  read(reply: InboundMessage, request: PendingRequest): void {
    const { body, properties, defect } = reply;
    const gap = gapBefore(properties.headers, this.#received++, request.destination);
    if (gap) return request.end(gap);
    (this.#sequence ??= new Sequence((error) => request.failOnUnreadable(error))).add(() => {
      if (defect) throw defect;
      this.bodies.checkSize(body);
      return afterInflating(reply, this.bodies, () => this.#read(reply, request));
    });
  }

  #read(reply: InboundMessage, request: PendingRequest): unknown {
    const value = parseLeniently(reply, this.bodies);
    const own = () => (isEnvelope(value) ? value : { response: value, isDisposed: true });
    const packet: unknown = this.deserializer ? this.deserializer.deserialize(value) : own();
    return andThen(packet, (read) => pass(read as WritePacket<unknown>, request));
  }
}

/** Any `err` ends the request: the built-in server's "no handler" comes without `isDisposed`. */
function pass(packet: WritePacket<unknown>, request: PendingRequest): void {
  if (packet.err) return request.end(new AmqpError('RPC_REMOTE', messageOf(packet.err), { remote: packet }));
  if (packet.isDisposed) request.endWith(packet);
  else request.emit(packet);
}

/** Anything else is a foreign server's one and final value. */
function isEnvelope(value: unknown): value is WritePacket<unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const keys = Object.keys(value);
  return (
    keys.every((key) => ENVELOPE_KEYS.has(key)) && ('err' in value || 'response' in value || 'isDisposed' in value)
  );
}

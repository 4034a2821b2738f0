import type { Deserializer, WritePacket } from '@nestjs/microservices';
import { AmqpError, messageOf } from '../../core/errors.js';
import type { InboundMessage } from '../../core/message.js';
import { outOfPlace, type Bodies, type Call, type CallListener } from '../../runtime/index.js';
import { parseLeniently } from './inbound.js';

const ENVELOPE_KEYS = new Set(['id', 'err', 'response', 'isDisposed', 'status']);

/** Reads the replies to one call in the built-in transport's format. */
export class EnvelopeReader implements CallListener {
  /** With a deserializer, which may be asynchronous: the replies so far, so that they stay in order. */
  #reading: Promise<void> | undefined;

  #received = 0;

  constructor(
    private readonly bodies: Bodies,
    private readonly deserializer: Deserializer | undefined,
    private readonly deliver: (packet: WritePacket<unknown>) => void,
  ) {}

  onReply({ body, properties, defect }: InboundMessage, call: Call): void {
    const broken = outOfPlace(properties.headers, this.#received++, call.message.destination);
    if (broken) return call.fail(broken);
    try {
      if (defect) throw defect;
      this.bodies.checkSize(body);
    } catch (error) {
      return call.failOnUnreadable(error);
    }
    const value = parseLeniently(body);
    const { deserializer } = this;
    if (deserializer === undefined)
      return this.#take(isEnvelope(value) ? value : { response: value, isDisposed: true }, call);
    this.#reading = Promise.resolve(this.#reading)
      .then(async () => this.#take((await deserializer.deserialize(value)) as WritePacket<unknown>, call))
      .catch((error: unknown) => call.failOnUnreadable(error));
  }

  onFailure(err: AmqpError): void {
    this.deliver({ err, isDisposed: true });
  }

  /** Any `err` ends the call: the built-in server's "no handler" comes without `isDisposed`. */
  #take(packet: WritePacket<unknown>, call: Call): void {
    const isLast = Boolean(packet.isDisposed) || Boolean(packet.err);
    if (packet.err) call.observation?.fail(new AmqpError('RPC_REMOTE', messageOf(packet.err)));
    if (isLast ? call.end() : call.open) this.deliver(packet);
  }
}

/** Anything else is a foreign server's one and final value. */
function isEnvelope(value: unknown): value is WritePacket<unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const keys = Object.keys(value);
  return (
    keys.every((key) => ENVELOPE_KEYS.has(key)) && ('err' in value || 'response' in value || 'isDisposed' in value)
  );
}

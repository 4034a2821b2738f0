/** A connection with no socket and no clock, for what a real broker won't do on demand. */
import { bytesOf } from './values.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import { ByteWriter } from '../../libs/wire/byte-writer.js';
import type { Transport } from '../../libs/wire/transport.js';
import type { Composite, FieldsOf } from '../../libs/amqp10/codec/composite-table.js';
import { readComposite, readDescriptor } from '../../libs/amqp10/codec/composites.js';
import { FrameParser } from '../../libs/amqp10/codec/frame-parser.js';
import { AMQP_HEADER, endFrame, SASL_HEADER, writeFrame } from '../../libs/amqp10/codec/frames.js';
import { STANDARD } from '../../libs/amqp10/codec/message.js';
import { Connection } from '../../libs/amqp10/protocol/connection.js';
import { ReceiverLink } from '../../libs/amqp10/protocol/receiver-link.js';
import { SenderLink } from '../../libs/amqp10/protocol/sender-link.js';

export class Script implements Transport {
  congested = false;
  bufferedBytes = 0;
  bytesRead = 0;
  bytesWritten = 0;
  readonly deadlines = new Map<() => void, number>();
  readonly out = new ByteWriter();
  readonly connection: Connection;

  constructor(settings = {}) {
    const [options] = resolveConnectOptions('amqp://app:s3cret@broker.test', settings, ['amqp']);
    this.connection = new Connection(
      this,
      options,
      { containerId: 'c', hostname: 'h', properties: {} },
      { callMs: 100, closeMs: 50 },
    );
    this.connection.opened.catch(() => undefined);
  }

  static open(offer: Partial<FieldsOf<'open'>> = {}, settings = {}): Script {
    const script = new Script(settings).logIn();
    script.receive({ kind: 'open', containerId: 'broker', ...offer });
    script.out.length = 0;
    return script;
  }

  writer = () => this.out;
  commit() {}
  requestFlush() {}
  startHeartbeats() {}
  shutDown() {}
  deadline(ms: number, onExpiry: () => void) {
    this.deadlines.set(onExpiry, ms);
    return () => void this.deadlines.delete(onExpiry);
  }

  logIn(): this {
    this.receiveBytes(SASL_HEADER);
    this.receive({ kind: 'sasl-mechanisms', mechanisms: ['PLAIN'] });
    this.receive({ kind: 'sasl-outcome', code: 0 });
    this.receiveBytes(AMQP_HEADER);
    return this;
  }

  expire(): void {
    for (const onExpiry of [...this.deadlines.keys()]) if (this.deadlines.delete(onExpiry)) onExpiry();
  }

  receiveBytes(bytes: Buffer): void {
    this.connection.onData(bytes, bytes.length);
  }

  /** The broker's channel and handle differ from ours, as they may. */
  receive(body: Composite, payload: string | Buffer = ''): void {
    const write = (writer: ByteWriter) => {
      writeFrame(writer, 7, body);
      writer.bytes(Buffer.from(payload));
      endFrame(writer, 0);
    };
    this.receiveBytes(bytesOf(write));
  }

  flow(fields: Partial<FieldsOf<'flow'>>): void {
    this.receive({
      kind: 'flow',
      nextIncomingId: 0,
      incomingWindow: 1000,
      nextOutgoingId: 0,
      outgoingWindow: 1000,
      ...fields,
    });
  }

  /** Ends the turn, and gives the frames written since the last call. */
  sent(): any[] {
    this.connection.onFlush();
    const frames: object[] = [];
    const onFrame = (_channel, body) =>
      frames.push({ ...readComposite(body, readDescriptor(body)), bytes: body.remaining });
    const parser = new FrameParser({ onProtocolHeader() {}, onFrame }, this.connection.maxFrameBytes);
    parser.expectsHeader = false;
    parser.push(this.out.buffer, 0, this.out.length);
    this.out.length = 0;
    return frames;
  }

  attach<L extends SenderLink | ReceiverLink>(link: L, fields: Partial<FieldsOf<'attach'>> = {}): L {
    this.receive({ kind: 'begin', remoteChannel: 0, nextOutgoingId: 0, incomingWindow: 1000, outgoingWindow: 1000 });
    this.receive({
      kind: 'attach',
      name: link.name,
      handle: 9,
      role: !link.role,
      source: { kind: 'source' },
      target: { kind: 'target' },
      ...fields,
    });
    this.sent();
    return link;
  }

  sender(fields?: Partial<FieldsOf<'attach'>>) {
    const link = this.attach(
      new SenderLink(this.connection.session(), { attachment: {}, conventions: STANDARD }),
      fields,
    );
    const outcomes: string[] = [];
    const send = (body: string) =>
      link.send({ body, properties: {}, mandatory: true }, undefined, {
        onOutcome: (outcome, cause) => outcomes.push(`${body[0]} ${outcome} ${cause?.code ?? ''}`.trim()),
      });
    return { link, send, outcomes };
  }

  receiver(prefetch: number, fields?: Partial<FieldsOf<'attach'>>) {
    const messages: [text: string, id: number][] = [];
    const onMessage = (bytes: Buffer, id: number) => messages.push([bytes.toString(), id]);
    const link = this.attach(new ReceiverLink(this.connection.session(), { attachment: {}, onMessage }), fields);
    link.start(prefetch);
    const transfer = (deliveryId: number | undefined, payload = '', rest = {}) =>
      this.receive({ kind: 'transfer', handle: 9, deliveryId, ...rest }, payload);
    return { link, messages, transfer };
  }
}

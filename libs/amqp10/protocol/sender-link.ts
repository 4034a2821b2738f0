import type { OutcomeSink } from '../../core/driver.js';
import { wrapError, type AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { refusal, Unencodable } from '../../wire/unencodable.js';
import type { Composite, DeliveryState } from '../codec/composite-table.js';
import type { Conventions } from '../codec/conventions.js';
import { beginTransfer, endFrame, TRANSFER_BYTES } from '../codec/frames.js';
import { MessageWriter, type Route } from '../codec/message-writer.js';
import { Link, SettleMode, type Attachment } from './link.js';
import { faultOf, reportRefusal, reportState } from './outcomes.js';
import type { Session } from './session.js';
import { Unsettled } from './unsettled.js';

/** A longer body is encoded aside, so that it doesn't make the socket's buffers grow. */
const LONGEST_DIRECT_BODY = 32 * 1024;

export interface SenderLinkOptions {
  readonly attachment: Attachment;
  readonly conventions: Conventions;
  /** Called whenever `writable`, `backlog` or the session's `shut` may have changed through the broker or the socket. */
  readonly onChange?: () => void;
  /** Called when the link ends with messages whose outcome is unknown, before they are reported. */
  readonly onInterrupted?: (cause: AmqpError) => void;
}

/** A message that waits for credit or for the session's window. */
interface Waiting {
  readonly payload: Buffer;
  readonly mandatory: boolean;
  readonly sink: OutcomeSink | undefined;
  /** Set once its first frame has left. */
  deliveryId: number | undefined;
  bytesSent: number;
}

/** The sending end of a link. While it is writable, a message is encoded straight into the outgoing batch. */
export class SenderLink extends Link {
  readonly #options: SenderLinkOptions;
  readonly #messages: MessageWriter;
  readonly #backlog: Waiting[] = [];
  readonly #unsettled = new Unsettled();
  /** Those among them that are not mandatory. */
  readonly #optional = new Set<number>();
  #deliveryCount = 0;
  #credit = 0;
  #maxMessageBytes = Infinity;

  constructor(session: Session, options: SenderLinkOptions) {
    super(session, false, {
      sndSettleMode: SettleMode.unsettled,
      source: { kind: 'source' },
      initialDeliveryCount: 0,
      ...options.attachment,
    });
    this.#options = options;
    this.#messages = new MessageWriter(options.conventions, session.context.limits);
  }

  get writable(): boolean {
    return this.#clear && !this.closeRequested && !this.session.context.transport.congested;
  }

  /** The number of messages that wait to be sent. */
  get backlog(): number {
    return this.#backlog.length;
  }

  get idle(): boolean {
    return this.#unsettled.size === 0 && this.#backlog.length === 0;
  }

  get #clear(): boolean {
    return this.#credit > 0 && this.session.window > 0 && this.#backlog.length === 0 && this.state === 'attached';
  }

  /** Throws `INVALID_MESSAGE` or `CLOSED` with nothing written. */
  send(message: OutboundMessage, route: Route | undefined, sink: OutcomeSink): void {
    if (this.closeRequested || this.state === 'ended') throw wrapError('CLOSED', 'The sender is closed', this.failure);
    if (this.#clear && message.body?.length <= LONGEST_DIRECT_BODY && this.#sendDirect(message, route, sink)) return;
    const writer = new ByteWriter();
    this.#encode(writer, 0, message, route);
    this.#enqueue(writer.written(), message.mandatory, sink);
  }

  /** For a link that sends settled. */
  sendEncoded(payload: Buffer): void {
    this.#enqueue(payload, false, undefined);
  }

  /** False, with nothing written, if the message needs more than one frame. */
  #sendDirect(message: OutboundMessage, route: Route | undefined, sink: OutcomeSink): boolean {
    const { session } = this;
    const { transport, maxFrameBytes } = session.context;
    const writer = transport.writer();
    const start = beginTransfer(writer, session.channel, this.handle, session.nextDeliveryId, false, false);
    this.#encode(writer, start, message, route);
    if (writer.length - start > maxFrameBytes) {
      writer.length = start;
      return false;
    }
    endFrame(writer, start);
    this.#beginDelivery(message.mandatory, sink);
    session.countTransfer();
    transport.commit();
    return true;
  }

  #encode(writer: ByteWriter, undoTo: number, message: OutboundMessage, route: Route | undefined): void {
    const start = writer.length;
    try {
      this.#messages.write(writer, message.body, message.properties, route, message.bodyBytes);
      if (writer.length - start > this.#maxMessageBytes) throw this.#tooLarge(writer.length - start);
    } catch (error) {
      writer.length = undoTo;
      throw refusal('INVALID_MESSAGE', 'Cannot publish the message', error);
    }
  }

  #tooLarge(size: number): Unencodable {
    return new Unencodable(`and properties take ${size} bytes, and the broker allows ${this.#maxMessageBytes}`, 'body');
  }

  #beginDelivery(mandatory: boolean, sink: OutcomeSink | undefined): number {
    const id = this.session.takeDeliveryId();
    this.#credit--;
    this.#deliveryCount = (this.#deliveryCount + 1) >>> 0;
    if (sink !== undefined) {
      this.#unsettled.add(id, sink);
      if (!mandatory) this.#optional.add(id);
    }
    return id;
  }

  #enqueue(payload: Buffer, mandatory: boolean, sink: OutcomeSink | undefined): void {
    this.#backlog.push({ payload, mandatory, sink, deliveryId: undefined, bytesSent: 0 });
    this.#sendBacklog();
  }

  #sendBacklog(): void {
    let done = 0;
    while (this.state === 'attached' && done < this.#backlog.length && this.#sendFrames(this.#backlog[done])) done++;
    if (done > 0) this.#backlog.splice(0, done);
  }

  /** True once the last frame has left. */
  #sendFrames(waiting: Waiting): boolean {
    const { session } = this;
    const { transport, maxFrameBytes } = session.context;
    const { payload, sink } = waiting;
    while (session.window > 0 && (waiting.deliveryId !== undefined || this.#credit > 0)) {
      if (waiting.bytesSent === 0) transport.allowFor?.(payload.length);
      const id = (waiting.deliveryId ??= this.#beginDelivery(waiting.mandatory, sink));
      const end = Math.min(waiting.bytesSent + maxFrameBytes - TRANSFER_BYTES, payload.length);
      const writer = transport.writer();
      const start = beginTransfer(writer, session.channel, this.handle, id, sink === undefined, end < payload.length);
      writer.bytes(payload, waiting.bytesSent, end);
      endFrame(writer, start);
      session.countTransfer();
      transport.commit();
      waiting.bytesSent = end;
      if (end === payload.length) return true;
    }
    return false;
  }

  /** RabbitMQ grants credit right behind its attach, so waiting for that lets the link open writable. */
  protected onAttached(remote: Composite<'attach'>): void {
    this.#maxMessageBytes = Number(remote.maxMessageSize) || Infinity;
    if (!this.#options.conventions.rabbitMq) this.declareOpen(remote);
    // What was sent before the limit was known.
    for (const waiting of this.#backlog.filter(({ payload }) => payload.length > this.#maxMessageBytes)) {
      if (this.ended) return;
      this.#backlog.splice(this.#backlog.indexOf(waiting), 1);
      waiting.sink?.onOutcome(
        'rejected',
        refusal('INVALID_MESSAGE', 'Cannot publish the message', this.#tooLarge(waiting.payload.length)),
      );
    }
  }

  /** Section 2.6.7. */
  onFlow({ deliveryCount = 0, linkCredit, drain, echo }: Composite<'flow'>): void {
    if (this.state !== 'attached' || this.remote === undefined) return;
    if (linkCredit !== undefined) this.#credit = Math.max(0, linkCredit - ((this.#deliveryCount - deliveryCount) | 0));
    this.declareOpen(this.remote);
    this.#sendBacklog();
    const drained = drain === true && this.#backlog.length === 0;
    if (drained) [this.#deliveryCount, this.#credit] = [(this.#deliveryCount + this.#credit) >>> 0, 0];
    if (drained || echo) {
      this.session.writeFlow({
        handle: this.handle,
        deliveryCount: this.#deliveryCount,
        linkCredit: this.#credit,
        drain,
      });
    }
  }

  override resume(): void {
    this.#sendBacklog();
    if (this.closeRequested) this.finish();
    this.#options.onChange?.();
  }

  override onSettled(first: number, last: number, state: DeliveryState | undefined): void {
    this.#unsettled.forEachIn(first, last, (id) => this.#settle(id, state));
    if (this.closeRequested) this.finish();
  }

  #settle(id: number, state: DeliveryState | undefined): void {
    const { rabbitMq } = this.#options.conventions;
    const fault = faultOf(state, rabbitMq);
    if (fault !== undefined) return this.fail(fault);
    const sink = this.#unsettled.take(id);
    const mandatory = this.#optional.size === 0 || !this.#optional.delete(id);
    if (sink !== undefined) reportState(sink, state, mandatory, rabbitMq);
  }

  protected finish(): void {
    if (this.idle) this.detach();
  }

  protected onEnded(cause: AmqpError): void {
    const sent = this.#unsettled.takeAll();
    const unsent = this.#backlog.splice(0).filter(({ deliveryId }) => deliveryId === undefined);
    const { refused } = this;
    if (!refused && sent.length + unsent.length > 0) this.#options.onInterrupted?.(cause);
    for (const sink of sent) sink.onOutcome('unknown', cause);
    for (const { sink, mandatory } of unsent) {
      if (refused && sink) reportRefusal(sink, cause, mandatory);
      else sink?.onOutcome('unknown', cause);
    }
    this.#options.onChange?.();
  }
}

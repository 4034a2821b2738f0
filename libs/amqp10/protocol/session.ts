import { malformed, type ByteReader } from '../../wire/byte-reader.js';
import type { Composite, FieldsOf } from '../codec/composite-table.js';
import type { Disposition, Transfer } from '../codec/frames.js';
import { conditionError } from './conditions.js';
import type { Context } from './context.js';
import type { Link } from './link.js';

/** Link credit bounds what the broker sends, so our own windows need not. Every flow opens them again. */
const WINDOW = 2 ** 31 - 1;
/** RabbitMQ's limit, and ours where the broker has a higher one. */
const MAX_LINKS = 256;

/** A session, section 2.5: its windows, and the routing of frames to its links. It ends with its last link. */
export class Session {
  /** Transfer frames that may still be sent. */
  window = 0;
  /** Whether the broker has set its window to nothing, rather than our having used it up. */
  shut = false;
  nextDeliveryId = 0;
  /** Called when the broker's `end` has come. */
  onEnded: (() => void) | undefined;

  /** By our handle, and by the broker's. A link stays until both sides have detached it. */
  readonly #links = new Map<number, Link>();
  readonly #incoming = new Map<number, Link>();
  readonly #alone: boolean;
  #maxLinks = MAX_LINKS;
  #nextOutgoingId = 0;
  #nextIncomingId: number | undefined;
  #ending = false;

  constructor(
    readonly context: Context,
    readonly channel: number,
    alone: boolean,
  ) {
    this.#alone = alone;
    this.write({
      kind: 'begin',
      nextOutgoingId: 0,
      incomingWindow: WINDOW,
      outgoingWindow: WINDOW,
      handleMax: MAX_LINKS - 1,
    });
  }

  get size(): number {
    return this.#links.size;
  }

  get hasRoom(): boolean {
    return !this.#alone && !this.#ending && this.size < this.#maxLinks;
  }

  links(): Link[] {
    return [...this.#links.values()];
  }

  /** Returns the link's handle. */
  add(link: Link): number {
    let handle = 0;
    while (this.#links.has(handle)) handle++;
    this.#links.set(handle, link);
    return handle;
  }

  end(): void {
    this.write({ kind: 'end' });
    this.#ending = true;
  }

  write(body: Composite): void {
    if (!this.#ending) this.context.write(this.channel, body);
  }

  writeFlow(link?: Pick<FieldsOf<'flow'>, 'handle' | 'deliveryCount' | 'linkCredit' | 'drain' | 'echo'>): void {
    this.write({
      kind: 'flow',
      nextIncomingId: this.#nextIncomingId,
      incomingWindow: WINDOW,
      nextOutgoingId: this.#nextOutgoingId,
      outgoingWindow: WINDOW,
      ...link,
    });
  }

  /** Accounts for a transfer frame that was written. */
  countTransfer(): void {
    this.window--;
    this.#nextOutgoingId = (this.#nextOutgoingId + 1) >>> 0;
  }

  takeDeliveryId(): number {
    const id = this.nextDeliveryId;
    this.nextDeliveryId = (id + 1) >>> 0;
    return id;
  }

  onTransfer(transfer: Transfer, payload: ByteReader): void {
    this.#nextIncomingId = ((this.#nextIncomingId ?? 0) + 1) >>> 0;
    if (!this.#ending) this.#linkOn(transfer.handle).onTransfer(transfer, payload);
  }

  /** We settle first, so what a sender says of its own deliveries matters only when it takes them back. */
  onDisposition({ role, first, last, settled, state }: Disposition): void {
    if (!role && state?.kind === 'released' && !settled) return this.links().forEach((link) => link.onRecalled());
    if (!role || (!settled && (state === undefined || state.kind === 'received'))) return;
    if (!settled) this.write({ kind: 'disposition', role: false, first, last, settled: true });
    for (const link of this.#links.values()) link.onSettled(first, last, state);
  }

  onFrame(frame: Composite): void {
    if (frame.kind === 'end') return this.#onEnd(frame.error);
    if (this.#ending) return;
    switch (frame.kind) {
      case 'begin':
        this.#nextIncomingId = frame.nextOutgoingId;
        this.#maxLinks = Math.min((frame.handleMax ?? Infinity) + 1, MAX_LINKS);
        return this.#setWindow(0, frame.incomingWindow);
      case 'attach':
        return this.#onAttach(frame);
      case 'flow':
        return this.#onFlow(frame);
      case 'detach':
        return this.#onDetach(frame);
      default:
        throw malformed(`${frame.kind} came on a session, where it has no place`);
    }
  }

  #linkOn(handle: number): Link {
    const link = this.#incoming.get(handle);
    if (link === undefined) throw malformed(`a frame names the handle ${handle}, which has no link`);
    return link;
  }

  #onAttach(attach: Composite<'attach'>): void {
    const link = this.links().find(({ name, role }) => name === attach.name && role !== attach.role);
    if (link === undefined || [...this.#incoming.values()].includes(link)) {
      throw malformed('the peer attached a link of its own');
    }
    this.#incoming.set(attach.handle, link);
    link.onAttach(attach);
  }

  #onFlow(flow: Composite<'flow'>): void {
    this.#setWindow(flow.nextIncomingId ?? 0, flow.incomingWindow);
    if (flow.handle !== undefined) this.#linkOn(flow.handle).onFlow(flow);
    else if (flow.echo) this.writeFlow();
    for (const link of this.links()) link.resume();
  }

  /** Section 2.5.6. */
  #setWindow(nextIncomingId: number, incomingWindow: number): void {
    this.window = incomingWindow - ((this.#nextOutgoingId - nextIncomingId) | 0);
    this.shut = incomingWindow === 0;
  }

  #onDetach(detach: Composite<'detach'>): void {
    const link = this.#linkOn(detach.handle);
    this.#incoming.delete(detach.handle);
    link.onDetach(detach);
    this.#links.delete(link.handle);
    if (this.size === 0) this.end();
  }

  #onEnd(error: Composite<'error'> | undefined): void {
    this.end();
    this.onEnded?.();
    const cause = conditionError('The broker ended the session', error, 'CLOSED');
    for (const report of this.links().map((link) => link.sever(cause))) report();
  }
}

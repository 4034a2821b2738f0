import { AmqpError } from '../../core/errors.js';
import type { Limits } from '../../core/message.js';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import { WIDE_WINDOW } from '../../wire/read-pacer.js';
import type { Composite } from '../codec/composite-table.js';
import { type PlainOutcome, type Transfer, writeDisposition } from '../codec/frames.js';
import { exceededLimit } from '../codec/message.js';
import { type Attachment, Link, SettleMode } from './link.js';
import type { Session } from './session.js';

/** In place of a delivery id, for a message that the broker sent settled. */
const SETTLED = -1;

export interface ReceiverLinkOptions {
  readonly attachment: Attachment;
  /** The bytes are the callee's. */
  readonly onMessage: (bytes: Buffer, deliveryId: number) => void;
  /** After `pull`: the source had fewer messages than that. */
  readonly onDrained?: () => void;
  /** The source says how many more messages it has. */
  readonly onAvailable?: (count: number) => void;
}

/** A message of several frames. */
interface Assembly {
  readonly parts: Buffer[];
  deliveryId: number;
  size: number;
}

/** The receiving end of a link. Settlements and new credit leave once in a turn of the event loop. */
export class ReceiverLink extends Link {
  readonly #options: ReceiverLinkOptions;
  /** Whether messages need no settling, and so free their credit on arrival. */
  readonly #presettled: boolean;
  readonly #maxMessageBytes: number;
  #prefetch = 0;
  #stopped = false;
  #deliveryCount = 0;
  #credit = 0;
  /** Messages that have begun to arrive and are not settled. */
  #held = 0;
  #partial: Assembly | undefined;
  #flushDue = false;
  readonly #awaitingFlow: (() => void)[] = [];

  // The latest run of consecutive deliveries with one outcome, not yet written.
  #runOutcome: PlainOutcome | undefined;
  #runFirst = 0;
  #runLast = 0;

  constructor(session: Session, options: ReceiverLinkOptions) {
    super(session, true, { sndSettleMode: SettleMode.unsettled, target: { kind: 'target' }, ...options.attachment });
    const { maxInboundBodyBytes, maxHeaderBytes } = session.context.limits;
    this.#options = options;
    this.#presettled = options.attachment.sndSettleMode === SettleMode.settled;
    this.#maxMessageBytes = maxInboundBodyBytes + maxHeaderBytes;
  }

  /** Keeps granting credit, so that what is held and what may still come never exceed `prefetch` together. */
  start(prefetch: number): void {
    this.#prefetch = prefetch;
    this.flush();
  }

  /** Takes the credit back. What was already under way is handed back unseen, so that others can have it. */
  stop(): void {
    if (this.#stopped) return;
    this.#stopped = true;
    this.#grant(0);
  }

  /** Asks for this many messages, or for word that there are no more. */
  pull(count = 1): void {
    this.#grant(count, true);
  }

  /** Resolves when the sender has answered a flow that follows the settlements so far, or when the link ends. */
  echo(): Promise<void> {
    if (this.state !== 'attached') return Promise.resolve();
    this.flush();
    const linkCredit = Math.max(this.#credit, 0);
    this.session.writeFlow({ handle: this.handle, deliveryCount: this.#deliveryCount, linkCredit, echo: true });
    return new Promise((resolve) => this.#awaitingFlow.push(resolve));
  }

  /** To be called once for each message. False if the link has ended. */
  settle(deliveryId: number, outcome: PlainOutcome): boolean {
    if (this.state !== 'attached') return false;
    this.#held--;
    this.#flushLater();
    if (deliveryId === SETTLED) return true;
    if (outcome !== this.#runOutcome || deliveryId !== this.#runLast + 1) {
      this.#writeRun();
      this.#runOutcome = outcome;
      this.#runFirst = deliveryId;
    }
    this.#runLast = deliveryId;
    return true;
  }

  /** Credit is renewed when a quarter is used, which keeps the flows few and the broker busy. */
  flush(): void {
    this.#flushDue = false;
    if (this.state !== 'attached') return;
    this.#writeRun();
    const room = this.#prefetch - this.#held;
    if (!this.#stopped && room > this.#credit && this.#credit <= this.#prefetch * 0.75) this.#grant(room);
  }

  override onTransfer(transfer: Transfer, payload: ByteReader): void {
    if (this.state !== 'attached') return;
    const partial = this.#partial;
    const deliveryId =
      partial === undefined ? this.#beginDelivery(transfer) : transfer.settled ? SETTLED : partial.deliveryId;
    if (transfer.aborted) {
      this.#partial = undefined;
      if (!this.#presettled) this.#held--;
    } else if (partial === undefined && !transfer.more) {
      this.#deliver(payload.bytes(payload.remaining), deliveryId);
    } else {
      this.#assemble((this.#partial ??= { parts: [], deliveryId, size: 0 }), deliveryId, payload, transfer.more);
    }
  }

  /**
   * RabbitMQ's consumer timeout, from 4.3. It sends nothing more until those deliveries are settled, so a handler that
   * hangs would stop its queue unnoticed.
   */
  override onRecalled(): void {
    if (this.state !== 'attached' || this.#held === 0) return;
    this.#writeRun();
    this.fail(
      new AmqpError('TIMEOUT', 'The broker took back a message that stayed unsettled past its consumer timeout'),
    );
  }

  #beginDelivery({ deliveryId, settled }: Transfer): number {
    if (deliveryId === undefined) throw malformed("a message's first transfer has no delivery id");
    if (this.#credit <= 0 && !this.#stopped) throw malformed('a message came without credit');
    this.#deliveryCount = (this.#deliveryCount + 1) >>> 0;
    this.#credit--;
    if (this.#prefetch >= WIDE_WINDOW && !this.#presettled) this.session.context.transport.countBulk?.();
    if (!this.#presettled) this.#held++;
    this.#flushLater();
    return settled ? SETTLED : deliveryId;
  }

  #assemble(partial: Assembly, deliveryId: number, payload: ByteReader, more: boolean): void {
    partial.deliveryId = deliveryId;
    partial.size += payload.remaining;
    if (partial.size > this.#maxMessageBytes) return this.#refuse('maxInboundBodyBytes');
    if (payload.remaining > 0) partial.parts.push(payload.bytes(payload.remaining));
    if (more) return;
    this.#partial = undefined;
    this.#deliver(Buffer.concat(partial.parts), deliveryId);
  }

  /** Any settlement could lose a message that we can't take in, so the link ends and the broker keeps it. */
  #refuse(limit: keyof Limits): void {
    const problem = `A message went past limits.${limit}, which is ${this.session.context.limits[limit]}`;
    this.#writeRun();
    this.fail(new AmqpError('INVALID_MESSAGE', `${problem}. It stays with the broker; raise the limit, or remove it`));
  }

  #deliver(bytes: Buffer, deliveryId: number): void {
    const limit = exceededLimit(bytes, this.session.context.limits);
    if (limit !== undefined) return this.#refuse(limit);
    if (this.#presettled && deliveryId !== SETTLED) {
      // A broker may ignore our wish to get messages settled.
      this.#held++;
      this.settle(deliveryId, 'accepted');
    }
    // One that came settled can't be handed back.
    if (this.#stopped && deliveryId !== SETTLED) this.settle(deliveryId, 'released');
    else this.#options.onMessage(bytes, deliveryId);
  }

  /** Section 2.6.7: a sender that drains gives credit up by advancing its delivery count. */
  onFlow({ deliveryCount = this.#deliveryCount, echo, available }: Composite<'flow'>): void {
    if (this.state !== 'attached') return;
    const givenUp = (deliveryCount - this.#deliveryCount) | 0;
    if (givenUp > 0) {
      this.#deliveryCount = deliveryCount;
      this.#credit -= givenUp;
      this.#flushLater();
    }
    for (const resolve of this.#awaitingFlow.splice(0)) resolve();
    if (echo) this.#grant(Math.max(this.#credit, 0));
    if (available !== undefined) this.#options.onAvailable?.(available);
    if (givenUp > 0) this.#options.onDrained?.();
  }

  protected onAttached(remote: Composite<'attach'>): void {
    this.#deliveryCount = remote.initialDeliveryCount ?? 0;
    this.declareOpen(remote);
  }

  protected finish(): void {
    if (this.state === 'attached') this.#writeRun();
    this.detach();
  }

  protected onEnded(): void {
    this.#partial = undefined;
    for (const resolve of this.#awaitingFlow.splice(0)) resolve();
  }

  #flushLater(): void {
    if (this.#flushDue) return;
    this.#flushDue = true;
    this.session.context.flushLater(this);
  }

  #writeRun(): void {
    if (this.#runOutcome === undefined) return;
    const { context, channel } = this.session;
    writeDisposition(context.transport.writer(), channel, this.#runFirst, this.#runLast, this.#runOutcome);
    context.transport.commit();
    this.#runOutcome = undefined;
  }

  #grant(linkCredit: number, drain?: boolean): void {
    if (this.state !== 'attached') return;
    this.#credit = linkCredit;
    this.session.writeFlow({ handle: this.handle, deliveryCount: this.#deliveryCount, linkCredit, drain });
  }
}

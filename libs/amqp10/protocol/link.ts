import { randomUUID } from 'node:crypto';
import { AmqpError } from '../../core/errors.js';
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import type { Cancel } from '../../wire/transport.js';
import type { Composite, DeliveryState, FieldsOf } from '../codec/composite-table.js';
import type { Transfer } from '../codec/frames.js';
import { conditionError, timedOut } from './conditions.js';
import type { Session } from './session.js';

/** Section 2.8.2. */
export const SettleMode = { unsettled: 0, settled: 1 } as const;

export type Attachment = Partial<Omit<FieldsOf<'attach'>, 'handle' | 'role'>>;

/** `detaching`: our detach is sent, and the broker's is awaited. */
type State = 'attaching' | 'attached' | 'detaching' | 'ended';

/** What both ends of a link have in common, section 2.6: attaching, detaching and their deadlines. */
export abstract class Link {
  readonly name: string;
  readonly handle: number;
  /** Resolves with the broker's attach, or rejects with why the link ended first. May be ignored. */
  readonly opened: Promise<Composite<'attach'>>;
  /** Never rejects. `undefined` after a requested close, however it went. */
  readonly closed: Promise<AmqpError | undefined>;

  protected state: State = 'attaching';
  protected closeRequested = false;
  /** The broker answered this very link's attach with a detach, so nothing that waited for it was sent. */
  protected refused = false;
  protected remote: Composite<'attach'> | undefined;
  protected failure: AmqpError | undefined;

  /** A durable terminus is left in place, where closing the link would delete it. */
  readonly #durable: boolean;
  #resolveOpened!: (remote: Composite<'attach'>) => void;
  #rejectOpened!: (error: AmqpError) => void;
  #resolveClosed!: (error: AmqpError | undefined) => void;
  #cancelDeadline: Cancel;

  constructor(
    readonly session: Session,
    /** True for a receiver. */
    readonly role: boolean,
    attachment: Attachment,
    keepsTerminus = Boolean(attachment.source?.durable),
  ) {
    const { transport, timeouts } = session.context;
    this.name = attachment.name ?? randomUUID();
    this.handle = session.add(this);
    this.#durable = keepsTerminus;
    this.opened = new Promise((resolve, reject) => ([this.#resolveOpened, this.#rejectOpened] = [resolve, reject]));
    this.opened.catch(() => undefined);
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.#cancelDeadline = transport.deadline(timeouts.callMs, () =>
      this.fail(timedOut('attach a link', timeouts.callMs)),
    );
    session.write({ ...attachment, kind: 'attach', name: this.name, handle: this.handle, role });
  }

  get ended(): boolean {
    return this.state === 'ended';
  }

  throwIfEnded(): void {
    if (this.failure !== undefined) throw this.failure;
  }

  /** Lets the link finish what it has in hand, and detaches it, under one deadline. Never rejects. */
  async close(): Promise<void> {
    if (this.state !== 'ended' && !this.closeRequested) {
      const { transport, timeouts } = this.session.context;
      this.closeRequested = true;
      this.#cancelDeadline();
      this.#cancelDeadline = transport.deadline(timeouts.closeMs, () =>
        this.fail(timedOut('detach a link', timeouts.closeMs)),
      );
      this.finish();
    }
    await this.closed;
  }

  /** Ends the link at once, without waiting for the broker. */
  fail(error: AmqpError): void {
    this.detach();
    this.sever(error)();
  }

  /** Ends the link and calls no one. The function that it returns tells those who must know. */
  sever(cause: AmqpError | undefined): () => void {
    if (this.state === 'ended') return () => undefined;
    const error = this.closeRequested ? undefined : cause;
    const failure = (this.failure = cause ?? new AmqpError('CLOSED', 'The link is closed'));
    this.state = 'ended';
    this.#cancelDeadline();
    return () => {
      this.onEnded(failure);
      this.#rejectOpened(failure);
      this.#resolveClosed(error);
    };
  }

  /** Section 2.6.3: a broker refuses a link by attaching it without a terminus, and then says why in a detach. */
  onAttach(remote: Composite<'attach'>): void {
    if (this.state !== 'attaching' || (this.role ? remote.source : remote.target) === undefined) return;
    this.state = 'attached';
    this.remote = remote;
    this.onAttached(remote);
  }

  onDetach({ error, closed }: Composite<'detach'>): void {
    this.refused = this.state === 'attaching';
    const lead = `The broker ${this.refused ? 'refused' : 'detached'} the link`;
    const answered = this.state === 'detaching' && error === undefined;
    this.detach(closed);
    this.sever(answered ? undefined : conditionError(lead, error, 'CLOSED'))();
  }

  abstract onFlow(flow: Composite<'flow'>): void;

  onTransfer(_transfer: Transfer, _payload: ByteReader): void {
    throw malformed('a transfer came on a link that sends');
  }

  /** The broker settled the session's outgoing deliveries from `first` to `last`. */
  onSettled(_first: number, _last: number, _state: DeliveryState | undefined): void {}

  /** The broker has taken back deliveries that it had sent on this session. */
  onRecalled(): void {}

  /** The session's window or the socket may have room again. */
  resume(): void {}

  protected abstract onAttached(remote: Composite<'attach'>): void;

  /** A close was requested. Must lead to `detach`. */
  protected abstract finish(): void;

  protected abstract onEnded(cause: AmqpError): void;

  protected declareOpen(remote: Composite<'attach'>): void {
    if (!this.closeRequested) this.#cancelDeadline();
    this.#resolveOpened(remote);
  }

  protected detach(closed = !this.#durable): void {
    if (this.state === 'detaching' || this.state === 'ended') return;
    this.state = 'detaching';
    this.session.write({ kind: 'detach', handle: this.handle, closed });
  }
}

import type { AmqpError } from '../../core/errors.js';
import type { ConsumerSession } from './consumer-session.js';
import type { Dispatcher } from './dispatcher.js';
import type { PoisonDetector } from './poison-detector.js';

export interface OpenSession {
  readonly session: ConsumerSession;
  readonly detector: PoisonDetector;
}

/** One queue's sessions. It ends each without loss, and knows when an earlier one must keep the next from opening. */
export class SessionSet {
  /** The one that takes deliveries, or whose receiver is being opened. */
  current: OpenSession | undefined;
  /** The current session, and earlier ones whose handlers still run. */
  readonly all = new Set<ConsumerSession>();

  /** When a session last ended while calls were running. */
  #lostAt = 0;

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly onChange: () => void,
  ) {}

  /** Where order is kept, a new receiver must wait until the closing one has given its messages back. */
  get awaitsHandBack(): boolean {
    const blocks = ({ keepsOrder, open, blocksNext }: ConsumerSession) => blocksNext || (keepsOrder && open);
    return this.current === undefined && [...this.all].some(blocks);
  }

  /** New messages would only wait behind such calls, and come closer to the delivery limit with each consumer timeout. */
  get blockedByLostCalls(): boolean {
    const lost = [...this.all].filter(({ open, busy }) => !open && busy > 0);
    if (lost.length === 0) return false;
    return lost.some(({ blocksNext }) => blocksNext) || this.dispatcher.runners.some(({ saturated }) => saturated);
  }

  /** For how long calls from a lost channel have kept the queue from taking messages. */
  get blockedMs(): number | undefined {
    return this.blockedByLostCalls ? performance.now() - this.#lostAt : undefined;
  }

  begin(session: ConsumerSession, detector: PoisonDetector): OpenSession {
    this.all.add(session);
    return (this.current = { session, detector });
  }

  /** Stops the receiver and hands back what hasn't started. The receiver closes once the rest has been settled. */
  async closeCurrent(): Promise<void> {
    const opened = this.current;
    this.current = undefined;
    this.onChange();
    if (opened === undefined) return;
    const { session, detector } = opened;
    session.accepting = false;
    const unstarted = this.dispatcher.withdraw();
    await session.progress.until(() => session.receiver !== undefined || !session.open);
    // Stopping would let a standby consumer start too early. The prefetch bounds what still comes.
    if (!session.keepsOrder) await session.receiver?.stop();
    // A quorum queue redelivers in the order of the hand-backs, so messages that wait for a retry in place go first.
    session.stop();
    await new Promise(setImmediate);
    const arrivals = [...unstarted, ...detector.withdraw()].sort((a, b) => a.sequence - b.sequence);
    for (const { delivery } of arrivals) session.settle(delivery, 'release');
    const closed = session.closeWhenIdle();
    if (session.keepsOrder && session.idle) await closed;
  }

  /** For a session whose receiver has closed, or couldn't open. Resolves once its calls have ended and it is forgotten. */
  async end(opened: OpenSession, cause: AmqpError): Promise<void> {
    const { session, detector } = opened;
    session.end(cause);
    detector.withdraw();
    if (this.current === opened) {
      this.current = undefined;
      this.dispatcher.withdraw();
    }
    if (this.blockedByLostCalls) {
      this.#lostAt = performance.now();
      void this.closeCurrent();
    }
    // The end of any of its calls may free a slot.
    const unobserve = session.progress.observe(() => this.current === undefined && this.onChange());
    await session.progress.until(() => session.idle);
    unobserve();
    this.all.delete(session);
    this.onChange();
  }

  abort(cause: AmqpError): void {
    for (const session of this.all) {
      session.end(cause);
      void session.receiver?.close();
    }
    this.all.clear();
  }
}

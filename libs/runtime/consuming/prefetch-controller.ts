import { MIB } from '../../core/message.js';
import { MAX_TIMER_MS } from '../../core/schema.js';
import type { QueuePlan } from '../plan/plan.js';
import type { ConsumerSession } from './consumer-session.js';
import type { Dispatcher } from './dispatcher.js';

/** Copies count as stalled once none has ended for this long. */
const STALLED_MS = 500;
/** The most messages of a queue that may wait for their copies before it stops, beside one prefetch. */
const MAX_COPYING = 1_000;
const MAX_COPYING_BYTES = 64 * MIB;
/** The consumer timeout is divided into this many periods. A message that has waited through three is handed back. */
const PERIODS = 8;
const PERIODS_HELD = 3;

/** What the controller needs of a queue's consumer. */
export interface Controlled {
  readonly plan: QueuePlan;
  readonly dispatcher: Dispatcher;
  /** The current session, and earlier ones that still have work. */
  readonly sessions: ReadonlySet<ConsumerSession>;
  /** Closes the current session, and opens the next with the prefetch that the controller then gives. */
  replaceSession(): void;
}

/**
 * Replaces a queue's receiver when its prefetch has become a danger. A running receiver's prefetch can't be changed.
 *
 * - Failed messages whose copies can't leave, as in a broker alarm, would fill it. The next receiver gets more room.
 * - Messages that wait too long for their turn would run into the consumer timeout. The next receiver takes fewer.
 */
export class PrefetchController {
  /** How many messages the handlers have lately been able to finish in time. */
  #ceiling = Infinity;
  /** Whether a session was replaced for its stalled copies, and has yet to end. */
  #stalled = false;
  /** What extensions have asked for. */
  readonly #limits = new Map<object, number>();

  constructor(private readonly consumer: Controlled) {}

  /** For the next session. */
  get prefetch(): number {
    const { prefetch, handlers } = this.consumer.plan;
    const usual = Math.min(prefetch, Math.max(this.#ceiling, handlers[0].batch?.size ?? 1), ...this.#limits.values());
    const copying = this.#sum('copying');
    return Math.max(usual, this.#stalled ? Math.min(2 * copying, MAX_COPYING - copying) : 0);
  }

  /** False if that changes nothing. */
  setLimit(owner: object, limit: number): boolean {
    if ((this.#limits.get(owner) ?? Infinity) === limit) return false;
    if (limit === Infinity) this.#limits.delete(owner);
    else this.#limits.set(owner, limit);
    return true;
  }

  /** Returns the function that stops watching. `firstWaiting` is for the messages that no handler has yet. */
  watch(session: ConsumerSession, firstWaiting: () => number): () => void {
    // The broker deletes such a queue as soon as its receiver stops.
    const isTemporarySubscription = session.topic !== undefined && session.queue === '';
    if (this.consumer.plan.queue.spec.autoDelete || isTemporarySubscription) return () => undefined;
    let watchingCopies = false;
    session.onCopy = () => {
      if (watchingCopies || !isCrowded(session)) return;
      watchingCopies = true;
      void this.#watchCopies(session).then(() => (watchingCopies = false));
    };
    // Deliveries can come before the receiver is known to be open.
    session.onCopy();
    const marks: Mark[] = [];
    const periodMs = Math.min(MAX_TIMER_MS, this.consumer.plan.consumerTimeoutMs / PERIODS);
    const timer = setInterval(() => this.#checkAge(session, marks, firstWaiting()), periodMs).unref();
    return () => clearInterval(timer);
  }

  /** Takes the extra room back once the copies have left. */
  async onSessionEnd(current: ConsumerSession | undefined): Promise<void> {
    if (!this.#stalled || current === undefined) return;
    await current.progress.until(() => current.copying === 0 || !current.accepting, STALLED_MS);
    if (!current.accepting || this.consumer.sessions.size > 1) return;
    this.#stalled = false;
    if (this.prefetch < current.prefetch) this.consumer.replaceSession();
  }

  async #watchCopies(session: ConsumerSession): Promise<void> {
    while (session.accepting && isCrowded(session)) {
      const { copiesEnded } = session;
      if (await session.progress.until(() => session.copiesEnded > copiesEnded || !session.accepting, STALLED_MS))
        continue;
      if (this.#sum('copying') >= MAX_COPYING || this.#sum('copyingBytes') >= MAX_COPYING_BYTES) continue;
      this.#stalled = true;
      // It holds only messages that are done with, so the next receiver needn't wait for it.
      session.keepsOrder = false;
      this.consumer.replaceSession();
    }
  }

  #checkAge(session: ConsumerSession, marks: Mark[], firstWaiting: number): void {
    if (!session.accepting) return;
    const { dispatcher, plan } = this.consumer;
    marks.push({ received: session.received, settled: session.settled });
    if (marks.length > PERIODS_HELD + 1) marks.shift();
    const waiting = dispatcher.runners.flatMap((runner) => runner.waiting);
    const oldest = waiting.reduce((least, { sequence }) => Math.min(least, sequence), firstWaiting);

    if (marks.length > PERIODS_HELD && oldest < marks[0].received) {
      const finished = session.settled - marks[0].settled;
      // A hold says nothing of the handler's pace.
      const wasHeld = finished === 0 && dispatcher.runners.some(({ flow }) => flow.isHeld);
      if (!wasHeld) this.#ceiling = Math.max(1, Math.floor(finished / 2));
      // If a stuck call has their key, they would only wait for it again, and come closer to the delivery limit each time.
      session.blocksNext ||= session.keepsOrder;
      dispatcher.rememberRetries();
      this.consumer.replaceSession();
    } else if (session.prefetch < plan.prefetch) {
      const finished = session.settled - (marks.at(-2)?.settled ?? 0);
      const room = session.idle ? Infinity : finished;
      if (room < 2 * session.prefetch) return;
      this.#ceiling = room;
      dispatcher.rememberRetries();
      if (this.prefetch > session.prefetch) this.consumer.replaceSession();
    }
  }

  #sum(field: 'copying' | 'copyingBytes'): number {
    return [...this.consumer.sessions].reduce((sum, session) => sum + session[field], 0);
  }
}

/** A session's counts at the end of a period. */
interface Mark {
  readonly received: number;
  readonly settled: number;
}

/** Where order is kept, a receiver can be replaced only once it holds nothing else. */
function isCrowded({ copying, prefetch, keepsOrder }: ConsumerSession): boolean {
  return copying >= (keepsOrder ? prefetch : prefetch / 2);
}

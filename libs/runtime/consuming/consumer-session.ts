import type { Delivery, DriverConnection, Receiver, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import type { QueuePlan } from '../plan/plan.js';
import { Monitor } from '../support/monitor.js';
import type { AckBatcher } from './ack-batcher.js';

/**
 * With this many settlements on their way to a quorum queue, RabbitMQ holds further ones back until one is committed,
 * and forgets them if the receiver closes first. Nothing tells when they are done, so the close waits a moment.
 */
const SETTLEMENTS_IN_FLIGHT = 32;
const COMMIT_MS = 300;

/** What a stream's reader must be told. */
export interface StreamProgress {
  finish(delivery: Delivery): void;
  /** Stops the reader, since reading on would skip a message that has failed for good. */
  halt(error: AmqpError): void;
}

/** The life of one receiver, and the work on its deliveries. They are settled only here, never on a later receiver. */
export class ConsumerSession {
  receiver: Receiver | undefined;
  /** Whether work may start. */
  accepting = true;
  /** No more deliveries come, so one that is handed back now doesn't return to this receiver. */
  stopped = false;
  /** Whether deliveries can be settled. */
  open = true;
  received = 0;
  settled = 0;
  /** How many calls are queued or running, and how many error replies are under way. */
  busy = 0;
  /** How many messages wait for their copy to be confirmed, and the size of their bodies. */
  copying = 0;
  copyingBytes = 0;
  /** How many copies have been confirmed or given up on. */
  copiesEnded = 0;
  /** Called whenever a copy begins. */
  onCopy: (() => void) | undefined;
  /** Whether the next session must wait for this one's calls even if its receiver is lost, as when its handler is replaced. */
  blocksNext = false;
  /** Set if the queue is a subscription to this JMS topic, and so also gets the messages that match no binding. */
  topic: string | undefined;
  /** False where a queue of the type `quorum` is an ordinary one, and counts no deliveries. */
  hasQuorumQueues = true;
  /** Notified as deliveries settle and work ends. */
  readonly progress = new Monitor();

  #cause: AmqpError | undefined;
  /** Where a close would count as a delivery and a release doesn't: what the broker has had no verdict on, in order. */
  #held: Set<Delivery> | undefined;
  readonly #aborts = new Set<AbortController>();
  #ending: AbortController | undefined;

  constructor(
    readonly queue: string,
    readonly prefetch: number,
    /**
     * If so, once it stops accepting, its messages go back by closing the receiver, which keeps their order. Handed back
     * one by one, a quorum queue would reorder them, and a standby consumer would start while earlier ones still run here.
     */
    public keepsOrder: boolean,
    readonly stream: StreamProgress | undefined,
    /** False where the driver has no topology: what fails is then retried in place, and rejected in the end. */
    readonly hasSideQueues: boolean,
    /** For a queue that takes only requests. */
    private readonly ackBatcher: AckBatcher | undefined,
  ) {}

  /** Aborts when this session ends. */
  get signal(): AbortSignal {
    if (this.#ending === undefined) this.watch((this.#ending = new AbortController()));
    return this.#ending.signal;
  }

  /** Nothing runs, and nothing is left to settle. */
  get idle(): boolean {
    return this.busy + this.copying === 0 && (this.settled === this.received || !this.open);
  }

  /** Takes note of how the broker counts deliveries. Call it before the first one. */
  adaptTo(connection: DriverConnection, { queue }: QueuePlan): void {
    this.hasQuorumQueues = connection.system !== 'lavinmq';
    const hasStandbys = queue.spec.arguments['x-single-active-consumer'] === true;
    if (this.keepsOrder && !this.stream && connection.releasesFreely?.(hasStandbys)) this.#held = new Set();
  }

  /** Returns the delivery's place among this session's. */
  receive(delivery: Delivery): number {
    this.#held?.add(delivery);
    return this.received++;
  }

  settle(delivery: Delivery, verdict: Verdict): boolean {
    const leftToClose = verdict === 'release' && this.keepsOrder && !this.accepting;
    if (!leftToClose) this.#held?.delete(delivery);
    if (this.stream && this.open && verdict === 'accept') this.stream.finish(delivery);
    // A redelivered request is acked at once: the next one may crash the process before a delayed ack has left.
    const batcher = verdict === 'accept' && this.accepting && !delivery.redelivered ? this.ackBatcher : undefined;
    batcher?.add(delivery);
    const written = this.open && (leftToClose || batcher !== undefined || delivery.settle(verdict));
    this.settled++;
    this.progress.notify();
    return written;
  }

  beginWork(): void {
    this.busy++;
  }

  endWork(): void {
    this.busy--;
    this.progress.notify();
  }

  beginCopy({ body }: Delivery): void {
    this.copying++;
    this.copyingBytes += body.length;
    this.onCopy?.();
  }

  endCopy({ body }: Delivery): void {
    this.copying--;
    this.copyingBytes -= body.length;
    this.copiesEnded++;
    this.progress.notify();
  }

  /** Aborts `controller` when this session ends. */
  watch(controller: AbortController): void {
    if (this.open) this.#aborts.add(controller);
    else controller.abort(this.#cause);
  }

  unwatch(controller: AbortController): void {
    this.#aborts.delete(controller);
  }

  stop(): void {
    this.ackBatcher?.flush();
    this.accepting = false;
    this.stopped = true;
    this.progress.notify();
  }

  async closeWhenIdle(): Promise<void> {
    await this.progress.until(() => this.idle);
    if (this.open && this.#held?.size) {
      await this.receiver?.stop();
      for (const delivery of this.#held) delivery.settle('release');
    }
    const mayBeHeldBack = !this.stream && Math.min(this.prefetch, this.received) > SETTLEMENTS_IN_FLIGHT;
    if (mayBeHeldBack) await this.progress.until(() => !this.open, COMMIT_MS);
    await this.receiver?.close();
  }

  /** The broker has taken back, or is about to take back, whatever is unsettled. */
  end(cause: AmqpError): void {
    if (!this.open) return;
    this.open = false;
    this.#cause = cause;
    this.stop();
    for (const controller of this.#aborts) controller.abort(cause);
    this.#aborts.clear();
  }
}

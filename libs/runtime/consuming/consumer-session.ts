import type { Delivery, Receiver, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { Monitor } from '../support/monitor.js';
import type { AckBatcher } from './ack-batcher.js';

/**
 * With this many settlements on their way to a quorum queue, RabbitMQ holds further ones back until one is committed,
 * and forgets them if the receiver closes first. No call waits for them, so all that helps is a moment's time.
 */
const SETTLEMENTS_IN_FLIGHT = 32;
const COMMIT_MS = 300;

/** What a stream's reader needs to hear. */
export interface StreamDuties {
  finish(delivery: Delivery): void;
  /** Reading on would skip a message that has failed for good. */
  halt(error: AmqpError): void;
}

/** One receiver's life, and the work that came through it. A delivery settles only here, never on a later receiver. */
export class ConsumerSession {
  receiver: Receiver | undefined;
  /** Whether work may start. */
  accepting = true;
  /** A delivery that is handed back from now on doesn't come here again. */
  stopped = false;
  /** Whether deliveries can be settled. */
  open = true;
  received = 0;
  /** Handlers that run or wait to, and copies under way. */
  busy = 0;
  /** Notified as deliveries settle and work ends. */
  readonly progress = new Monitor();

  #settled = 0;
  #cause: AmqpError | undefined;
  readonly #aborts = new Set<AbortController>();

  constructor(
    readonly queue: string,
    private readonly prefetch: number,
    /**
     * Once it stops accepting, it leaves hand-backs to the receiver's close. Only that returns them in their order: handed back
     * one by one, a quorum queue shuffles them or puts them last, and a standby would start while earlier ones run here.
     */
    readonly keepsOrder: boolean,
    readonly stream: StreamDuties | undefined,
    /** False where the driver has no topology: what fails is then retried in place, and rejected in the end. */
    readonly hasSideQueues: boolean,
    /** For a queue that takes only requests. */
    private readonly lazyAcks: AckBatcher | undefined,
  ) {}

  /** Nothing runs, and nothing is left to settle. */
  get idle(): boolean {
    return this.busy === 0 && (this.#settled === this.received || !this.open);
  }

  settle(delivery: Delivery, verdict: Verdict): boolean {
    const leftToClose = verdict === 'release' && this.keepsOrder && !this.accepting;
    if (this.stream && this.open && verdict === 'accept') this.stream.finish(delivery);
    // A redelivered request may be a suspect, whose ack must have left before the next one runs.
    const lazy = verdict === 'accept' && this.accepting && !delivery.redelivered ? this.lazyAcks : undefined;
    lazy?.add(delivery);
    const written = this.open && (leftToClose || lazy !== undefined || delivery.settle(verdict));
    this.#settled++;
    this.progress.notify();
    return written;
  }

  rest(): void {
    this.busy--;
    this.progress.notify();
  }

  /** Aborts `controller` when this intake ends. */
  watch(controller: AbortController): void {
    if (this.open) this.#aborts.add(controller);
    else controller.abort(this.#cause);
  }

  unwatch(controller: AbortController): void {
    this.#aborts.delete(controller);
  }

  stop(): void {
    this.lazyAcks?.flush();
    this.accepting = false;
    this.stopped = true;
    this.progress.notify();
  }

  async closeWhenIdle(): Promise<void> {
    await this.progress.until(() => this.idle);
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

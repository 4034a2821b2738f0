import type { Delivery, Receiver, Verdict } from '../../core/driver.js';
import type { AmqpError } from '../../core/errors.js';
import { Monitor } from '../support/monitor.js';

/** One receiver's life, and the work that came through it. A delivery settles only here, never on a later receiver. */
export class Intake {
  receiver: Receiver | undefined;
  /** Whether work may start. */
  accepting = true;
  /** No more deliveries come, so one that is handed back goes to someone else. */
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

  constructor(readonly queue: string) {}

  /** Nothing runs, and nothing is left to settle. */
  get idle(): boolean {
    return this.busy === 0 && (this.#settled === this.received || !this.open);
  }

  settle(delivery: Delivery, verdict: Verdict): boolean {
    const written = this.open && delivery.settle(verdict);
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
    this.accepting = false;
    this.stopped = true;
    this.progress.notify();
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

import type { Invoke } from '../message/handler-call.js';
import type { Send } from '../message/outgoing-message.js';
import type { HandlerPlan, TopologySource } from '../plan/plan.js';

/** Pauses one queue's consumer. It consumes only while no reason to pause is left, so one can't undo another. */
export interface FlowControl {
  /** Stops deliveries, and hands back the messages that haven't started. Running calls go on. */
  pause(reason: string): Promise<void>;
  resume(reason: string): void;
}

/**
 * A behaviour that the core doesn't know. `middleware/index.ts` lists the extensions, and docs/architecture.md shows how
 * to write one. Where one doesn't apply, `publish` and `consume` return `next`, so that it costs nothing per message.
 */
export interface Extension {
  /** What it needs declared, beside the app's own topology. */
  readonly topology?: TopologySource;
  /** Called once. What it returns wraps each publish, request and reply, but not the copies for retry and dead queues. */
  publish?(next: Send): Send;
  /** Called once for each handler. What it returns wraps each call; the reply and the ack come after it has finished. */
  consume?(handler: HandlerPlan, next: Invoke): Invoke;
  /** Called once for each handler, with the means to pause its queue. */
  admit?(handler: HandlerPlan, flow: FlowControl): void;
  /** The runtime starts to connect. `closed` aborts once it has closed. */
  start?(closed: AbortSignal): void;
  /** The handlers have finished, and publishing still works. Awaited for at most `leftMs`, and may be called again. */
  drain?(leftMs: number): Promise<void>;
}

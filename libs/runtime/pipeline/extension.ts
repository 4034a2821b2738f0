import type { Clock } from '../../core/driver.js';
import type { GaugeReading } from '../../core/instrumentation.js';
import type { OutboundProperties } from '../../core/message.js';
import type { IncomingMessage, Invoke } from '../message/handler-call.js';
import type { Send } from '../message/outgoing-message.js';
import type { MODULE_OPTIONS } from '../options/handler-options.js';
import type { HandlerPlan, HandlerSource, QueuePlan, TopologySource } from '../plan/plan.js';

/**
 * Slows or stops one handler. It runs only while no reason against that is left, so one can't undo another. All that was
 * asked for is undone when the handler is cancelled or drained.
 */
export interface FlowControl {
  readonly queue: QueuePlan;
  /** Stops the whole queue's deliveries, and hands back the messages that haven't started. Running calls go on. */
  pause(reason: string): Promise<void>;
  resume(reason: string): void;
  /** Starts no more calls, from this moment on. Messages wait in the process, unless `expectedMs` is too long for that. */
  hold(reason: string, expectedMs?: number): void;
  release(reason: string): void;
  /** Starts no call for this `orderBy` key until the returned function is called. */
  holdKey(key: unknown): () => void;
  /** Has the queue take fewer messages at a time. `Infinity` lifts the limit. */
  limitPrefetch(limit: number): void;
  /** Calls `action` in a clean async context, unless the returned function is called first. */
  after(delayMs: number, clock: Clock, action: () => void): () => void;
}

/** When and how a failed message comes back. */
export interface Retry {
  readonly delayMs: number;
  /** It costs no attempt. */
  readonly free?: boolean;
  /** Where it waits: in this process, or at the back of its queue. Default: as the handler's options say. */
  readonly place?: 'process' | 'queue';
  /** Without a `place`: where it waits in the broker, if not in one of the handler's retry queues. */
  readonly waitAt?: WaitingPlace;
}

/** A queue that takes a retry copy, and from which the copy finds its own way back. */
export interface WaitingPlace {
  readonly queue: string;
  /** Gives the copy the properties that it needs there. Must not throw. */
  adapt(copy: OutboundProperties): OutboundProperties;
}

/** `undefined` gives the message up. `asked` is true for `context.retry()`. It may be called twice for one failure. */
export type RetryPolicy = (message: IncomingMessage, error: unknown, asked: boolean) => Retry | undefined;

/** Something for the health check to say. With `down` readiness fails, and with `fatal` liveness too. */
export interface Finding {
  readonly level: 'notice' | 'down' | 'fatal';
  readonly text: string;
}

/** An extension's view of one handler. */
export interface Inspection {
  readonly finding?: Finding;
  /** Further fields of its entry in `stats()`. */
  readonly stats?: object;
}

/** An extension's view of its connection. */
export interface ConnectionInspection {
  readonly findings: readonly Finding[];
  /** For the instrumentation. */
  readonly gauges?: readonly GaugeReading[];
}

/**
 * A behaviour that the core doesn't know. `middleware/index.ts` lists the extensions, and docs/architecture.md shows how
 * to write one. Where one doesn't apply, its wrappers return `next`, so that it costs nothing per message.
 */
export interface Extension {
  /** What it needs declared, beside the app's own topology. */
  readonly topology?: TopologySource;
  /** Handlers of its own, each marked `internal`. No other extension wraps them. */
  readonly handlers?: readonly HandlerSource[];
  /** The handler option that it carries out, if that is one which needs a module. */
  readonly serves?: keyof typeof MODULE_OPTIONS;
  /** Says why it can't serve a handler, which refuses the boot or the `subscribe()`. */
  check?(handler: HandlerPlan, queue: QueuePlan): string | undefined;
  /** Called once. What it returns wraps each publish, request and reply, but not the copies for retry and dead queues. */
  publish?(next: Send): Send;
  /** Called once for each handler, and first, with the means to slow or stop it. */
  admit?(handler: HandlerPlan, flow: FlowControl): void;
  /** Called once for each handler. What it returns wraps each call; the reply and the ack come after it has finished. */
  consume?(handler: HandlerPlan, next: Invoke, flow: FlowControl): Invoke;
  /** Called once for each handler. What it returns decides on each failure. */
  retry?(handler: HandlerPlan, next: RetryPolicy, flow: FlowControl): RetryPolicy;
  /** For health and stats. */
  inspect?(handler: HandlerPlan): Inspection | undefined;
  /** As `inspect`, for the whole connection. */
  inspectConnection?(): ConnectionInspection;
  /** Awaited before the runtime connects. A rejection fails the boot. */
  prepare?(): Promise<void>;
  /** The runtime starts to connect. `closed` aborts once it has closed. */
  start?(closed: AbortSignal): void;
  /** The handlers have finished, and publishing still works. Awaited for at most `leftMs`, and may be called again. */
  drain?(leftMs: number): Promise<void>;
}

/** One that a module adds to a runtime. By then the topology has been read, and publishing composed. */
export type AddedExtension = Omit<Extension, 'topology' | 'publish'>;

/** Marks the place in the list where added extensions go. */
export const ADDED_EXTENSIONS: Extension = {};

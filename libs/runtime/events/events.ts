import type { EventEmitter } from 'node:events';
import type { AmqpError } from '../../core/errors.js';
import type { IncomingMessage } from '../message/handler-call.js';
import type { Address, OutgoingMessage } from '../message/outgoing-message.js';
import type { HandlerPlan } from '../plan/plan.js';

export type ConnectionRole = 'publishing' | 'consuming';

/** How an attempt at a message ended, as `stats()` counts it. */
export type AttemptOutcome = 'handled' | 'retried' | 'parked' | 'discarded';

/** What is done about a failure: a retry after this many milliseconds, a free one, or a final step. `none` if it came after the ack. */
export type FailureAction = number | 'postpone' | 'park' | 'deadLetter' | 'reject' | 'discard' | 'stop' | 'none';

/**
 * What a runtime tells its readers: stats, health, logs and metrics. Readers are called synchronously, so they must be
 * quick and must not throw.
 */
export type Events = EventEmitter<{
  /** A connection or a subscription may be in another state. Never emitted per message. */
  stateChanged: [];
  connected: [role: ConnectionRole, broker: string, again: boolean];
  /** In a long outage, not emitted for every attempt. */
  connectFailed: [role: ConnectionRole, error: AmqpError];
  disconnected: [role: ConnectionRole, error: AmqpError];
  /** The reason is `undefined` when the broker reads again. */
  blocked: [role: ConnectionRole, reason: string | undefined];
  credentialsFailed: [role: ConnectionRole, error: unknown];
  /** Declaring or consuming has failed for a new reason. `owner` names the handlers, or the shared topology. */
  setupFailed: [owner: string, error: AmqpError];
  recovered: [owner: string];
  drainTimedOut: [handlers: readonly string[], timeoutMs: number];

  /** A message could not be built, or an extension refused it. */
  sendRefused: [kind: OutgoingMessage['kind'], address: Address, error: AmqpError];
  /** One of the app's publishes was confirmed, or failed with `error`. */
  published: [error: AmqpError | undefined];
  /** A failure that no caller awaited or subscribed to. */
  unobserved: [what: 'publish' | 'request', error: unknown];

  /** An attempt has failed, and `action` is about to be taken. */
  failed: [handler: HandlerPlan, message: IncomingMessage, error: unknown, action: FailureAction];
  /** A retry or dead queue didn't take a copy. Unless that is `final`, it is tried again. */
  copyFailed: [handler: HandlerPlan, queue: string, error: AmqpError, final: boolean];
  attemptEnded: [handler: HandlerPlan, message: IncomingMessage, outcome: AttemptOutcome];
  timedOut: [handler: HandlerPlan, message: IncomingMessage, error: AmqpError];
  /** A call without a timeout has run for `ms`. Emitted once for it. */
  stuck: [handler: HandlerPlan, message: IncomingMessage, ms: number];
  /** With the message whose failure or success did it. */
  breakerOpened: [handler: HandlerPlan, message: IncomingMessage, error: unknown];
  breakerClosed: [handler: HandlerPlan, message: IncomingMessage];
}>;

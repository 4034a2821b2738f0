import { hasCode, type AmqpError } from '../core/errors.js';
import type { GaugeReading, SubscriptionReadings } from '../core/instrumentation.js';
import type { ManagedConnection } from './connection/managed-connection.js';
import type { Consumers } from './consuming/consumers.js';
import type { SubscriptionState } from './consuming/queue-consumer.js';
import { STUCK_MS } from './consuming/running-calls.js';
import type { HandlerCounts, Stats } from './events/stats.js';
import { subscriptionInfoOf } from './middleware/tracing.js';
import type { Environment } from './pipeline/environment.js';
import type { Finding } from './pipeline/extension.js';
import type { Pipeline } from './pipeline/pipeline.js';
import { withoutUnset } from './support/without-unset.js';
import type { Supervisor } from './topology/supervisor.js';

/**
 * `ready` means that every connection is open and every unpaused subscription consumes. Until it first holds the status
 * is `connecting`, and when it stops holding, `recovering`.
 */
export type ConnectionStatus = 'connecting' | 'ready' | 'blocked' | 'recovering' | 'closed';

/** One handler's state and counts. */
export interface SubscriptionStats extends HandlerCounts {
  readonly queue: string;
  readonly state: SubscriptionState;
  /** Why it isn't consuming. */
  readonly error?: string;
  /** How many messages stay unacked until the broker has taken their retry or dead copies. Missing if there are none. */
  readonly awaitingCopy?: number;
  /** For how long the oldest call in flight has been running. Missing if there is none. */
  readonly oldestInFlightMs?: number;
  /** Only for a handler with a `breaker`. */
  readonly breaker?: 'closed' | 'open';
}

const BLOCKED_BY_CALLS =
  'it waits for calls that still run, though their channel is lost. If they hang, give it a timeoutMs';

/** The runtime's health, read from its live state. It opens nothing, and remembers only whether it has been ready. */
export class HealthState {
  /** Set once a drain has begun. */
  draining = false;
  #hasBeenReady = false;

  constructor(
    private readonly supervisor: Supervisor,
    private readonly consumers: Consumers,
    private readonly pipeline: Pipeline,
    private readonly stats: Stats,
    private readonly env: Environment,
  ) {
    env.events.on('stateChanged', () => {
      this.#hasBeenReady ||= this.#allWorking && consumers.all.every((consumer) => consumer.ready);
    });
  }

  get status(): ConnectionStatus {
    const { started, publishing } = this.supervisor;
    if (publishing.ended || started.some((managed) => managed.ended)) return 'closed';
    if (started.some((managed) => managed.blocked !== undefined && managed.current)) return 'blocked';
    if (!this.#hasBeenReady) return 'connecting';
    return this.#allWorking ? 'ready' : 'recovering';
  }

  /** What keeps the app from doing its work now; empty if nothing does. */
  get problems(): string[] {
    const { started, publishing, shared } = this.supervisor;
    if (publishing.ended && !publishing.gaveUp) return ['closed'];
    if (started.length === 0) return ['not started'];
    const problems = started.flatMap(troubleWith);
    if (this.draining) problems.push('draining');
    if (publishing.current && (shared.error || !this.supervisor.connection)) {
      problems.push(shared.error?.message ?? 'the topology is being declared');
    }
    for (const [name, { state, error }] of Object.entries(this.subscriptions)) {
      if (state === 'starting' || state === 'recovering')
        problems.push(`${name} is not consuming${error ? `: ${error}` : ' yet'}`);
      else if (error) problems.push(error);
    }
    return [...problems, ...this.#findings('down', 'fatal')];
  }

  /** What an operator should know, though the app is healthy. */
  get notices(): string[] {
    return this.#findings('notice');
  }

  /** The problems that a restart could cure. An alarm, an outage or a conflict would meet the new process as well. */
  get fatalProblems(): string[] {
    // A new process reads its configuration again, and with it a password that has been rotated.
    const staleSecret = (managed: ManagedConnection) =>
      managed.everConnected && hasCode(managed.error, 'AUTH_FAILED') && !this.env.options.credentials;
    const connections = this.supervisor.started.filter((managed) => managed.gaveUp || staleSecret(managed));
    const stuck = this.consumers.all.filter(({ blockedMs = 0 }) => blockedMs >= STUCK_MS);
    const stuckCalls = stuck.map(({ label }) => `${label} is not consuming: ${BLOCKED_BY_CALLS}`);
    return [...connections.flatMap(troubleWith), ...stuckCalls, ...this.#findings('fatal')];
  }

  get subscriptions(): Record<string, SubscriptionStats> {
    const entries = this.consumers.all.flatMap(({ plan, queue, state, reconciler, dispatcher, halted, blockedMs }) => {
      const isWanted = state === 'starting' || state === 'recovering' || state === 'consuming';
      const cause: AmqpError | undefined = isWanted ? (this.supervisor.consuming.error ?? reconciler.error) : halted;
      const error = cause?.message ?? (isWanted && blockedMs !== undefined ? BLOCKED_BY_CALLS : undefined);
      return plan.handlers.map((planned) => {
        const { handler, inFlight, settler, running } = dispatcher.runnerOf(planned);
        const details = withoutUnset({
          error,
          awaitingCopy: settler.copying || undefined,
          oldestInFlightMs: running.oldestMs,
        });
        const own = { queue, state, inFlight, ...this.stats.of(handler), ...details };
        for (const { stats } of this.pipeline.inspect(handler)) Object.assign(own, stats);
        return [handler.name, own] as const;
      });
    });
    return Object.fromEntries(entries);
  }

  /** The subscriptions, as an instrumentation reads them. */
  get readings(): SubscriptionReadings[] {
    const { subscriptions } = this;
    return this.consumers.all.flatMap(({ plan, queue }) =>
      plan.handlers.map((handler) => ({ ...subscriptions[handler.name], ...subscriptionInfoOf(handler, queue) })),
    );
  }

  get gauges(): GaugeReading[] {
    return this.pipeline.inspectConnection().flatMap(({ gauges = [] }) => gauges);
  }

  #findings(...levels: Finding['level'][]): string[] {
    const handlers = this.consumers.all.flatMap(({ plan, dispatcher }) =>
      plan.handlers.map((one) => dispatcher.runnerOf(one).handler),
    );
    const findings = handlers.flatMap((handler) =>
      this.pipeline.inspect(handler).flatMap(({ finding }) => finding ?? []),
    );
    findings.push(...this.pipeline.inspectConnection().flatMap((inspection) => inspection.findings));
    return findings.filter(({ level }) => levels.includes(level)).map(({ text }) => text);
  }

  /** A subscription or a connection that is just starting at run time doesn't count against this. */
  get #allWorking(): boolean {
    const { supervisor, consumers } = this;
    const { consuming } = supervisor;
    return (
      consumers.bootstrapped &&
      supervisor.connection !== undefined &&
      supervisor.shared.error === undefined &&
      (consuming.current !== undefined || (!consuming.everConnected && consuming.error === undefined)) &&
      consumers.all.every(
        ({ state, reconciler, active, halted }) =>
          state !== 'recovering' && !halted && (!active || reconciler.error === undefined),
      )
    );
  }
}

function troubleWith(managed: ManagedConnection): string[] {
  const subject = `the ${managed.role} connection`;
  if (managed.current)
    return managed.blocked === undefined ? [] : [`${subject} is blocked by the broker: ${managed.blocked}`];
  const state = managed.gaveUp ? 'gone, and reconnect is off' : managed.everConnected ? 'lost' : 'not open yet';
  return [`${subject} is ${state}${managed.error ? `: ${managed.error.message}` : ''}`];
}

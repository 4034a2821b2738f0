import { AmqpError, wrapError } from '../core/errors.js';
import type { ManagedConnection } from './connection/managed-connection.js';
import type { QueueConsumer } from './consuming/queue-consumer.js';
import type { Environment } from './pipeline/environment.js';
import type { Monitor } from './support/monitor.js';
import { combine } from './topology/explain.js';
import type { TopologyReconciler } from './topology/reconciler.js';

/** One thing that a start waits for. */
export interface StartupCondition {
  readonly label: string;
  readonly managed: ManagedConnection;
  readonly reconciler: TopologyReconciler;
  /** Notified whenever `holds` may have changed. */
  readonly changes: Monitor;
  holds(): boolean;
}

export function conditionOf(consumer: QueueConsumer, managed: ManagedConnection): StartupCondition {
  const { label, reconciler } = consumer;
  return { label, managed, reconciler, changes: reconciler.changes, holds: () => consumer.ready };
}

/**
 * Resolves once every condition holds. Rejects with the last cause after `timeoutMs`, or sooner if waiting can't help: at
 * once for a refused connection, and for a refused declaration as soon as every one has been tried.
 */
export async function waitUntilReady(
  conditions: StartupCondition[],
  env: Environment,
  timeoutMs = env.startupTimeoutMs,
) {
  const open = () => conditions.filter((condition) => !condition.holds());
  const settled = (): boolean => {
    const left = open();
    const allTried = left.every(({ reconciler }) => reconciler.error);
    return left.length === 0 || left.some(isUnreachable) || (allTried && left.some(isRefused));
  };
  const connectError = () =>
    open().find(({ managed }) => !managed.everConnected && managed.failedRounds > 0 && managed.error?.retryable)
      ?.managed.error;
  // One consumer's monitor is enough for a wait on that consumer, and spares it the changes of all others.
  const changes = conditions.length === 1 ? conditions[0].changes : env.changes;
  void changes
    .until(() => settled() || connectError() !== undefined, timeoutMs)
    .then(() => {
      const cause = settled() ? undefined : connectError();
      // Logged as an error, since Nest's testing logger prints only errors, and a test would time out with no hint.
      if (cause) env.log.error('the start', `Waiting for the broker until startup.timeoutMs: ${cause.message}`);
    });
  await changes.when(settled, timeoutMs, () => refuseIfAny(open(), env));
}

function isRefused({ reconciler }: StartupCondition): boolean {
  return reconciler.error?.retryable === false;
}

function isUnreachable({ managed }: StartupCondition): boolean {
  return managed.ended || (managed.error?.retryable === false && !managed.everConnected);
}

/** Throws the best explanation of why the conditions in `left` don't hold. */
function refuseIfAny(left: StartupCondition[], env: Environment): void {
  if (left.length === 0) return;
  const unreachable = left.find(isUnreachable)?.managed;
  if (unreachable) throw unreachable.error ?? new AmqpError('CLOSED', 'The connection was closed while starting');
  if (left.some(isRefused)) throw combine(left.flatMap(({ reconciler }) => reconciler.error ?? []));

  const cause = left.map(({ managed, reconciler }) => managed.error ?? reconciler.error).find(Boolean);
  const labels = left.map(({ label }) => label);
  const waitingFor = labels.slice(0, 5).join(', ') + (labels.length > 5 ? ` and ${labels.length - 5} more` : '');
  const message = `Not ready within startup.timeoutMs (${env.startupTimeoutMs} ms)`;
  if (cause === undefined) throw new AmqpError('TIMEOUT', `${message}; still waiting for ${waitingFor}`);
  const code = cause.code === 'CONNECTION_LOST' ? 'CONNECT_FAILED' : cause.code;
  throw wrapError(code, `${message}: ${cause.message}`, cause);
}

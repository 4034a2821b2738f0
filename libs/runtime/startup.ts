import { AmqpError, wrapError } from '../core/errors.js';
import type { ManagedConnection } from './connection/managed-connection.js';
import type { QueueConsumer } from './consuming/queue-consumer.js';
import type { Environment } from './pipeline/environment.js';
import { combine } from './topology/explain.js';
import type { TopologyReconciler } from './topology/reconciler.js';

export const DEFAULT_STARTUP_TIMEOUT_MS = 30_000;

/** One thing that a start waits for. */
export interface Goal {
  readonly label: string;
  readonly link: ManagedConnection;
  readonly reconciler: TopologyReconciler;
  reached(): boolean;
}

export function goalOf(consumer: QueueConsumer, link: ManagedConnection): Goal {
  return { label: consumer.label, link, reconciler: consumer.reconciler, reached: () => consumer.ready };
}

/**
 * Resolves once every goal is reached. Rejects with the last cause after `timeoutMs`, and sooner if only someone's action
 * could help: at once for a refused connection, and for refused topology as soon as all of it has been tried.
 */
export async function reach(goals: readonly Goal[], timeoutMs: number, env: Environment): Promise<void> {
  const open = () => goals.filter((goal) => !goal.reached());
  const isRefused = ({ reconciler }: Goal) => reconciler.error?.retryable === false;
  const isCutOff = ({ link }: Goal) => link.ended || (link.error?.retryable === false && !link.everConnected);
  const settled = (): boolean => {
    const left = open();
    return (
      left.length === 0 ||
      left.some(isCutOff) ||
      (left.some(isRefused) && left.every(({ reconciler }) => reconciler.error))
    );
  };
  const unreachable = () =>
    open().find(({ link }) => !link.everConnected && link.failedRounds > 0 && link.error?.retryable)?.link.error;
  void env.changes
    .until(() => settled() || unreachable() !== undefined, timeoutMs)
    .then(() => {
      const cause = settled() ? undefined : unreachable();
      // An error, since Nest's testing logger prints nothing less, and a test's own timeout comes before this one.
      if (cause) env.log.error('the start', `Waiting for the broker until startup.timeoutMs: ${cause.message}`);
    });
  await env.changes.until(settled, timeoutMs);

  const left = open();
  if (left.length === 0) return;
  const cutOff = left.find(isCutOff)?.link;
  if (cutOff) throw cutOff.error ?? new AmqpError('CLOSED', 'The connection was closed while starting');
  if (left.some(isRefused)) throw combine(left.flatMap(({ reconciler }) => reconciler.error ?? []));

  const cause = left.map(({ link, reconciler }) => link.error ?? reconciler.error).find(Boolean);
  const labels = left.map(({ label }) => label);
  const waitingFor =
    labels.length > 5 ? `${labels.slice(0, 5).join(', ')} and ${labels.length - 5} more` : labels.join(', ');
  const message = `Not ready within startup.timeoutMs (${env.options.startup?.timeoutMs ?? DEFAULT_STARTUP_TIMEOUT_MS} ms)`;
  if (cause === undefined) throw new AmqpError('TIMEOUT', `${message}; still waiting for ${waitingFor}`);
  throw wrapError(
    cause.code === 'CONNECTION_LOST' ? 'CONNECT_FAILED' : cause.code,
    `${message}: ${cause.message}`,
    cause,
  );
}

/** `topology diff` and `topology apply`, the commands that compare a topology with its broker. */
import { AmqpError } from '../../core/errors.js';
import { adminOf, Declarer, type Runtime } from '../../runtime/index.js';
import { withConnection } from '../broker-target.js';
import { formatCount } from '../text.js';
import { diffOverAmqp } from './diff-amqp.js';
import { describeDifference, describeDiffResult, headingOf, type Difference } from './diff-result.js';
import { diffSnapshot } from './diff-snapshot.js';
import { fetchSnapshot, ManagementApi, type ManagementUrl } from './management.js';
import { acceptsAnyExistingQueue, bindingsOf, withoutExclusiveQueues, type Topology } from './model.js';
import type { Reporter } from './worker.js';

/** A command's output for one connection. */
export interface ConnectionReport {
  readonly data: object;
  readonly lines: readonly string[];
  readonly differs?: boolean;
}

export async function diff(
  topology: Topology,
  managementUrl: ManagementUrl | undefined,
  acceptedPolicies: readonly string[],
  reporter: Reporter,
): Promise<ConnectionReport> {
  const result = managementUrl
    ? diffSnapshot(
        topology,
        await fetchSnapshot(await ManagementApi.of(managementUrl, topology.broker)),
        acceptedPolicies,
      )
    : await withConnection(topology.broker, (runtime) => diffOnConnection(topology, runtime, reporter));
  return {
    data: { ...connectionLabels(topology), ...result },
    lines: describeDiffResult(topology, result),
    differs: result.differences.length > 0,
  };
}

/**
 * Declares the topology regardless of the app's topology mode. Declares nothing if anything on the broker conflicts
 * with it.
 */
export function apply(topology: Topology, dryRun: boolean, reporter: Reporter): Promise<ConnectionReport> {
  return withConnection(topology.broker, async (runtime) => {
    const slice = withoutExclusiveQueues(topology);
    const { differences } = await diffOnConnection(topology, runtime, reporter);
    const retryAndDeadQueues = new Set(slice.queues.filter(({ role }) => role === 'side').map(({ id }) => id));
    const isRetryOrDeadQueue = ({ kind, name }: Difference) => kind === 'queue' && retryAndDeadQueues.has(name);
    const missing = differences.filter(({ problem }) => problem === 'missing');
    const conflicts = differences.filter(
      (difference) => difference.problem === 'different' && !isRetryOrDeadQueue(difference),
    );
    const applied = conflicts.length === 0 && !dryRun;
    if (applied) {
      reporter.progress('Declaring…');
      const queues = slice.queues.filter(
        ({ id, spec, mode }) =>
          mode !== undefined ||
          !acceptsAnyExistingQueue(spec, topology.mode) ||
          missing.some(({ kind, name }) => kind === 'queue' && name === id),
      );
      await new Declarer(runtime.supervisor.publishing, 'declare').declare(connectionOf(runtime), { ...slice, queues });
    }

    const bindingCount = bindingsOf(slice).length;
    const declarations = `${missing.length} missing exchanges and queues, and ${formatCount(bindingCount, 'binding')}`;
    const summary =
      conflicts.length > 0
        ? `nothing was declared, because of ${formatCount(conflicts.length, 'conflict')}`
        : `${dryRun ? 'would declare' : 'declared'} ${declarations}`;
    const detailLines =
      conflicts.length > 0 ? conflicts.map(describeDifference) : missing.map(({ kind, name }) => `  ${kind} ${name}`);
    return {
      data: { ...connectionLabels(topology), applied, missing, conflicts, bindings: bindingCount },
      lines: [`${headingOf(topology)}: ${summary}`, ...detailLines],
      differs: conflicts.length > 0,
    };
  });
}

function diffOnConnection(topology: Topology, runtime: Runtime, reporter: Reporter) {
  return diffOverAmqp(topology, adminOf(connectionOf(runtime)), (line, fraction) => reporter.progress(line, fraction));
}

export function connectionOf({ supervisor }: Runtime) {
  if (supervisor.connection) return supervisor.connection;
  throw supervisor.publishing.error ?? new AmqpError('CONNECTION_LOST', 'The connection was lost');
}

export function connectionLabels({ connection, broker }: Topology) {
  return { connection, broker: broker.connectOptions.endpoint.label };
}

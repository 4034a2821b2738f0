/** `status`: the broker's counts for each of the app's queues. */
import { onCode } from '../../core/errors.js';
import { adminOf, holdingQueueName, readDepth, retryQueuesOf } from '../../runtime/index.js';
import { withConnection } from '../broker-target.js';
import { formatNumber, formatTable } from '../text.js';
import { connectionLabels, connectionOf, type ConnectionReport } from './diff-and-apply.js';
import { headingOf } from './diff-result.js';
import type { Topology } from './model.js';
import type { Reporter } from './worker.js';

const COLUMNS = ['ready', 'consumers', 'retrying', 'parked'] as const;

export async function status(topology: Topology, reporter: Reporter): Promise<ConnectionReport> {
  const { broker, consumers } = topology;
  if (broker.driver.streamsOnly) {
    const data = { ...connectionLabels(topology), queues: [] };
    return { data, lines: [`${headingOf(topology)}: the stream protocol has no counts`] };
  }
  // A disabled handler may be enabled in other replicas.
  const declared = [...consumers.map(({ queue }) => queue), ...topology.queues.filter(({ role }) => role === 'work')];
  const names = [...new Set(declared.filter(({ spec }) => !spec.exclusive).map(({ spec }) => spec.name))];

  return withConnection(broker, async (runtime) => {
    const connection = connectionOf(runtime);
    const queues = [];
    for (const [index, name] of names.entries()) {
      reporter.progress(`Counted ${index} of ${names.length}…`, index / names.length);
      const retryQueues = retryQueuesOf(name, consumers, broker.options);
      const depth = await readDepth(connection, name, retryQueues).catch(onCode('NOT_FOUND', undefined));
      const holding = await adminOf(connection)
        .findQueue(holdingQueueName(name))
        .catch(() => undefined);
      queues.push({ name, missing: depth === undefined, ...depth, moving: holding?.messages });
    }
    const rows = queues.map(({ name, missing, ...depth }) => [
      name,
      ...COLUMNS.map((column, index) => (missing ? (index === 0 ? 'missing' : '') : formatNumber(depth[column] ?? 0))),
    ]);
    const notes = queues.flatMap(({ name, moving }) =>
      moving === undefined
        ? []
        : `Note: a move of '${name}' holds ${formatNumber(moving)} more. If it has stopped, run it again.`,
    );
    return {
      data: { ...connectionLabels(topology), queues },
      lines: [headingOf(topology), ...formatTable([['queue', ...COLUMNS], ...rows]).map((row) => `  ${row}`), ...notes],
    };
  });
}

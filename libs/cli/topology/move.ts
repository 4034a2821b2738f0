/** `queue move`: gives a queue on the broker the type and the arguments that the app's module has for it. */
import { suggest } from '../../core/schema.js';
import { retryQueuesOf, type QueueDeclaration, type QueueMoveProgress } from '../../runtime/index.js';
import { parseDurationMs } from '../arguments.js';
import { withConnection } from '../broker-target.js';
import { usageError } from '../exit.js';
import type { OptionValues } from '../options.js';
import { formatCount, formatNumber } from '../text.js';
import { connectionLabels, type ConnectionReport } from './diff-and-apply.js';
import { headingOf } from './diff-result.js';
import { ManagementApi, type ManagementUrl } from './management.js';
import { acceptsAnyExistingQueue, describeTable, type Topology } from './model.js';
import type { Reporter } from './worker.js';

/** RabbitMQ counts a quorum queue's unacked messages every 5 s. */
const DEFAULT_IDLE_MS = 7_000;
const DEFAULT_TIMEOUT_MS = 120_000;

function queuesOf({ queues, consumers }: Topology): QueueDeclaration[] {
  const all = [...queues, ...consumers.flatMap(({ slice, onDemand }) => [...slice.queues, ...onDemand])];
  return all.filter(({ spec }) => spec.name !== '');
}

/** The one connection that has the queue. */
export function topologyWithQueue(topologies: readonly Topology[], name: string): Topology {
  const having = topologies.filter((topology) => queuesOf(topology).some(({ spec }) => spec.name === name));
  if (having.length === 1) return having[0];
  if (having.length > 1) throw usageError('Several connections have that queue; choose one with --connection');
  const names = new Set(topologies.flatMap(queuesOf).map(({ spec }) => spec.name));
  throw usageError(`The app has no queue of that name; ${suggest(name, [...names])}`);
}

export async function move(
  topology: Topology,
  name: string,
  managementUrl: ManagementUrl,
  values: OptionValues,
  reporter: Reporter,
): Promise<ConnectionReport> {
  const { broker, consumers } = topology;
  const [{ spec, mode = topology.mode }] = queuesOf(topology).filter((queue) => queue.spec.name === name);
  if (acceptsAnyExistingQueue(spec, mode))
    throw usageError(`The app uses '${name}' as it is; give the queue its type or arguments there first`);
  const idleMs = parseDurationMs(values, 'idle') ?? DEFAULT_IDLE_MS;
  const timeoutMs = parseDurationMs(values, 'timeout') ?? DEFAULT_TIMEOUT_MS;
  const directory = await ManagementApi.of(managementUrl, broker);
  const onProgress = ({ from, to, moved, left, waitingFor }: QueueMoveProgress) => {
    const line = `${from} -> ${to}: moved ${formatNumber(moved)}`;
    if (waitingFor) reporter.progress(`${line}; waiting for ${waitingFor}…`);
    else reporter.progress(`${line}, ${formatNumber(left)} left…`, moved / (moved + left));
  };

  return withConnection(broker, async (runtime) => {
    const retryQueues = retryQueuesOf(name, consumers, broker.options);
    const queueMove = await runtime.prepareMove({ spec, retryQueues, directory, idleMs, timeoutMs, onProgress });
    const { state, messages } = await queueMove.inspect();
    const report = (changed: boolean, count: number, summary: string) => ({
      data: { ...connectionLabels(topology), queue: name, state, changed, count },
      lines: [`${headingOf(topology)}: ${summary}`],
    });
    if (state === 'matches') return report(false, 0, `queue '${name}' is as the app has it; nothing to do`);

    const target = describeTable(spec.arguments).join(', ') || 'no arguments';
    const task = `${state === 'unfinished' ? 'finish moving' : 'move'} queue '${name}' to ${target}`;
    if (values['dry-run']) return report(false, messages, `would ${task}, with ${formatCount(messages, 'message')}`);
    if (!values.yes)
      await reporter.confirm(
        [`${headingOf(topology)}: this will ${task}, with ${formatCount(messages, 'message')}.`],
        'Go on?',
      );
    reporter.ifInterrupted(`The move is unfinished, and messages wait until it is. Run the command again.`);
    const count = await queueMove.run();
    return report(true, count, `moved queue '${name}' to ${target}, with ${formatCount(count, 'message')}`);
  });
}

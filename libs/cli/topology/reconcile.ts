/** The commands that hold a topology against its broker. */
import { AmqpError } from '../../core/errors.js';
import { adminOf, Declarer, type Runtime } from '../../runtime/index.js';
import { connected } from '../broker.js';
import { counted } from '../text.js';
import { diffOverAmqp } from './diff-amqp.js';
import { diffSnapshot } from './diff-snapshot.js';
import { describeDifference, describeFindings, headingOf, type Difference } from './findings.js';
import { takeSnapshot, type ManagementUrl } from './management.js';
import { bindingsOf, lasting, takesAsItIs, type Topology } from './model.js';
import type { Reporter } from './worker.js';

/** What a command has to say of one connection. */
export interface Report {
  readonly data: object;
  readonly lines: readonly string[];
  readonly differs?: boolean;
}

export async function diff(
  topology: Topology,
  management: ManagementUrl | undefined,
  reporter: Reporter,
): Promise<Report> {
  const findings = management
    ? diffSnapshot(topology, await takeSnapshot(management, topology.broker))
    : await connected(topology.broker, (runtime) => probe(topology, runtime, reporter));
  return {
    data: { ...identify(topology), ...findings },
    lines: describeFindings(topology, findings),
    differs: findings.differences.length > 0,
  };
}

/** Declares whatever the app's topology mode, and nothing at all if the broker has something otherwise. */
export function apply(topology: Topology, dryRun: boolean, reporter: Reporter): Promise<Report> {
  return connected(topology.broker, async (runtime) => {
    const slice = lasting(topology);
    const { differences } = await probe(topology, runtime, reporter);
    const sideQueues = new Set(slice.queues.filter(({ role }) => role === 'side').map(({ id }) => id));
    const isSide = ({ kind, name }: Difference) => kind === 'queue' && sideQueues.has(name);
    const missing = differences.filter(({ problem }) => problem === 'missing');
    const conflicts = differences.filter((difference) => difference.problem === 'different' && !isSide(difference));
    const applied = conflicts.length === 0 && !dryRun;
    if (applied) {
      reporter.progress('Declaring…');
      const queues = slice.queues.filter(
        ({ id, spec }) =>
          !takesAsItIs(spec, topology.mode) || missing.some(({ kind, name }) => kind === 'queue' && name === id),
      );
      await new Declarer(runtime.supervisor.publishing, 'declare').declare(connectionOf(runtime), { ...slice, queues });
    }

    const bindings = bindingsOf(slice).length;
    const work = `${missing.length} missing exchanges and queues, and ${counted(bindings, 'binding')}`;
    const summary =
      conflicts.length > 0
        ? `nothing was declared, because of ${counted(conflicts.length, 'conflict')}`
        : `${dryRun ? 'would declare' : 'declared'} ${work}`;
    const listed =
      conflicts.length > 0 ? conflicts.map(describeDifference) : missing.map(({ kind, name }) => `  ${kind} ${name}`);
    return {
      data: { ...identify(topology), applied, missing, conflicts, bindings },
      lines: [`${headingOf(topology)}: ${summary}`, ...listed],
      differs: conflicts.length > 0,
    };
  });
}

function probe(topology: Topology, runtime: Runtime, reporter: Reporter) {
  return diffOverAmqp(topology, adminOf(connectionOf(runtime)), (line) => reporter.progress(line));
}

function connectionOf({ supervisor }: Runtime) {
  if (supervisor.connection) return supervisor.connection;
  throw supervisor.publishing.error ?? new AmqpError('CONNECTION_LOST', 'The connection was lost');
}

function identify({ connection, broker }: Topology) {
  return { connection, broker: broker.first.endpoint.label };
}

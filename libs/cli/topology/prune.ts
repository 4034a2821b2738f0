/** `topology prune`: removes stale bindings, and empty side queues that no handler needs. */
import { adminOf } from '../../runtime/index.js';
import { withConnection } from '../broker-target.js';
import type { OptionValues } from '../options.js';
import { formatCount } from '../text.js';
import { connectionLabels, connectionOf, type ConnectionReport } from './diff-and-apply.js';
import { headingOf } from './diff-result.js';
import { diffSnapshot } from './diff-snapshot.js';
import { fetchSnapshot, ManagementApi, type ManagementUrl } from './management.js';
import { bindingIdentity, type Topology } from './model.js';
import type { Reporter } from './worker.js';

interface Kept {
  readonly name: string;
  readonly reason: string;
}

export async function prune(
  topology: Topology,
  managementUrl: ManagementUrl,
  { yes, 'dry-run': dryRun }: OptionValues,
  reporter: Reporter,
): Promise<ConnectionReport> {
  const api = await ManagementApi.of(managementUrl, topology.broker);
  const { differences, unneeded } = diffSnapshot(topology, await fetchSnapshot(api), []);
  const stale = differences.flatMap(({ problem, name, binding }) =>
    problem === 'stale' && binding ? [{ name, binding }] : [],
  );
  // Unbinding a super stream's partition would strand the messages in it.
  const partitions = stale.filter(({ binding }) => 'x-stream-partition-order' in binding.arguments);
  // Until its successor is there, a stale binding may be all that brings a queue its messages.
  const incomplete = new Set(
    differences.filter(({ problem }) => problem === 'missing').map((one) => one.binding?.destination),
  );
  const early = stale.filter((one) => !partitions.includes(one) && incomplete.has(one.binding.destination));
  const bindings = stale.filter((one) => !partitions.includes(one) && !early.includes(one));
  const kept: Kept[] = [
    ...partitions.map(({ name }) => ({ name, reason: `it is a super stream's partition` })),
    ...early.map(({ name }) => ({ name, reason: 'its queue lacks a binding; run topology apply first' })),
  ];

  return withConnection(topology.broker, async (runtime) => {
    const admin = adminOf(connectionOf(runtime));
    /** The live count comes last, so that it is as fresh as can be. */
    const unusedAmong = async (names: readonly string[], onUnused?: (name: string) => Promise<void>) => {
      const unused: string[] = [];
      for (const name of names) {
        const [details, found] = [await api.describe(name), await admin.findQueue(name)];
        if (!details || !found) continue;
        const messages = Math.max(found.messages, details.messages ?? 0);
        if (messages > 0) kept.push({ name, reason: `it has ${formatCount(messages, 'message')}` });
        else if (found.consumers > 0) kept.push({ name, reason: 'it has consumers' });
        else await onUnused?.(name);
        if (messages === 0 && found.consumers === 0) unused.push(name);
      }
      return unused;
    };
    let queues = await unusedAmong(unneeded);
    const items = () => [
      ...queues.map((name) => `  queue ${name}`),
      ...bindings.map(({ name }) => `  binding ${name}`),
    ];
    const amounts = () => `${formatCount(queues.length, 'side queue')} and ${formatCount(bindings.length, 'binding')}`;

    if (!dryRun && items().length > 0) {
      if (!yes) await reporter.confirm([`${headingOf(topology)}:`, ...items()], `Remove ${amounts()}?`);
      queues = await unusedAmong(queues, (name) => admin.deleteQueue(name));
      for (const { binding } of bindings) {
        const present = await api.bindingsOf(binding.destination);
        for (const one of present) if (bindingIdentity(one) === bindingIdentity(binding)) await one.remove();
      }
    }
    return {
      data: {
        ...connectionLabels(topology),
        pruned: !dryRun,
        queues,
        bindings: bindings.map(({ binding }) => binding),
        kept,
      },
      lines: [
        `${headingOf(topology)}: ${dryRun ? 'would remove' : 'removed'} ${amounts()}`,
        ...items(),
        ...kept.map(({ name, reason }) => `Kept ${name}: ${reason}.`),
      ],
    };
  });
}

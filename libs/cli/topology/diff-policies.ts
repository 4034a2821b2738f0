/** The part of the complete diff that AMQP can't see: policies that weaken a guarantee. */
import { isDeadQueueName, type QueueDeclaration, type TopologySlice } from '../../runtime/index.js';
import { printableJson } from '../text.js';
import type { Difference, TopologyItem } from './diff-result.js';
import type { VhostSnapshot } from './management.js';
import { defaultTypeOf, type Topology } from './model.js';
import { patternOf, settingsOf, type PolicyTarget, type Settings } from './policies.js';
import * as effects from './policy-effects.js';

interface Subject {
  readonly item: TopologyItem;
  readonly target: PolicyTarget;
  effectsOf(settings: Settings): readonly (effects.Effect | false)[];
}

/** Also covers what is still missing, since the policies will apply as soon as it is declared. */
export function diffPolicies(
  topology: Topology,
  slice: TopologySlice,
  snapshot: VhostSnapshot,
  accepted: readonly string[],
): { differences: Difference[]; notes: string[] } {
  const { policies } = snapshot;
  if (typeof policies === 'string') return { differences: [], notes: [`Policies weren't compared. ${policies}`] };
  const subjects = [
    ...slice.exchanges.map(({ spec, owner }): Subject => {
      const table = snapshot.exchanges.get(spec.name)?.arguments ?? spec.arguments;
      const target = { name: spec.name, type: 'exchange', arguments: table };
      return { item: { kind: 'exchange', name: spec.name, owner }, target, effectsOf: effects.effectsOnExchange };
    }),
    ...slice.queues.map((queue) => queueSubject(queue, topology, snapshot)),
  ];

  const differences = new Map<string, Difference>();
  const notes = new Set(
    [...policies.user, ...policies.operator]
      .filter((policy) => patternOf(policy) === undefined)
      .map(({ name }) => `The pattern of policy '${name}' can't be evaluated here; check yourself what it matches.`),
  );
  for (const subject of subjects) {
    const { item } = subject;
    for (const settings of settingsOf(subject.target, policies)) {
      for (const { key, text, weakens } of subject.effectsOf(settings).filter((effect) => effect !== false)) {
        const override = settings.override(key);
        if (override === undefined) continue;
        const { policy, value } = override;
        const source = `${override.isOperator ? 'operator policy' : 'policy'} '${policy}'`;
        const note = `The ${source} sets ${key} to ${printableJson(value)} on ${item.kind} '${item.name}'. With that, ${text}.`;
        const values = { field: key, wanted: settings.argument(key) ?? null, actual: value };
        if (!weakens || accepted.includes(policy)) notes.add(note);
        else
          differences.set(note, { ...item, problem: 'policy', ...values, policy, detail: `With ${source}, ${text}` });
      }
    }
  }
  return { differences: [...differences.values()], notes: [...notes] };
}

function queueSubject(
  { id, spec, role, owner }: QueueDeclaration,
  topology: Topology,
  snapshot: VhostSnapshot,
): Subject {
  const { name } = spec;
  const found = snapshot.queues.get(name);
  const declaredType = spec.arguments['x-queue-type'];
  const type =
    found?.type ?? (typeof declaredType === 'string' ? declaredType : defaultTypeOf(spec, snapshot.defaultQueueType));
  const applied = { user: found?.policy, operator: found?.operator_policy };
  const plan = topology.consumers.find(({ queue, enabled }) => enabled && queue.id === id);
  const exchangeExists = (exchange: string) =>
    snapshot.exchanges.has(exchange) || topology.exchanges.some((planned) => planned.spec.name === exchange);
  return {
    item: { kind: 'queue', name, owner },
    target: { name, type, arguments: found?.arguments ?? spec.arguments, applied },
    effectsOf(settings) {
      if (type === 'stream') return effects.effectsOnStream(settings);
      if (isDeadQueueName(name) && plan === undefined) return effects.effectsOnDeadQueue(settings);
      if (role === 'side' && plan === undefined) return effects.effectsOnRetryQueue(settings);
      return effects.effectsOnWorkQueue(settings, plan, exchangeExists);
    },
  };
}

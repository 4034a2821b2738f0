/** Which policies apply to a queue or an exchange, and what they make of its arguments, by RabbitMQ's own rules. */
import type { FieldTable, FieldValue } from '../../core/field-value.js';
import { canonicalJson } from './model.js';

/** With the management API's field names. */
export interface Policy {
  readonly name: string;
  readonly pattern: string;
  readonly 'apply-to': string;
  readonly priority: number;
  readonly definition: FieldTable;
}

export interface Policies {
  readonly user: readonly Policy[];
  readonly operator: readonly Policy[];
}

export interface PolicyTarget {
  readonly name: string;
  /** `exchange`, or a queue's type. */
  readonly type: string;
  readonly arguments: FieldTable;
  /** The policies that the broker says apply. Only some versions tell, and only for a queue that exists. */
  readonly applied?: { readonly user?: unknown; readonly operator?: unknown };
}

/** A value that a policy has put in force in place of the argument's. */
export interface Override {
  readonly value: FieldValue;
  readonly policy: string;
  readonly isOperator: boolean;
}

const MIRRORING = ['ha-mode', 'ha-params', 'ha-sync-mode', 'ha-promote-on-shutdown', 'ha-promote-on-failure'];
const CLASSIC_ONLY = [...MIRRORING, 'max-priority', 'queue-mode', 'queue-master-locator'];
const QUORUM_ONLY = [
  'delivery-limit',
  'dead-letter-strategy',
  'max-in-memory-length',
  'max-in-memory-bytes',
  'target-group-size',
];
const STREAM_ONLY = ['max-age', 'stream-max-segment-size-bytes', 'initial-cluster-size'];
const NOT_FOR_STREAMS = [
  'expires',
  'message-ttl',
  'dead-letter-exchange',
  'dead-letter-routing-key',
  'max-length',
  'overflow',
];

/** A policy with one of these keys doesn't apply to that type of queue at all, and the next one in priority does. */
const UNSUPPORTED_KEYS: Readonly<Partial<Record<string, readonly string[]>>> = {
  classic: [...QUORUM_ONLY, ...STREAM_ONLY],
  quorum: [...CLASSIC_ONLY, ...STREAM_ONLY],
  stream: [...CLASSIC_ONLY, ...QUORUM_ONLY, ...NOT_FOR_STREAMS],
};

const LOWEST_WINS = ['message-ttl', 'expires', 'max-length', 'max-length-bytes', 'delivery-limit', 'consumer-timeout'];

/** What is in force for one queue or exchange. */
export class Settings {
  constructor(
    readonly target: PolicyTarget,
    private readonly user: Policy | undefined,
    private readonly operator: Policy | undefined,
  ) {}

  /** What its own arguments say. `key` is as a policy spells it. */
  argument(key: string): FieldValue | undefined {
    return this.target.arguments[this.target.type === 'exchange' ? key : `x-${key}`];
  }

  value(key: string): FieldValue | undefined {
    return this.override(key)?.value ?? this.argument(key);
  }

  /** `undefined` if the policies change nothing about this key. */
  override(key: string): Override | undefined {
    const [byUser, byOperator] = [this.user, this.operator].map((policy) => policy?.definition[key]);
    const isOperator =
      byOperator !== undefined && (byUser === undefined || !LOWEST_WINS.includes(key) || isLower(byOperator, byUser));
    const [value, policy] = isOperator ? [byOperator, this.operator] : [byUser, this.user];
    if (value === undefined || policy === undefined) return undefined;
    const argument = this.argument(key);
    if (argument !== undefined && !this.#beatsArgument(key, value, argument)) return undefined;
    return { value, policy: policy.name, isOperator };
  }

  #beatsArgument(key: string, value: FieldValue, argument: FieldValue): boolean {
    const { type } = this.target;
    if (canonicalJson(value) === canonicalJson(argument)) return false;
    if (type === 'stream' || (type === 'quorum' && key === 'overflow')) return true;
    return LOWEST_WINS.includes(key) && isLower(value, argument);
  }
}

/**
 * Only the policy with the highest priority applies, and likewise one operator policy. Among equals the broker may take
 * any, so there is an entry for each combination.
 */
export function settingsOf(target: PolicyTarget, policies: Policies): Settings[] {
  return candidatesOf(target, policies.user, target.applied?.user).flatMap((user) =>
    candidatesOf(target, policies.operator, target.applied?.operator).map(
      (operator) => new Settings(target, user, operator),
    ),
  );
}

/** The broker's patterns are PCRE. `undefined` for one that JavaScript has no equivalent of. */
export function patternOf({ pattern }: Policy): RegExp | undefined {
  const ignoresCase = pattern.startsWith('(?i)');
  const anchors: Partial<Record<string, string>> = { '\\A': '^', '\\z': '$', '\\Z': '$' };
  const source = pattern.slice(ignoresCase ? 4 : 0).replace(/\\./gs, (escape) => anchors[escape] ?? escape);
  // JavaScript would take these for ordinary characters.
  if (/\[:\^?\w+:\]|\\[QhHRKGXpP]/.test(source.replaceAll('\\\\', ''))) return undefined;
  try {
    return new RegExp(source, ignoresCase ? 'i' : '');
  } catch {
    return undefined;
  }
}

/** A negative limit means none. */
export function limitOf(value: FieldValue | undefined): number {
  const limit = Number(value ?? Infinity);
  return limit < 0 ? Infinity : limit;
}

function isLower(one: FieldValue, other: FieldValue): boolean {
  return limitOf(one) < limitOf(other);
}

function candidatesOf(target: PolicyTarget, policies: readonly Policy[], applied: unknown): (Policy | undefined)[] {
  const named = policies.find(({ name }) => name === applied);
  if (named) return [named];
  const matching = policies.filter((policy) => appliesTo(policy, target));
  const highest = Math.max(...matching.map(({ priority }) => priority));
  return matching.length === 0 ? [undefined] : matching.filter(({ priority }) => priority === highest);
}

function appliesTo(policy: Policy, { name, type }: PolicyTarget): boolean {
  const kinds = type === 'exchange' ? ['exchanges'] : ['queues', type === 'stream' ? 'streams' : `${type}_queues`];
  return (
    ['all', ...kinds].includes(policy['apply-to']) &&
    !UNSUPPORTED_KEYS[type]?.some((key) => key in policy.definition) &&
    patternOf(policy)?.test(name) === true
  );
}

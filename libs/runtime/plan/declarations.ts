import { isDeepStrictEqual } from 'node:util';
import type { FieldTable } from '../../core/field-value.js';
import type { ExchangeSpec, QueueSpec } from '../../core/topology.js';
import { deadQueueName, deadQueueSpec, isDeadQueueName } from '../message/stored-format.js';
import { sideQueueTypeOf, type RuntimeOptions } from '../options/runtime-options.js';
import {
  QUEUE_ARGUMENTS,
  type ExchangeOptions,
  type QueueOptions,
  type TopologyMode,
} from '../options/topology-options.js';
import { withoutUnset } from '../support/without-unset.js';
import type { ExchangePlan, QueueDeclaration } from './plan.js';
import { checkQueue } from './queue-checks.js';

interface Declaration {
  readonly spec: ExchangeSpec | QueueSpec;
  readonly owner: string;
}

const BUILT_IN_TYPES: Readonly<Record<string, ExchangeOptions['type']>> = {
  'amq.direct': 'direct',
  'amq.fanout': 'fanout',
  'amq.headers': 'headers',
  'amq.match': 'headers',
};

/** Merges all that is said of each exchange and queue into one declaration, and notes the conflicts. */
export class Declarations {
  readonly exchanges = new Map<string, ExchangePlan>();
  readonly queues = new Map<string, QueueDeclaration>();
  readonly #bareQueues = new Set<string>();

  constructor(
    private readonly options: RuntimeOptions,
    private readonly problems: string[],
  ) {}

  /** `hasMatch` says that a binding to it matches headers, so a new exchange of this name is a headers exchange. */
  addExchange(given: string | ExchangeOptions, owner: string, hasMatch = false): string {
    const options = typeof given === 'string' ? { name: given } : given;
    const bare = isBare(given);
    const spec = exchangeSpec(bare ? { name: options.name, type: guessType(options.name, hasMatch) } : options);
    const known = this.exchanges.get(spec.name);
    if (known === undefined || (known.bare && (!bare || hasMatch))) {
      // The broker's own exchanges can be used but not declared.
      this.exchanges.set(spec.name, { spec, bare: bare || spec.name.startsWith('amq.'), owner });
    } else if (!bare) {
      this.#compare(`exchange '${spec.name}'`, known, { spec, owner });
    }
    this.#setMode(this.exchanges, spec.name, `exchange '${spec.name}'`, known?.mode, options.mode, owner);
    return spec.name;
  }

  /** Returns the queue's id, or `undefined` if the options name no queue. */
  addQueue(given: string | QueueOptions, owner: string): string | undefined {
    const bare = isBare(given);
    const options = typeof given === 'string' ? { name: given } : given;
    const note = (problem: string) => this.problems.push(`${owner}: ${problem}`);
    if (Boolean(options.temporary) === (options.name !== undefined)) {
      note('a queue needs either a name or temporary: true');
      return undefined;
    }
    // No name holds a line break, so this id is no other queue's.
    const id = options.name ?? `\n${owner}`;
    const label = options.name === undefined ? 'a temporary queue' : `queue '${options.name}'`;
    const spec = this.#queueSpec(options, note);
    const known = this.queues.get(id);
    if (known === undefined || (this.#bareQueues.has(id) && !bare)) {
      this.queues.set(id, { id, label, spec, role: 'work', usedAsItIs: isDeadQueueName(id), owner });
      if (bare) this.#bareQueues.add(id);
      else this.#bareQueues.delete(id);
    } else if (!bare) {
      this.#compare(label, known, { spec, owner });
    }
    this.#setMode(this.queues, id, label, known?.mode, options.mode, owner);
    return id;
  }

  /** Once all are added: a bare name such as `billing.dead` means the dead queue of `billing`, if that is among them. */
  resolveDeadQueues(): void {
    for (const { spec } of this.queues.values()) {
      const dead = this.queues.get(deadQueueName(spec.name));
      if (dead === undefined || !this.#bareQueues.has(dead.id)) continue;
      this.queues.set(dead.id, { ...dead, spec: deadQueueSpec(spec.name, sideQueueTypeOf(this.options)) });
    }
  }

  #queueSpec(options: QueueOptions, note: (problem: string) => void): QueueSpec {
    const table = withoutUnset(options.arguments ?? {});
    for (const [option, argument] of Object.entries(QUEUE_ARGUMENTS)) {
      const value = options[option as keyof typeof QUEUE_ARGUMENTS];
      if (value === undefined) continue;
      if (argument in table && table[argument] !== value) note(`queue.${option} and arguments['${argument}'] disagree`);
      table[argument] = value;
    }
    if (options.temporary && (options.durable === true || options.exclusive === false)) {
      note('a temporary queue is exclusive and not durable');
    }
    const exclusive = options.exclusive ?? options.temporary ?? false;
    const durable = options.durable ?? !exclusive;
    const autoDelete = options.autoDelete ?? false;
    const canReplicate = durable && !exclusive && !autoDelete;
    const defaultType = this.options.defaults?.queueType;
    if (defaultType && canReplicate && !('x-max-priority' in table)) table['x-queue-type'] ??= defaultType;

    const spec = { name: options.name ?? '', durable, exclusive, autoDelete, arguments: table };
    checkQueue(spec, (options.mode ?? this.options.topology?.mode ?? 'declare') === 'declare', note);
    return spec;
  }

  /** A mode holds for the exchange or the queue, whichever of those that name it gives one. */
  #setMode<T extends { readonly mode?: TopologyMode }>(
    all: Map<string, T>,
    id: string,
    label: string,
    known: TopologyMode | undefined,
    given: TopologyMode | undefined,
    owner: string,
  ): void {
    if (known && given && known !== given) this.problems.push(`${owner}: ${label} has mode '${known}' elsewhere`);
    const mode = known ?? given;
    if (mode) all.set(id, { ...(all.get(id) as T), mode });
  }

  #compare(label: string, first: Declaration, second: Declaration): void {
    const [a, b] = [first, second].map(({ spec: { arguments: table, ...flags } }): FieldTable => ({
      ...table,
      ...flags,
    }));
    const differences = Object.keys({ ...a, ...b })
      .filter((key) => !isDeepStrictEqual(a[key], b[key]))
      .map((key) => `${key} is ${show(a[key])} and ${show(b[key])}`);
    if (differences.length === 0) return;
    this.problems.push(
      `${first.owner} and ${second.owner} declare ${label} differently (${differences.join('; ')}). ` +
        `Declare it once and use its bare name elsewhere`,
    );
  }
}

/** A name with nothing but a mode says as little of the thing as a name alone. */
function isBare(given: string | ExchangeOptions | QueueOptions): boolean {
  return (
    typeof given === 'string' ||
    (given.mode !== undefined && given.name !== undefined && Object.keys(given).length === 2)
  );
}

function guessType(name: string, hasMatch: boolean): ExchangeOptions['type'] {
  if (Object.hasOwn(BUILT_IN_TYPES, name)) return BUILT_IN_TYPES[name];
  return hasMatch ? 'headers' : 'topic';
}

function exchangeSpec(options: ExchangeOptions): ExchangeSpec {
  const { name, type = 'topic', durable = true, autoDelete = false, internal = false, alternateExchange } = options;
  const table = withoutUnset(options.arguments ?? {});
  if (alternateExchange !== undefined) table['alternate-exchange'] = alternateExchange;
  return { name, type, durable, autoDelete, internal, arguments: table };
}

function show(value: FieldTable[string]): string {
  if (value === undefined) return 'unset';
  return typeof value === 'object' ? 'an object' : String(value);
}

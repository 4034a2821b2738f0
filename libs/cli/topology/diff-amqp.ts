/**
 * The partial diff, over AMQP. AMQP can't describe an existing queue or exchange, but the broker refuses to redeclare
 * one with other settings, and names the first argument that differs. Declaring also creates what is missing, so this
 * redeclares an item only if it has just been found and can't be deleted automatically in the meantime.
 */
import type { TopologyAdmin } from '../../core/driver.js';
import { hasCode, onCode } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import {
  deadQueueName,
  ExchangeTypes,
  MAX_NAME_BYTES,
  retryQueuesOf,
  type ExchangePlan,
  type QueueDeclaration,
} from '../../runtime/index.js';
import { exchangeTypeConflicts, type Difference, type DiffResult, type TopologyItem } from './diff-result.js';
import { acceptsAnyExistingQueue, withoutExclusiveQueues, type Topology } from './model.js';
import { unneededNote, unneededSideQueues } from './unneeded.js';

const LIMITATIONS_NOTE =
  `Over AMQP, bindings can't be seen, nor more than the first difference of a queue or an exchange, nor policies. ` +
  'With --management-url the diff is complete.';

/** A difference, or the reason why the item wasn't compared, or `undefined` if it matches. */
type CheckResult = Omit<Difference, keyof TopologyItem> | string | undefined;

export async function diffOverAmqp(
  topology: Topology,
  admin: TopologyAdmin,
  onProgress: (line: string, fraction: number) => void,
): Promise<DiffResult> {
  const { exchanges, queues } = withoutExclusiveQueues(topology);
  const types = new ExchangeTypes(exchanges);
  const checks = [
    ...exchanges.map((plan) => ({ kind: 'exchange' as const, plan, check: () => checkExchange(plan, types, admin) })),
    ...queues.map((plan) => ({ kind: 'queue' as const, plan, check: () => checkQueue(plan, topology, admin) })),
  ];
  const differences: Difference[] = [];
  const notes: string[] = [];
  for (const [index, { kind, plan, check }] of checks.entries()) {
    onProgress(`Compared ${index} of ${checks.length}…`, index / checks.length);
    const { spec, owner } = plan;
    const result = await check().catch(resultFromError);
    if (typeof result === 'string') notes.push(`The ${kind} '${spec.name}' wasn't compared: ${result}.`);
    else if (result) differences.push({ kind, name: spec.name, owner, ...result });
  }
  const unneeded = await findUnneeded(topology, admin);
  return {
    complete: false,
    differences: [...differences, ...exchangeTypeConflicts(topology, types)],
    unneeded,
    notes: [...notes, ...unneeded.map(unneededNote), LIMITATIONS_NOTE],
  };
}

/** AMQP can't list queues, so this looks only for the side queues that a handler with the default options has. */
async function findUnneeded(topology: Topology, admin: TopologyAdmin): Promise<string[]> {
  const queues = topology.consumers.filter(({ queue, stream }) => !stream && !queue.spec.exclusive);
  const likely = queues.flatMap(({ queue: { spec } }) => [
    ...retryQueuesOf(spec.name, [], topology.broker.options),
    deadQueueName(spec.name),
  ]);
  const found: string[] = [];
  for (const name of unneededSideQueues(topology, likely)) {
    if (Buffer.byteLength(name) > MAX_NAME_BYTES) continue;
    if (await admin.findQueue(name).catch(onCode('ACCESS_REFUSED', undefined))) found.push(name);
  }
  return found;
}

async function checkExchange(
  { spec, bare }: ExchangePlan,
  types: ExchangeTypes,
  admin: TopologyAdmin,
): Promise<CheckResult> {
  const found = await admin.findExchange(spec.name);
  if (found === undefined) return { problem: 'missing' };
  if (bare && found.type !== undefined) types.learn(spec.name, found.type);
  if (bare) return undefined;
  if (found.type === undefined) return 'the user lacks configure permission on it';
  // Declaring a type whose plugin is missing would close the connection.
  if (found.type !== spec.type) return { problem: 'different', field: 'type', wanted: spec.type, actual: found.type };
  if (spec.autoDelete) return `it exists, but may go at any moment`;
  const wanted = { ...spec.arguments, durable: spec.durable, auto_delete: spec.autoDelete, internal: spec.internal };
  return compareByDeclaring(admin.declareExchange(spec), wanted);
}

async function checkQueue(queue: QueueDeclaration, topology: Topology, admin: TopologyAdmin): Promise<CheckResult> {
  const { spec, mode = topology.mode } = queue;
  if ((await admin.findQueue(spec.name)) === undefined) return { problem: 'missing' };
  if (acceptsAnyExistingQueue(spec, mode)) return undefined;
  if (!spec.durable || spec.autoDelete || 'x-expires' in spec.arguments) return `it exists, but may go at any moment`;
  return compareByDeclaring(admin.declareQueue(spec), {
    ...spec.arguments,
    durable: spec.durable,
    auto_delete: spec.autoDelete,
  });
}

async function compareByDeclaring(declaration: Promise<unknown>, wanted: FieldTable): Promise<CheckResult> {
  try {
    await declaration;
    return undefined;
  } catch (error) {
    if (!hasCode(error, 'TOPOLOGY_MISMATCH', 'PRECONDITION_FAILED')) throw error;
    const detail = error.replyText ?? error.message;
    const field = /inequivalent arg '([^']+)'/.exec(detail)?.[1];
    if (field === undefined) return { problem: 'different', detail };
    const actual = parseActualValue(detail, wanted[field]);
    return {
      problem: 'different',
      field,
      wanted: wanted[field] ?? null,
      actual,
      ...(actual === undefined && { detail }),
    };
  }
}

/**
 * Reads the current value from the broker's error text. `undefined` if it isn't there: the text is cut at 255 bytes.
 */
function parseActualValue(reply: string, wanted: unknown): unknown {
  if (reply.endsWith(' but current is none')) return null;
  const [, text, type] = / but current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$/s.exec(reply) ?? [];
  if (text === undefined) return undefined;
  if (type === undefined ? typeof wanted === 'string' : type === 'longstr') return text;
  if (text === 'true' || text === 'false') return text === 'true';
  return /^-?\d{1,15}$/.test(text) ? Number(text) : text;
}

function resultFromError(error: unknown): CheckResult {
  if (hasCode(error, 'ACCESS_REFUSED')) return 'the user lacks configure permission on it';
  if (hasCode(error, 'RESOURCE_LOCKED'))
    return { problem: 'different', field: 'exclusive', wanted: false, actual: true };
  throw error;
}

/**
 * AMQP can't describe what exists, but refuses to declare it otherwise, and names the first argument that differs. A
 * declare also creates what is missing, so only what was just seen, and won't go by itself, is declared.
 */
import type { TopologyAdmin } from '../../core/driver.js';
import { hasCode } from '../../core/errors.js';
import type { FieldTable } from '../../core/field-value.js';
import { ExchangeTypes, type ExchangePlan, type QueueDeclaration } from '../../runtime/index.js';
import { misfits, type Difference, type Findings, type Subject } from './findings.js';
import { lasting, takesAsItIs, type Topology } from './model.js';

const BLIND_SPOTS =
  `Over AMQP, bindings can't be seen, nor more than the first difference of a queue or an exchange. ` +
  'With --management-url the diff is complete.';

/** A difference, a reason why it wasn't compared, or nothing if it matches. */
type Verdict = Omit<Difference, keyof Subject> | string | undefined;

export async function diffOverAmqp(
  topology: Topology,
  admin: TopologyAdmin,
  onProgress: (line: string) => void,
): Promise<Findings> {
  const { exchanges, queues } = lasting(topology);
  const types = new ExchangeTypes(exchanges);
  const checks = [
    ...exchanges.map((plan) => ({ kind: 'exchange' as const, plan, check: () => checkExchange(plan, types, admin) })),
    ...queues.map((plan) => ({ kind: 'queue' as const, plan, check: () => checkQueue(plan, topology, admin) })),
  ];
  const differences: Difference[] = [];
  const notes: string[] = [];
  for (const [index, { kind, plan, check }] of checks.entries()) {
    onProgress(`Compared ${index} of ${checks.length}…`);
    const { spec, owner } = plan;
    const verdict = await check().catch(whyUnseen);
    if (typeof verdict === 'string') notes.push(`The ${kind} '${spec.name}' wasn't compared: ${verdict}.`);
    else if (verdict) differences.push({ kind, name: spec.name, owner, ...verdict });
  }
  return {
    complete: false,
    differences: [...differences, ...misfits(topology, types)],
    notes: [...notes, BLIND_SPOTS],
  };
}

async function checkExchange(
  { spec, bare }: ExchangePlan,
  types: ExchangeTypes,
  admin: TopologyAdmin,
): Promise<Verdict> {
  const found = await admin.findExchange(spec.name);
  if (found === undefined) return { problem: 'missing' };
  if (bare && found.type !== undefined) types.learn(spec.name, found.type);
  if (bare) return undefined;
  if (found.type === undefined) return 'the user lacks configure permission on it';
  // Declaring a type whose plugin is missing would close the connection.
  if (found.type !== spec.type) return { problem: 'different', field: 'type', wanted: spec.type, actual: found.type };
  if (spec.autoDelete) return `it exists, but may go at any moment`;
  const wanted = { ...spec.arguments, durable: spec.durable, auto_delete: spec.autoDelete, internal: spec.internal };
  return compare(admin.declareExchange(spec), wanted);
}

async function checkQueue({ spec }: QueueDeclaration, { mode }: Topology, admin: TopologyAdmin): Promise<Verdict> {
  if ((await admin.findQueue(spec.name)) === undefined) return { problem: 'missing' };
  if (takesAsItIs(spec, mode)) return undefined;
  if (!spec.durable || spec.autoDelete || 'x-expires' in spec.arguments) return `it exists, but may go at any moment`;
  return compare(admin.declareQueue(spec), { ...spec.arguments, durable: spec.durable, auto_delete: spec.autoDelete });
}

async function compare(declaring: Promise<unknown>, wanted: FieldTable): Promise<Verdict> {
  try {
    await declaring;
    return undefined;
  } catch (error) {
    if (!hasCode(error, 'TOPOLOGY_MISMATCH', 'PRECONDITION_FAILED')) throw error;
    const detail = error.replyText ?? error.message;
    const field = /inequivalent arg '([^']+)'/.exec(detail)?.[1];
    if (field === undefined) return { problem: 'different', detail };
    const actual = actualIn(detail, wanted[field]);
    return {
      problem: 'different',
      field,
      wanted: wanted[field] ?? null,
      actual,
      ...(actual === undefined && { detail }),
    };
  }
}

/** `undefined` if the reply doesn't tell: it is cut at 255 bytes. */
function actualIn(reply: string, wanted: unknown): unknown {
  if (reply.endsWith(' but current is none')) return null;
  const [, text, type] = / but current is (?:the value )?'(.*?)'(?: of type '(\w+)')?$/s.exec(reply) ?? [];
  if (text === undefined) return undefined;
  if (type === undefined ? typeof wanted === 'string' : type === 'longstr') return text;
  if (text === 'true' || text === 'false') return text === 'true';
  return /^-?\d{1,15}$/.test(text) ? Number(text) : text;
}

function whyUnseen(error: unknown): Verdict {
  if (hasCode(error, 'ACCESS_REFUSED')) return 'the user lacks configure permission on it';
  if (hasCode(error, 'RESOURCE_LOCKED'))
    return { problem: 'different', field: 'exclusive', wanted: false, actual: true };
  throw error;
}

/** Which queue declarations RabbitMQ 4.2 accepts, and which it takes for the same. */
import type { FieldTable, FieldValue } from '../../core/field-value.js';
import type { QueueSpec } from '../../core/topology.js';
import { TEN_YEARS_MS } from './message.js';
import { checkEquivalent, labelOf, refused } from './refusals.js';
import { integerOf, plain } from './values.js';

export type QueueType = 'classic' | 'quorum' | 'stream';

/** Says what is wrong with a value, if anything is. */
type Check = (value: FieldValue, all: FieldTable) => string | false;

const anything: Check = () => false;
const text: Check = (value) => typeof value !== 'string' && 'expected a string';
const flag: Check = (value) => typeof value !== 'boolean' && 'expected a boolean';

function integer(min: number, max = Infinity): Check {
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  return (value) => {
    const number = integerOf(value);
    return (number === undefined || number < min || number > max) && `expected an integer ${range}`;
  };
}

function oneOf(...choices: string[]): Check {
  return (value) => !choices.includes(value as string) && `expected one of ${choices.join(', ')}`;
}

const deadLetterKey: Check = (value, all) =>
  text(value, all) || (all['x-dead-letter-exchange'] === undefined && 'routing_key_but_no_dlx_defined');
const age: Check = (value) =>
  !(typeof value === 'string' && /^0*[1-9]\d*[YMDhms]$/.test(value)) && `expected an age such as '1h' or '7D'`;

const ALL: readonly QueueType[] = ['classic', 'quorum', 'stream'];
const QUEUES: readonly QueueType[] = ['classic', 'quorum'];

/** The arguments that the broker knows, and the types of queue that take them. It ignores all others. */
const KNOWN: Readonly<Record<string, readonly [Check, readonly QueueType[]]>> = {
  'x-expires': [integer(1, TEN_YEARS_MS), QUEUES],
  'x-message-ttl': [integer(0, TEN_YEARS_MS), QUEUES],
  'x-dead-letter-exchange': [text, QUEUES],
  'x-dead-letter-routing-key': [deadLetterKey, QUEUES],
  'x-dead-letter-strategy': [oneOf('at-most-once', 'at-least-once'), ['quorum']],
  'x-max-length': [integer(0), QUEUES],
  'x-max-length-bytes': [integer(0), ALL],
  'x-max-in-memory-length': [integer(0), ['quorum']],
  'x-max-in-memory-bytes': [integer(0), ['quorum']],
  'x-max-priority': [integer(0, 255), ['classic']],
  'x-overflow': [oneOf('drop-head', 'reject-publish', 'reject-publish-dlx'), QUEUES],
  'x-queue-mode': [oneOf('default', 'lazy'), ['classic']],
  'x-queue-version': [integer(1, 2), ['classic']],
  'x-single-active-consumer': [flag, QUEUES],
  'x-quorum-initial-group-size': [integer(1), ['quorum']],
  'x-delivery-limit': [anything, ['quorum']],
  'x-max-age': [age, ['stream']],
  'x-stream-max-segment-size-bytes': [integer(0), ['stream']],
  'x-initial-cluster-size': [integer(1), ['stream']],
  'x-queue-leader-locator': [oneOf('client-local', 'balanced', 'random', 'least-leaders'), ALL],
};

/** Throws `PRECONDITION_FAILED` on an argument that is wrong, or is not for this type. */
export function checkedTypeOf({ name, arguments: args }: QueueSpec): QueueType {
  const invalid = (argument: string, rest: string) =>
    refused('PRECONDITION_FAILED', `invalid arg '${argument}' for ${labelOf('queue', name)}${rest}`);
  const type = (args['x-queue-type'] === undefined ? 'classic' : args['x-queue-type']) as QueueType;
  if (!ALL.includes(type)) throw invalid('x-queue-type', `: expected one of ${ALL.join(', ')}`);
  for (const [argument, [check, types]] of Object.entries(KNOWN)) {
    const value = args[argument];
    if (value === undefined) continue;
    if (!types.includes(type)) throw invalid(argument, ` of queue type ${type}`);
    const problem = check(value, args);
    if (problem) throw invalid(argument, `: ${problem}`);
  }
  return type;
}

/** Replicated queues can't be tied to a connection or to a node's life. */
export function checkFlags({ name, durable, exclusive, autoDelete }: QueueSpec, type: QueueType): void {
  const property = autoDelete ? 'auto-delete' : exclusive ? 'exclusive-owner' : durable ? undefined : 'non-durable';
  if (type === 'classic' || property === undefined) return;
  throw refused('PRECONDITION_FAILED', `invalid property '${property}' for ${labelOf('queue', name)}`);
}

export function checkSameQueue(received: QueueSpec, current: QueueSpec, type: QueueType): void {
  const label = labelOf('queue', current.name);
  // An exclusive queue ends with its connection, so the broker takes it as transient whatever was asked.
  if (!current.exclusive) checkEquivalent(label, 'durable', received.durable, current.durable);
  checkEquivalent(label, 'auto_delete', received.autoDelete, current.autoDelete);
  for (const [argument, [, types]] of Object.entries(KNOWN)) {
    if (!types.includes(type)) continue;
    checkEquivalent(label, argument, plain(received.arguments[argument]), plain(current.arguments[argument]));
  }
  checkEquivalent(label, 'x-queue-type', received.arguments['x-queue-type'] ?? 'classic', type);
}

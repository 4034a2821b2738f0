/** Which queue declarations RabbitMQ 4.2 accepts, and which it treats as equivalent. */
import type { FieldTable, FieldValue } from '../../core/field-value.js';
import type { QueueSpec } from '../../core/topology.js';
import { TEN_YEARS_MS } from './message.js';
import { checkEquivalent, labelOf, brokerError } from './errors.js';
import { integerOf, withoutWireType } from './field-values.js';

export type QueueType = 'classic' | 'quorum' | 'stream';

/** Returns what is wrong with the value, or false if it is valid. */
type ArgumentCheck = (value: FieldValue, allArguments: FieldTable) => string | false;

const anyValue: ArgumentCheck = () => false;
const stringValue: ArgumentCheck = (value) => typeof value !== 'string' && 'expected a string';
const booleanValue: ArgumentCheck = (value) => typeof value !== 'boolean' && 'expected a boolean';

function integerInRange(min: number, max = Infinity): ArgumentCheck {
  const range = max === Infinity ? `of at least ${min}` : `from ${min} to ${max}`;
  return (value) => {
    const number = integerOf(value);
    return (number === undefined || number < min || number > max) && `expected an integer ${range}`;
  };
}

function oneOf(...choices: string[]): ArgumentCheck {
  return (value) => !choices.includes(value as string) && `expected one of ${choices.join(', ')}`;
}

const deadLetterRoutingKey: ArgumentCheck = (value, allArguments) =>
  stringValue(value, allArguments) ||
  (allArguments['x-dead-letter-exchange'] === undefined && 'routing_key_but_no_dlx_defined');
const maxAge: ArgumentCheck = (value) =>
  !(typeof value === 'string' && /^0*[1-9]\d*[YMDhms]$/.test(value)) && `expected an age such as '1h' or '7D'`;

const ALL_TYPES: readonly QueueType[] = ['classic', 'quorum', 'stream'];
const NON_STREAM_TYPES: readonly QueueType[] = ['classic', 'quorum'];

/** The arguments that the broker knows, each with its check and the queue types that accept it. Others are ignored. */
const KNOWN_ARGUMENTS: Readonly<Record<string, readonly [ArgumentCheck, readonly QueueType[]]>> = {
  'x-expires': [integerInRange(1, TEN_YEARS_MS), NON_STREAM_TYPES],
  'x-message-ttl': [integerInRange(0, TEN_YEARS_MS), NON_STREAM_TYPES],
  'x-dead-letter-exchange': [stringValue, NON_STREAM_TYPES],
  'x-dead-letter-routing-key': [deadLetterRoutingKey, NON_STREAM_TYPES],
  'x-dead-letter-strategy': [oneOf('at-most-once', 'at-least-once'), ['quorum']],
  'x-max-length': [integerInRange(0), NON_STREAM_TYPES],
  'x-max-length-bytes': [integerInRange(0), ALL_TYPES],
  'x-max-in-memory-length': [integerInRange(0), ['quorum']],
  'x-max-in-memory-bytes': [integerInRange(0), ['quorum']],
  'x-max-priority': [integerInRange(0, 255), ['classic']],
  'x-overflow': [oneOf('drop-head', 'reject-publish', 'reject-publish-dlx'), NON_STREAM_TYPES],
  'x-queue-mode': [oneOf('default', 'lazy'), ['classic']],
  'x-queue-version': [integerInRange(1, 2), ['classic']],
  'x-single-active-consumer': [booleanValue, NON_STREAM_TYPES],
  'x-quorum-initial-group-size': [integerInRange(1), ['quorum']],
  'x-delivery-limit': [anyValue, ['quorum']],
  'x-max-age': [maxAge, ['stream']],
  'x-stream-max-segment-size-bytes': [integerInRange(0), ['stream']],
  'x-initial-cluster-size': [integerInRange(1), ['stream']],
  'x-queue-leader-locator': [oneOf('client-local', 'balanced', 'random', 'least-leaders'), ALL_TYPES],
};

/** Throws `PRECONDITION_FAILED` if an argument is invalid, or doesn't apply to the queue's type. */
export function validateArgumentsAndGetType({ name, arguments: args }: QueueSpec): QueueType {
  const invalid = (argument: string, suffix: string) =>
    brokerError('PRECONDITION_FAILED', `invalid arg '${argument}' for ${labelOf('queue', name)}${suffix}`);
  const type = (args['x-queue-type'] === undefined ? 'classic' : args['x-queue-type']) as QueueType;
  if (!ALL_TYPES.includes(type)) throw invalid('x-queue-type', `: expected one of ${ALL_TYPES.join(', ')}`);
  for (const [argument, [check, types]] of Object.entries(KNOWN_ARGUMENTS)) {
    const value = args[argument];
    if (value === undefined) continue;
    if (!types.includes(type)) throw invalid(argument, ` of queue type ${type}`);
    const problem = check(value, args);
    if (problem) throw invalid(argument, `: ${problem}`);
  }
  return type;
}

/** Quorum queues and streams are replicated, so they can't be auto-delete, exclusive or transient. */
export function checkQueueFlags({ name, durable, exclusive, autoDelete }: QueueSpec, type: QueueType): void {
  const property = autoDelete ? 'auto-delete' : exclusive ? 'exclusive-owner' : durable ? undefined : 'non-durable';
  if (type === 'classic' || property === undefined) return;
  throw brokerError('PRECONDITION_FAILED', `invalid property '${property}' for ${labelOf('queue', name)}`);
}

export function checkEquivalentQueue(received: QueueSpec, current: QueueSpec, type: QueueType): void {
  const label = labelOf('queue', current.name);
  // An exclusive queue is deleted with its connection, so the broker treats it as transient even if declared durable.
  if (!current.exclusive) checkEquivalent(label, 'durable', received.durable, current.durable);
  checkEquivalent(label, 'auto_delete', received.autoDelete, current.autoDelete);
  for (const [argument, [, types]] of Object.entries(KNOWN_ARGUMENTS)) {
    if (!types.includes(type)) continue;
    checkEquivalent(
      label,
      argument,
      withoutWireType(received.arguments[argument]),
      withoutWireType(current.arguments[argument]),
    );
  }
  checkEquivalent(label, 'x-queue-type', received.arguments['x-queue-type'] ?? 'classic', type);
}

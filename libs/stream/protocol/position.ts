import { AmqpError } from '../../core/errors.js';
import type { StreamPosition } from '../../core/stream.js';
import type { OffsetSpec } from '../codec/fields.js';

const DAY_SECONDS = 86_400;
/** RabbitMQ's own units for an age. */
const UNIT_SECONDS: Partial<Record<string, number>> = {
  s: 1,
  m: 60,
  h: 3_600,
  D: DAY_SECONDS,
  M: 30 * DAY_SECONDS,
  Y: 365 * DAY_SECONDS,
};

/** The protocol knows no ages, so one is counted back from this machine's clock. */
export function offsetSpecOf(position: StreamPosition): OffsetSpec {
  if (typeof position !== 'object' || !('age' in position)) return position;
  const [, amount, unit] = /^(\d+)(\w)$/.exec(position.age) ?? [];
  const seconds = UNIT_SECONDS[unit];
  if (seconds === undefined) throw new AmqpError('CONFIG_INVALID', `'${position.age}' is no age, such as '1h' or '7D'`);
  return new Date(Math.max(0, Date.now() - Number(amount) * seconds * 1000));
}
